"""The sentences that say why a rollout ended, or what it is waiting for."""

from spanjury_evaluators.analysis import next_steps, sentences
from spanjury_evaluators.analysis.production import Production
from spanjury_evaluators.analysis.results import Experiment
from spanjury_evaluators.analysis.rollouts.ruling import TOLERATED_RISE, Finding, Ruling
from spanjury_evaluators.analysis.verdicts import Decision
from spanjury_evaluators.statistics.means import ENOUGH_UNITS, Sums
from spanjury_evaluators.statistics.sequential import ALPHA, count_more_units
from spanjury_storage.catalog.rollouts import Rollout

# Uneven weights are named once the scores are worth less than this share of their users.
_LEAST_EFFECTIVE = 0.2


def describe_ruling(
    rollout: Rollout,
    ruling: Ruling,
    result: Experiment,
    decision: Decision,
    seconds: float,
    pause: str | None,
) -> str:
    """Describe a ruling on traffic that took `seconds` to come."""
    old, new, change = rollout.old, rollout.new, _describe_change(ruling, decision)
    margin = sentences.format_amount(decision.metric, ruling.margin)
    match ruling.finding:
        case Finding.BROKEN_SPLIT:
            counts = " and ".join(
                f"{one} has {result.assigned.get(one, 0):,}" for one in (old, new)
            )
            return f"Users were not split evenly, so traces are lost or misassigned: {counts}."
        case Finding.MORE_ERRORS:
            return f"{new} has more errors than {old}. {change}"
        case Finding.WORSE:
            return f"{new} is worse than {old}. {change}"
        case Finding.JUDGE_PAUSED:
            return f"{new} cannot be promoted while the judge {rollout.metric} is paused: {pause}"
        case Finding.ONE_SIDED:
            return (
                f"Only a person can promote {new}, since nearly every {rollout.metric} has the "
                f"same value. {next_steps.advise_sending_both(rollout.metric)}"
            )
        case Finding.TOO_FEW:
            return _describe_too_few(rollout, decision)
        case Finding.LABELS_NEEDED:
            needed = result.labels_needed
            labels = (
                f"{needed:,} more random labels" if needed else "random labels of recent answers"
            )
            return f"Promoting {new} on a judge takes {labels}, or your decision. {change}"
        case Finding.OPEN:
            outlook = _describe_outlook(rollout, ruling, decision, seconds)
            return f"{new} is not yet shown to be within {margin} of {old}. {change}{outlook}"
        case Finding.VALUES_MISSING:
            return (
                f"{new} cannot be promoted yet, since more of its requests than of {old}'s have no "
                f"{rollout.metric}. {change}"
            )
        case Finding.COSTLIER:
            gain = _describe_gain(rollout, ruling, decision, margin)
            return f"{gain} {_describe_rise(rollout, ruling, result)} {change}"
        case Finding.NO_WORSE:
            gain = _describe_gain(rollout, ruling, decision, margin)
            return gain + "".join(
                f" Its {name} is higher, but not clearly by more than {TOLERATED_RISE:.0%}."
                for name in ("latency", "cost")
                if new in result.guardrails[name].worse
            )


def describe_sampling(ruling: Ruling, decision: Decision, is_slowed: bool) -> str:
    """Return a further sentence if a rollout is held up by how its judge has sampled."""
    if ruling.finding not in (Finding.TOO_FEW, Finding.LABELS_NEEDED, Finding.OPEN):
        return ""
    if is_slowed:
        return " The judge is slowed by its budget; `spanjury evaluators` says more."
    arms = decision.metric.sums.values() if decision.metric.is_judged else ()
    if any(arm.ww and arm.effective_n < _LEAST_EFFECTIVE * arm.units for arm in arms):
        return (
            " A few scores carry most of the weight, since the judge drew few traces for a time. "
            "If its budget is now enough, a new rollout will be decided far sooner."
        )
    return ""


def describe_no_production(production: Production) -> str:
    return (
        f"No traffic from production has joined, only from {', '.join([*production.outside][:5])}. "
        "To try a version there, start a rollout for that environment."
    )


def describe_no_units(rollout: Rollout, traces: int) -> str:
    where = f" from {rollout.environment}" if rollout.environment else ""
    if not traces:
        return (
            f"No traffic{where} has used the prompt since the rollout began, unless in the last "
            "few seconds: a trace takes that long to be counted."
        )
    return (
        f"Nobody has joined, though the prompt is in {traces:,} of the traces{where} since. "
        f"A request can join only if it asks for the label {rollout.label} and has a `unit` or a "
        "user, and if both versions can be filled in."
    )


def _describe_change(ruling: Ruling, decision: Decision) -> str:
    if not ruling.gap:
        return ""
    if name := ruling.guardrail:
        amount = sentences.format_gap(name, name == "error_rate", ruling.gap)
        return f"The change in {name} is {amount}."
    metric = decision.metric
    amount = sentences.format_gap(metric.name or "", metric.is_rate, ruling.gap)
    basis = ", as corrected by people's labels" if decision.basis == "corrected" else ""
    basis = ", by the judge alone" if ruling.is_by_judge else basis
    return f"The change in {sentences.name_metric(decision)} is {amount}{basis}."


def _describe_gain(rollout: Rollout, ruling: Ruling, decision: Decision, margin: str) -> str:
    """Describe the metric of a version that is shown to be no worse."""
    old, gap = rollout.old, decision.comparison.differences[rollout.new]
    gain = gap.reverse() if rollout.better == "lower" else gap
    found = f"better than {old}" if gain.low > 0 else f"no worse than {old}, within {margin}"
    change = _describe_change(ruling._replace(gap=gap, guardrail=None), decision)
    return f"{rollout.new} is {found}. {change}"


def _describe_rise(rollout: Rollout, ruling: Ruling, result: Experiment) -> str:
    assert ruling.gap
    assert ruling.guardrail
    earlier = result.guardrails[ruling.guardrail].variants[rollout.old].mean
    amount = f"{ruling.gap.mean / earlier:,.0%} higher" if earlier else "higher"
    return (
        f"But its {ruling.guardrail} is {amount}, and only a person can accept a rise of over "
        f"{TOLERATED_RISE:.0%}."
    )


def _describe_too_few(rollout: Rollout, decision: Decision) -> str:
    versions = rollout.old, rollout.new
    counts = [decision.metric.sums.get(one, Sums()).units for one in versions]
    if not any(counts):
        others = ", ".join(decision.metric.others[:20])
        hint = f" They have {others}." if others else ""
        return f"No trace of the rollout has a value for {rollout.metric} yet.{hint}"
    have = " and ".join(f"{one} has {n:,}" for one, n in zip(versions, counts, strict=True))
    return f"Each version needs {ENOUGH_UNITS} users with a value for {rollout.metric}; {have}."


def _describe_outlook(rollout: Rollout, ruling: Ruling, decision: Decision, seconds: float) -> str:
    assert ruling.gap
    gain = -ruling.gap.mean if rollout.better == "lower" else ruling.gap.mean
    arms = decision.arms[rollout.old], decision.arms[rollout.new]
    # The interval must come to lie above the margin, or under 0.
    more = count_more_units(*arms, max(gain + ruling.margin, -gain), ALPHA, decision.tightest_at)
    if not more:
        return ""
    count = sentences.round_count(more)
    if decision.basis == "corrected":
        return f" If that holds, it takes about {count:,} more labels, or your decision."
    wait = next_steps.describe_wait(seconds * more / sum(arm.units for arm in arms))
    return f" If that holds, it takes about {count:,} more scored users, or {wait}."
