"""The sentences and notes that report a comparison in plain words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

from spanjury_evaluators.analysis.estimates import Estimate
from spanjury_evaluators.analysis.metrics import Metric
from spanjury_evaluators.analysis.phases import Phase
from spanjury_evaluators.analysis.verdicts import (
    Decision,
    Guardrail,
    get_worst,
    list_unequal_shares,
)
from spanjury_evaluators.statistics.correction import ENOUGH_LABELS
from spanjury_evaluators.statistics.means import ENOUGH_UNITS, Sums
from spanjury_evaluators.statistics.sequential import Difference, is_confidently_higher
from spanjury_storage.model.times import format_iso_time
from spanjury_storage.queries.traffic import Traffic

NO_COHORT = "No verdict yet: no trace matches either cohort."
_VERBS = {"higher": "leads", "lower": "is under", None: "is over"}
# The decimals and the unit of a difference.
_UNITS, _NO_UNIT = {"latency": (3, " s"), "cost": (6, " USD")}, (2, "")
_MOST_DECIMALS = 9
_BASES = {
    "direct": "",
    "judge": " by the judge alone, so this is provisional",
    "corrected": " as corrected by people's labels",
}


_FOUND_BY = {
    "plan": "",
    "shares": " Its traces do not record the whole plan, so phases are told apart by time.",
    "split": " Its traces record no shares, so phases are told apart by how new users were split.",
}


def describe_mismatch(arms: Sequence[Traffic]) -> str:
    split = ", ".join(f"{a.variant} {a.units} (planned {a.share:.0%})" for a in arms if a.share)
    return f"No verdict: users were not split as planned, which biases the result: {split}."


def describe_no_traces(origin: str | None) -> str:
    return f"No verdict yet: the experiment has no {origin or 'matching'} traces."


def describe_crossover(units: int) -> list[str]:
    return [f"Users seen in several variants, who count in each: {units:,}."] if units else []


def describe_phase(phase: Phase) -> str:
    first, last = (_format_minute(format_iso_time(time)) for time in (phase.first, phase.last))
    shares = ", ".join(f"{name} {100 * share:.3g}%" for name, share in phase.shares.items())
    which = f"from {first} to {last}, with {shares}"
    return (
        f"The weights have changed, so this is on the traffic {which}.{_FOUND_BY[phase.found_by]}"
    )


def describe_outcome(decision: Decision, observational: bool) -> str:
    metric, comparison = decision.metric, decision.comparison
    if not metric.estimates:
        known = f"; they have {', '.join(metric.others)}" if metric.others else ""
        return f"No verdict yet: its traces have no {metric.name or 'scores'}{known}."
    if len(decision.groups) < 2:
        return f"No verdict yet: only the variant {decision.control} has traffic."
    if comparison.verdict == "too_few":
        have = ", ".join(
            f"{group} has {_get_estimate(metric, group).units}" for group in decision.groups
        )
        return f"No verdict yet: each needs {ENOUGH_UNITS} users scored by {metric.name}; {have}."
    winner, gaps = comparison.winner, comparison.differences
    if metric.one_sided and not winner:
        return f"No verdict: {metric.name} seems to be sent for one outcome only."
    if decision.better is None:
        facts = [_describe_gap(decision, group, is_open=False) for group in gaps]
        question = f"whether higher or lower is better for {metric.name}"
        return f"No winner until you say {question}, by setting `better`: {'; '.join(facts)}."
    basis = _BASES[decision.basis]
    if metric.scale.is_bounded and metric.unanswered:
        basis += ", over all requests" if basis else " over all requests"
    if list_outdated(decision):
        basis += ", but the labels are out of date, so this is provisional"
    shown = [winner, *comparison.tied_with] if winner and winner in gaps else list(gaps)
    facts = [_describe_gap(decision, group, is_open=not winner) for group in shown]
    left_out = [group for group in decision.groups if group not in (decision.control, *gaps)]
    facts += [f"{group} has too few {_name_lack(metric, group)}" for group in left_out]
    if comparison.tied_with:
        leaders = " and ".join(shown)
        opening = f"{leaders} {'both' if len(shown) == 2 else 'all'} beat {decision.control}"
        basis += ", and are not told apart"
    elif observational:
        opening = f"Observational: {f'{winner} does better' if winner else 'no clear gap yet'}"
    else:
        opening = (
            f"{winner} wins" if winner else "No winner" if comparison.in_doubt else "No winner yet"
        )
    return f"{opening} on {name_metric(decision)}{basis}: {'; '.join(facts)}."


def name_metric(decision: Decision) -> str:
    """The metric's name, with its direction wherever that was a choice."""
    metric, better = decision.metric, decision.better
    return f"{metric.name}" + f" ({better} is better)" * (better != metric.usual_direction)


