"""The settler, which turns the span log and the score log into one row for each trace.

A row is recomputed from what is stored, so any step can be repeated without harm.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

from spanjury_collector.settling.late_spans import add_late_spans, list_span_keys
from spanjury_collector.settling.rollup import roll_up
from spanjury_collector.settling.sampling import Sampler, update_kept_reasons
from spanjury_storage.coordination.feed import Feed
from spanjury_storage.coordination.shards import ONLY_SHARD, Shard
from spanjury_storage.database import Database
from spanjury_storage.maintenance import deletion
from spanjury_storage.model.assembly import assemble_spans
from spanjury_storage.model.conversation import Conversation
from spanjury_storage.model.records import Score, Span, State, Trace
from spanjury_storage.model.times import SECOND
from spanjury_storage.traces import arrivals, score_log, span_log, trace_rows, unmatched_records
from spanjury_storage.traces.recent_spans import RecentSpans
from spanjury_storage.traces.span_log import Extent

# Returns a trace's scores, given its row, spans, conversation and previous row, if it had one.
Evaluate = Callable[[Trace, Sequence[Span], Conversation, Trace | None], Sequence[Score]]

_BATCH_TRACES = 3_000
_OVERDUE_INTERVAL = SECOND
# An open trace with more spans than this is read again only for its root or its timeout.
_LONG_TRACE = 200
# How long an open trace's spans stay in memory, in case its root follows.
_RECENT = 30 * SECOND

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    """How long a trace must be quiet to settle, and how long it waits for its root."""

    quiet: int = 2 * SECOND
    timeout: int = 300 * SECOND


class Settler:
    """Follows one shard of the two logs, and writes the rows of the traces that changed."""

    def __init__(
        self,
        db: Database,
        recent: RecentSpans,
        timing: Timing,
        sampler: Sampler,
        evaluate: Evaluate,
        shard: Shard = ONLY_SHARD,
    ) -> None:
        self.shard = shard
        self._db = db
        self._recent = recent
        self._timing = timing
        self._sampler = sampler
        self._evaluate = evaluate
        # A draw's probability depends on the draws before it.
        self._draw_lock = threading.Lock()
        self._overdue_checked_at = 0
        self.spans = Feed(db, "spans", shard)
        self.scores = Feed(db, "scores", shard)

    def step(self) -> bool:
        """Do a bounded amount of work. Returns whether all that has arrived is done."""
        with (
            self.spans.step(self._db.clock() - self._timing.quiet) as step,
            # While one batch waits for the store, the other is computed.
            ThreadPoolExecutor(2, "settler") as threads,
        ):
            list(threads.map(self._settle, _split_batches(step.trace_ids), repeat(step.until)))
        self._recent.forget_before(step.until - _RECENT)
        is_overdue_done = self._settle_overdue(step.until)
        with self.scores.step(self._db.clock()) as step:
            for trace_ids in _split_batches(step.trace_ids):
                self._rescore(trace_ids)
        return self.spans.caught_up and self.scores.caught_up and is_overdue_done

    def _settle_overdue(self, until: int) -> bool:
        """Match waiting records to their spans, and settle the open traces that have timed out.

        Returns whether no overdue trace is left.
        """
        if abs(until - self._overdue_checked_at) < _OVERDUE_INTERVAL:
            return True
        if self.shard.is_first:
            unmatched_records.match_records(self._db)
        timed_out = until - self._timing.timeout
        if overdue := trace_rows.find_open_traces(self._db, self.shard, timed_out, _BATCH_TRACES):
            self._settle(overdue, until)
        if is_done := len(overdue) < _BATCH_TRACES:
            self._overdue_checked_at = until
        return is_done

    def _settle(self, trace_ids: Sequence[str], until: int) -> None:
        location = arrivals.locate_traces(self._db, trace_ids)
        rows = trace_rows.read_rows(self._db, location)
        extents = span_log.read_extents(self._db, location, until, until + self._timing.quiet)
        logged = score_log.read_scores(self._db, location)
        due = {
            trace_id: extent
            for trace_id, extent in extents.items()
            if self._is_due(rows.get(trace_id), extent, until)
        }
        updates = (
            self._update_row(rows.get(i), records, due[i], logged.get(i, ()), until)
            for i, records in self._recent.read_traces(location, due)
        )
        trace_rows.write_rows(self._db, [row for row in updates if row])

    def _update_row(
        self,
        previous: Trace | None,
        records: list[Span],
        extent: Extent,
        logged: Sequence[Score],
        until: int,
    ) -> Trace | None:
        """Return the trace's new row, or None if its records add nothing but resent spans."""
        if previous and previous.expired:
            # Even if nothing is added, the new stamp makes a later sweep erase these spans.
            return _stamp_row(self._db, _add_late_spans(previous, records))
        state = self._decide_state(previous, extent, until)
        if previous and state == previous.state != "open" and len(records) <= previous.records:
            return None
        try:
            trace = self._build_row(records, state, previous, extent)
        except Exception:  # or this batch would be retried for ever, and block all later ones
            log.exception("Trace %s is counted without its tags and text", records[0].trace_id)
            bare = [Span(r.trace_id, r.span_id, start=r.start, error=True) for r in records]
            trace = self._build_row(bare, state, previous, extent)
        return _apply_scores(trace, logged)

    def _rescore(self, trace_ids: Sequence[str]) -> None:
        """Put new scores on their rows. A score whose trace has no row yet waits in the log."""
        location = arrivals.locate_traces(self._db, trace_ids)
        logged = score_log.read_scores(self._db, location)
        rows = trace_rows.read_rows(self._db, location)
        updates = ((row, _apply_scores(row, logged.get(row.trace_id, ()))) for row in rows.values())
        trace_rows.write_rows(
            self._db, [_stamp_row(self._db, new) for old, new in updates if new != old]
        )
        # Our evaluators score only traces with rows, so a missing row was deleted meanwhile.
        if deleted := [i for i in logged if i not in rows and any(s.digest for s in logged[i])]:
            deletion.delete_evaluator_scores(self._db, deleted)

    def _is_due(self, row: Trace | None, extent: Extent, until: int) -> bool:
        if row and row.expired:
            return True
        is_busy = extent.last > until  # the feed will give it again, for its newer spans
        is_long = row and row.state == "open" and not extent.has_root and extent.rows > _LONG_TRACE
        if is_busy or is_long:
            return (row.written if row else extent.first) < until - self._timing.timeout
        return True

    def _decide_state(self, row: Trace | None, extent: Extent, until: int) -> State:
        if extent.has_root and extent.last <= until:
            return "complete"
        if row and row.state != "open":
            return row.state
        return "partial" if extent.last < until - self._timing.timeout else "open"

    def _build_row(
        self, records: list[Span], state: State, previous: Trace | None, extent: Extent
    ) -> Trace:
        spans = assemble_spans(records)
        conversation = Conversation.from_spans(spans)
        trace = roll_up(
            spans,
            conversation,
            state=state,
            arrived=previous.arrived if previous else extent.first,
            written=_choose_write_time(self._db, previous),
        )
        trace = self._sampler.decide(trace, previous)
        with self._draw_lock:
            scores = [] if state == "open" else self._evaluate(trace, spans, conversation, previous)
        # The reasons that it has so far are for good, so only a trace with none can expire.
        keys = () if trace.kept_for else list_span_keys([*records, *spans])
        return trace._replace(scores=scores, records=len(records), span_keys=keys)


