"""Metrics: one score or traffic measure, read for each group that is to be compared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from spanjury_evaluators.analysis import estimates, one_sided, score_versions
from spanjury_evaluators.analysis.estimates import Estimate, Measurement
from spanjury_evaluators.configured_scores import ConfiguredScores
from spanjury_evaluators.errors import UserError
from spanjury_evaluators.statistics.correction import Correction
from spanjury_evaluators.statistics.means import Sums
from spanjury_storage.database import Database
from spanjury_storage.model.filters import Filter, WhereValues
from spanjury_storage.model.score_type import NUMBER, PASS_OR_FAIL, ScoreType
from spanjury_storage.queries import reports, traffic
from spanjury_storage.queries.reports import ScoreSums
from spanjury_storage.queries.traffic import MeasureSums, Traffic

PASS_RATE = ".pass_rate"

Better = Literal["higher", "lower"]


class ChoiceError(UserError):
    """An error for a metric or a control that is missing, or that the groups do not have."""


@dataclass(frozen=True)
class Metric:
    """One score or traffic measure, with its estimates and sums by group.

    But for the error rate, they are of the requests that were answered.
    """

    name: str | None
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    sums: Mapping[str, Sums] = field(default_factory=dict)
    corrections: Mapping[str, Correction] = field(default_factory=dict)
    # Unless it is bounded, there is no worst value to give a request that has no answer.
    scale: ScoreType = NUMBER
    # The share of requests that failed with no answer. It is empty if none did.
    unanswered: Mapping[str, Sums] = field(default_factory=dict)
    # The share that has no value for another reason, such as a skipped score or an unknown price.
    unknown: Mapping[str, Sums] = field(default_factory=dict)
    is_rate: bool = False
    is_judged: bool = False
    is_traffic_measure: bool = False
    # Whether users gave it, so that only its owner knows which way is good.
    is_feedback: bool = False
    # If it is feedback that nearly always has one value, the share of requests that have it.
    one_sided: Mapping[str, float] = field(default_factory=dict)
    # Whether some traffic came after the labels, and so is not in the corrections.
    has_later_traffic: bool = False
    # If no group has this score, the names of the scores that the groups do have.
    others: Sequence[str] = ()
    # How many of the groups' scores are left out, being by another version of the evaluator.
    other_version_scores: int = 0

    @property
    def usual_direction(self) -> Better | None:
        return None if self.is_feedback else "lower" if self.is_traffic_measure else "higher"


@dataclass(frozen=True)
class Groups:
    """The groups of traces to compare: an experiment's variants, or named cohorts."""

    db: Database
    # Filters by cohort name. A filter under "" is split by its experiment's variants.
    filters: Mapping[str, Filter]
    traffic: Sequence[Traffic]

    @classmethod
    def read(
        cls, db: Database, filters: Mapping[str, Filter], where: WhereValues | None = None
    ) -> "Groups":
        rows = [
            row._replace(variant=group or row.variant)
            for group, filter_ in filters.items()
            for row in traffic.read_traffic(db, filter_, where or {}, by_variant=not group)
        ]
        return cls(db, filters, rows)

    def build_traffic_metric(self, name: str) -> Metric:
        metric = build_traffic_metric(name, {r.variant: r.measures[name] for r in self.traffic})
        if name == "error_rate":
            return metric
        unknown = self._get_shares(f"unknown_{name}")
        return replace(metric, unanswered=self._get_shares("unanswered"), unknown=unknown)

    def read_metric(self, name: str | None, configured: ConfiguredScores) -> Metric:
        """Read a score by group. The default is the groups' only judge, or their only score."""
        named = self._read_score_sums(name.removesuffix(PASS_RATE)) if name else []
        every = named or self._read_score_sums(None)
        by_name = score_versions.pick_current_versions(every, configured)
        name = name or _choose_default_metric(by_name, configured)
        if not name or not (rows := by_name.get(name.removesuffix(PASS_RATE), [])):
            return Metric(name, others=list(by_name))
        if all(row.has_only_words for row in rows):
            raise _refuse_words(name)
        is_rate = score_versions.is_rate(rows, configured)
        is_pass_rate = name.endswith(PASS_RATE) and not is_rate
        if is_pass_rate and any(row.scored for row in rows):
            raise ChoiceError(f"{rows[0].name} has no pass mark, so it has no pass rate")
        whole = self._measure_score(rows, is_rate, configured)
        used = {group: (is_pass_rate and one.passes) or one for group, one in whole.items()}
        scale = score_versions.get_score_type(rows[0], configured)
        return Metric(
            name,
            {group: one.estimate for group, one in whole.items()},
            {group: one.sums for group, one in used.items()},
            {group: one.correction for group, one in used.items() if one.correction},
            scale=PASS_OR_FAIL if is_rate or is_pass_rate else scale,
            unanswered=self.read_unanswered(get_scope(rows[0].name, configured)),
            unknown={row.variant: _sum_unscored(row) for row in rows},
            is_rate=is_rate or is_pass_rate,
            is_judged=rows[0].source == "judge",
            is_feedback=rows[0].source == "user",
            one_sided=one_sided.find_one_sided(rows, self.traffic, is_rate),
            has_later_traffic=any(one.has_later_traffic for one in used.values()),
            other_version_scores=_count_other_versions(every, rows[0]),
        )

    def _get_shares(self, measure: str) -> dict[str, Sums]:
        shares = {row.variant: Sums(*row.measures[measure][1:]) for row in self.traffic}
        return shares if any(sums.a for sums in shares.values()) else {}

    def read_unanswered(self, where: WhereValues) -> dict[str, Sums]:
        shares = self._get_shares("unanswered")
        if shares and where:
            return Groups.read(self.db, self.filters, where)._get_shares("unanswered")
        return shares

    def _read_score_sums(self, name: str | None) -> list[ScoreSums]:
        return [
            row._replace(variant=group or row.variant)
            for group, filter_ in self.filters.items()
            for row in reports.read_score_sums(
                self.db, keep_answered(filter_), by_variant=not group, name=name
            )
        ]

    def _measure_score(
        self, rows: Sequence[ScoreSums], is_rate: bool, configured: ConfiguredScores
    ) -> dict[str, Measurement]:
        measured: dict[str, Measurement] = {}
        for group, filter_ in self.filters.items():
            own = (
                [row._replace(variant="") for row in rows if row.variant == group]
                if group
                else rows
            )
            if own:
                found = estimates.measure_score(
                    self.db, keep_answered(filter_), own, is_rate, configured, by_variant=not group
                )
                measured |= {group or variant: one for variant, one in found.items()}
        return measured