def format_amount(metric: Metric, amount: float) -> str:
    """Format a round difference, such as a margin."""
    if metric.is_rate:
        return f"{100 * amount:.3g} point{'s' * (round(100 * amount, 2) != 1)}"
    return f"{amount:.2g}{_UNITS.get(metric.name or '', _NO_UNIT)[1]}"


def round_count(count: float) -> int:
    """Round a forecast to two digits."""
    return int(float(f"{count:.2g}"))


def list_notes(
    decision: Decision, guardrails: Mapping[str, Guardrail], observational: bool
) -> list[str]:
    found = [
        *_note_unanswered(decision),
        *_note_overruled_judge(decision),
        *_note_missing_labels(decision),
        *_note_labelled_period(decision),
        *_note_unknown_values(decision),
    ]
    if decision.metric.one_sided:
        found.append(_describe_one_sided(decision))
    if decision.comparison.verdict == "too_few" and (count := decision.metric.other_version_scores):
        found.append(f"Scores by other versions of the evaluator, which are left out: {count:,}.")
    enough = [
        group
        for group in decision.groups
        if _get_estimate(decision.metric, group).units >= ENOUGH_UNITS
    ]
    if len(enough) > 1 and decision.control not in enough:
        found.append(f"To compare {' and '.join(enough)} now, make one of them the control.")
    for name, guardrail in guardrails.items():
        if name != decision.metric.name:
            found += _note_worse(name, guardrail, decision.control)
    if observational:
        found.append("Nobody was assigned at random, so a gap may come from who is in each cohort.")
    return found


def list_outdated(decision: Decision) -> list[str]:
    """Why the labels that the verdict rests on are out of date, if they are."""
    if decision.basis == "judge":
        return []
    reasons = (_get_used(decision.metric, group).outdated for group in decision.groups)
    return [*dict.fromkeys(filter(None, reasons))]


def _note_worse(name: str, guardrail: Guardrail, control: str) -> Iterator[str]:
    for group, gap in guardrail.differences.items():
        worse, other = (group, control) if gap.mean > 0 else (control, group)
        if worse in guardrail.worse and not gap.low <= 0 <= gap.high:
            amount = format_gap(name, name == "error_rate", gap if gap.mean > 0 else gap.reverse())
            base = name != "error_rate" and guardrail.variants[other].mean
            share = f" That is {abs(gap.mean) / base:,.0%} more." if base else ""
            yield f"{worse} is worse than {other} on {name}, by {amount}.{share}"


def _name_lack(metric: Metric, group: str) -> str:
    return "labels" if metric.sums.get(group, Sums()).is_enough else "users"


def _get_estimate(metric: Metric, group: str) -> Estimate:
    return metric.estimates.get(group, Estimate())


def _get_used(metric: Metric, group: str) -> Estimate:
    """The estimate that the verdict is about, which may be a score's pass rate."""
    whole = _get_estimate(metric, group)
    return whole.pass_rate if metric.is_rate and whole.pass_rate else whole


def _describe_gap(decision: Decision, group: str, is_open: bool) -> str:
    gap = decision.comparison.differences[group]
    if abs(gap.mean) < 1e-12:
        return f"{group} and {decision.control} score the same so far"
    lead = _describe_lead(decision, group, gap)
    if group in decision.comparison.in_doubt:
        return f"{lead}, but {_describe_unequal_shares(decision, *_order(decision, group, gap))}"
    if not is_open or not gap.low <= 0 <= gap.high:
        return lead
    if gap.more_units is None:
        return f"{lead}, which is too small a gap to tell"
    more = round_count(gap.more_units)
    unit_name = "labelled users" if decision.basis == "corrected" else "scored users"
    return f"{lead}, which about {more:,} more {unit_name} would settle if it holds"


def _order(decision: Decision, group: str, gap: Difference) -> tuple[str, str]:
    """The group and the control, with the one that is ahead first."""
    is_ahead = (gap.mean > 0) == (decision.better != "lower")
    return (group, decision.control) if is_ahead else (decision.control, group)