def rewrite_rows(db: Database, rows: Sequence[Trace]) -> None:
    """Write rows that a backfill has given draws. The workers must be paused."""
    trace_rows.write_rows(db, [_stamp_row(db, update_kept_reasons(row)) for row in rows])


def _add_late_spans(row: Trace, records: list[Span]) -> Trace:
    try:
        return add_late_spans(row, records)
    except Exception:  # as in `_update_row`
        log.exception("The late spans of trace %s are not counted", row.trace_id)
        return row


def _stamp_row(db: Database, row: Trace) -> Trace:
    return row._replace(written=_choose_write_time(db, row))


def _choose_write_time(db: Database, row: Trace | None) -> int:
    """Return a `written` time after the row's, which another process may have stamped."""
    return max(db.clock(), row.written + 1 if row else 0)


def _apply_scores(trace: Trace, logged: Sequence[Score]) -> Trace:
    if not logged:
        return update_kept_reasons(trace)
    scores = {score.identity: score for score in trace.scores if score.digest}
    for score in logged:
        drawn = scores.get(score._replace(part="").identity)
        if score.digest:
            drawn = drawn or _pass_draw_on(scores, score)
            if not drawn or drawn.digest != score.digest:
                continue  # it scored text that a late span has since changed
            # A backfill may have given the draw another probability.
            score = score._replace(probability=drawn.probability, via=drawn.via)
        is_erased = trace.expired and score.source == "rule"
        scores[score.identity] = score._replace(comment="") if is_erased else score
    return update_kept_reasons(trace._replace(scores=list(scores.values())))


def _pass_draw_on(scores: dict[tuple[str, ...], Score], new: Score) -> Score | None:
    """Remove and return the unscored draw of another version that a logged draw takes over."""
    for identity, old in scores.items() if new.status == "pending" else ():
        is_same = (old.name, old.span_id, old.digest) == (new.name, new.span_id, new.digest)
        if is_same and old.status == "pending":
            return scores.pop(identity)
    return None


def _split_batches(trace_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(trace_ids), _BATCH_TRACES):
        yield trace_ids[start : start + _BATCH_TRACES]