def describe_metric(db: Database, name: str, configured: ConfiguredScores) -> Metric | None:
    """Return a metric's scale and direction, or None if it is neither configured nor stored."""
    if name in traffic.MEASURES:
        return build_traffic_metric(name, {})
    if (stored := Groups(db, {"all": Filter()}, ()).read_metric(name, configured)).estimates:
        return stored
    if not (score := configured.by_name.get(name.removesuffix(PASS_RATE))):
        return None
    if not score.score_type.is_numeric:
        raise _refuse_words(name)
    return Metric(name, scale=PASS_OR_FAIL if name.endswith(PASS_RATE) else score.score_type)


def keep_answered(filter_: Filter) -> Filter:
    return replace(filter_, unanswered=bool(filter_.unanswered))


def get_scope(name: str, configured: ConfiguredScores) -> WhereValues:
    """The requests that a score is about. An evaluator that skips errors is about them too."""
    score = configured.by_name.get(name)
    return {key: values for key, values in score.where.items() if key != "error"} if score else {}


def build_traffic_metric(name: str, measured: Mapping[str, MeasureSums]) -> Metric:
    """Build a metric per trace: errors as a rate, latency in seconds, or cost in USD."""
    is_rate = name == "error_rate"
    typical = sum(m.a for m in measured.values()) / (sum(m.b for m in measured.values()) or 1)
    # A free model's cost does not vary, but a variance must stay above 0.
    step = 1 if is_rate else typical or 1e-9
    sums = {group: Sums(*m[1:], step=step) for group, m in measured.items()}
    shown = {
        group: estimates.estimate_from_sums(sums[group], m.n, is_rate, ScoreType(0, math.inf))
        for group, m in measured.items()
    }
    scale = PASS_OR_FAIL if is_rate else NUMBER
    return Metric(name, shown, sums, scale=scale, is_rate=is_rate, is_traffic_measure=True)


def _refuse_words(name: str) -> ChoiceError:
    return ChoiceError(f"{name} is a category or text, so no variant can be better in it")


def _sum_unscored(row: ScoreSums) -> Sums:
    unscored = row.skipped + row.errored
    total = unscored + row.passed + row.failed + row.scored
    return Sums(total, a=unscored, aa=unscored, ab=unscored, b=total, bb=total, ww=total)


def _count_other_versions(rows: Sequence[ScoreSums], used: ScoreSums) -> int:
    return sum(
        row.passed + row.failed + row.scored
        for row in rows
        if (row.name, row.source) == (used.name, used.source) and row.version != used.version
    )


def _choose_default_metric(
    by_name: Mapping[str, Sequence[ScoreSums]], configured: ConfiguredScores
) -> str | None:
    """Measuring a failure mode, or sorting traffic into categories, changes no default."""
    modes = {name for name, score in configured.by_name.items() if score.is_classifier}
    numeric = [n for n, rows in by_name.items() if not rows[0].has_only_words and n not in modes]
    judged = [name for name in numeric if by_name[name][0].source == "judge"]
    if len(candidates := judged or numeric) > 1:
        raise ChoiceError(f"Choose a metric: {', '.join([*by_name, *traffic.MEASURES])}")
    return candidates[0] if candidates else None