def _describe_unequal_shares(decision: Decision, ahead: str, behind: str) -> str:
    metric = decision.metric
    shares = list_unequal_shares(metric, ahead, behind)[0]
    what = "failed with no answer" if shares is metric.unanswered else f"have no {metric.name}"
    own, other = shares[ahead].mean, shares[behind].mean
    return f"{own:.1%} of {ahead}'s requests {what}, against {other:.1%} of {behind}'s"


def _describe_lead(decision: Decision, group: str, gap: Difference) -> str:
    ahead, behind = _order(decision, group, gap)
    amount = format_gap(
        decision.metric.name or "", decision.metric.is_rate, gap.reverse() if gap.mean < 0 else gap
    )
    return f"{ahead} {_VERBS[decision.better]} {behind} by {amount}"


def format_gap(name: str, is_rate: bool, gap: Difference) -> str:
    decimals, unit = _UNITS.get(name, _NO_UNIT)
    if name == "cost" and gap.mean:  # a small model's calls differ by less than a millionth
        decimals = min(max(decimals, 1 - math.floor(math.log10(abs(gap.mean)))), _MOST_DECIMALS)
    figures = (gap.mean, gap.low, gap.high)
    mean, low, high = (f"{100 * x:.1f}" if is_rate else f"{x:.{decimals}f}" for x in figures)
    return f"{mean}{' points' if is_rate else unit} (95% interval {low} to {high})"


def _note_overruled_judge(decision: Decision) -> Iterator[str]:
    raw, corrected = decision.raw, decision.comparison
    for group, gap in raw.differences.items():
        if decision.basis == "corrected" and group in corrected.differences:
            lead = _describe_lead(decision, group, gap)
            if gap.mean * corrected.differences[group].mean < 0:
                yield f"The judge and people disagree: by the judge alone, {lead}."
            elif raw.winner in (group, decision.control) and raw.winner != corrected.winner:
                yield f"Labels do not yet bear out the judge, by which {lead}."


def _note_missing_labels(decision: Decision) -> Iterator[str]:
    metric = decision.metric
    if metric.is_judged and (
        wanting := [g for g in decision.groups if g not in metric.corrections]
    ):
        more = ", ".join(
            f"{g} {_get_estimate(metric, g).labels_needed or ENOUGH_LABELS}" for g in wanting
        )
        yield f"Correcting the judge takes more random labels: {more}."


def _note_labelled_period(decision: Decision) -> Iterator[str]:
    corrected = [_get_used(decision.metric, group).corrected for group in decision.groups]
    if decision.basis == "corrected" and decision.metric.has_later_traffic:
        until = _format_minute(min(one.until for one in corrected if one))
        yield f"The verdict is on the traffic that the labels cover, up to {until}."
    if reasons := list_outdated(decision):
        yield f"Label some more answers: {reasons[0]}."


def _note_unanswered(decision: Decision) -> Iterator[str]:
    metric = decision.metric
    if not metric.unanswered:
        return
    shares = _list_shares(metric.unanswered, decision.groups)
    if metric.scale.is_bounded and decision.better:
        worst = get_worst(metric, decision.better)
        yield f"Requests that failed with no answer count as the worst score, {worst:g}: {shares}."
    else:
        yield f"Only answered requests count. These shares failed with no answer: {shares}."


def _note_unknown_values(decision: Decision) -> Iterator[str]:
    metric = decision.metric
    known = [metric.unknown[group] for group in decision.groups if group in metric.unknown]
    if any(is_confidently_higher(*pair) for pair in permutations(known, 2)):
        shares = _list_shares(metric.unknown, decision.groups)
        yield f"Unequal shares of the answers have no {metric.name}, and are left out: {shares}."


def _describe_one_sided(decision: Decision) -> str:
    metric = decision.metric
    shares = ", ".join(f"{g} {metric.one_sided.get(g, 0):.1%}" for g in decision.groups)
    return (
        f"Nearly every {metric.name} has the same value, and requests without one are left out, so "
        f"its mean cannot show who gets more of it. These shares of requests have it: {shares}."
    )


def _format_minute(iso_time: str) -> str:
    return f"{iso_time[:16].replace('T', ' ')} UTC"


def _list_shares(shares: Mapping[str, Sums], groups: Sequence[str]) -> str:
    return ", ".join(f"{g} {shares[g].mean:.1%}" for g in groups if g in shares and shares[g].b)
