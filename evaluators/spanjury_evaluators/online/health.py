"""The health report: what each evaluator has scored and spent, and why one is not scoring."""

from dataclasses import dataclass
from typing import Any, Literal

from spanjury_evaluators.online import statuses
from spanjury_evaluators.online.live_evaluators import LiveEvaluators
from spanjury_storage.catalog import spend
from spanjury_storage.catalog.spend import Spend
from spanjury_storage.database import Database
from spanjury_storage.model.filters import Filter
from spanjury_storage.model.records import Source
from spanjury_storage.model.times import DAY, format_iso_time
from spanjury_storage.queries import listing, reports

State = Literal[
    "paused", "out_of_budget", "retrying", "only_errors", "no_traces", "slowed", "running"
]

_OUTCOMES = ("passed", "failed", "scored", "skipped", "errored", "pending")


@dataclass(frozen=True)
class Spent:
    """A judge's calls, tokens and cost, as the API shows them."""

    calls: int
    tokens: int
    # None if a model had no known price.
    usd: float | None

    @classmethod
    def from_spend(cls, amount: Spend) -> "Spent":
        return cls(amount.calls, amount.tokens, None if amount.assumed_usd > 1e-9 else amount.usd)


@dataclass(frozen=True)
class Health:
    """One evaluator's state and counts. The counts include all of its versions."""

    name: str
    source: Source
    version: str
    scope: str
    rate: float
    # Lower than `rate` while the budget is being spread over the day.
    current_rate: float
    state: State
    paused: str | None
    last_error: str | None
    last_error_at: str | None
    last_skip: str | None
    spent_today: Spent | None
    spent: Spent | None
    matched: int
    sampled: int
    passed: int
    failed: int
    scored: int
    skipped: int
    errored: int
    waiting: int


def report_health(db: Database, evaluators: LiveEvaluators, since: int | None) -> list[Health]:
    sums = reports.read_score_sums(db, Filter(since=since))
    today, period = spend.sum_since(db, db.clock() // DAY), spend.sum_since(db, (since or 0) // DAY)
    merged = statuses.merge_statuses(db, evaluators)
    healths = []
    for name, evaluator in evaluators.by_name.items():
        rows = [row for row in sums if (row.name, row.source) == (name, evaluator.source)]
        counts = [sum(getattr(row, outcome) for row in rows) for outcome in _OUTCOMES]
        counts[_OUTCOMES.index("scored")] += sum(row.worded for row in rows)
        last = {
            status: _read_last_comment(db, name, status, since)
            for status in ("errored", "skipped")
            if counts[_OUTCOMES.index(status)]
        }
        error, error_time = last.get("errored", (None, 0))
        if name in merged.last_errors:
            error, error_time = merged.last_errors[name], merged.error_times[name]
        rate = merged.rates.get(name, evaluator.config.rate)
        matched = reports.count_matching(
            db, evaluator.config.where.given, since, evaluator.by_session
        )
        states: dict[State, object] = {
            "paused": merged.paused.get(name),
            "out_of_budget": name in merged.out_of_budget,
            "retrying": name in merged.retrying,
            "no_traces": not matched,
            "only_errors": "errored" in last and not any(counts[: _OUTCOMES.index("skipped")]),
            "slowed": merged.is_slowed(evaluator.config),
            "running": True,
        }
        is_judge = evaluator.source == "judge"
        healths.append(
            Health(
                name,
                evaluator.source,
                evaluator.version,
                evaluator.config.scope,
                evaluator.config.rate,
                rate,
                next(state for state, holds in states.items() if holds),
                merged.paused.get(name),
                error,
                format_iso_time(error_time) if error_time else None,
                last.get("skipped", (None, 0))[0],
                Spent.from_spend(today.get(name, Spend())) if is_judge else None,
                Spent.from_spend(period.get(name, Spend())) if is_judge else None,
                matched,
                sum(counts),
                *counts,
            )
        )
    return healths


def _read_last_comment(
    db: Database, name: str, status: Any, since: int | None
) -> tuple[str | None, int]:
    """Return the comment of the newest trace's score with that status, and when it was written."""
    page = listing.list_newest(db, Filter(score=name, score_status=status, since=since), 1)
    found = (
        (s.comment, min(t.written, db.clock.wall()))
        for t in page.traces
        for s in t.scores
        if (s.name, s.status) == (name, status)
    )
    return next(found, (None, 0))
