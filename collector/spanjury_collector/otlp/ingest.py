"""The path of an OTLP request from its body to the disk, which HTTP and gRPC share."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from spanjury_collector.drafts import TooLargeError, UndecodableError
from spanjury_collector.metrics import Metrics
from spanjury_collector.otlp.bodies import BodyReader, RefusedError
from spanjury_collector.otlp.decoded import DecodedRequest, Signal
from spanjury_collector.otlp.decoder import Encoding
from spanjury_collector.otlp.disk_guard import DiskGuard
from spanjury_collector.otlp.span_rate import SpanRateLimit
from spanjury_storage.database import Database
from spanjury_storage.engine.group_commit import BatchWriter
from spanjury_storage.errors import StoreError
from spanjury_storage.model.records import Span, TraceScore
from spanjury_storage.traces import unmatched_records
from spanjury_storage.traces.recent_spans import RecentSpans
from spanjury_storage.traces.span_log import MAX_RECORDS_PER_TRACE, SPARE_ROOTS

_MAX_TRACKED_TRACES = 50_000

log = logging.getLogger(__name__)


class Ingest:
    """Decodes requests and stores their records, with one insert for concurrent requests."""

    def __init__(
        self,
        db: Database,
        recent: RecentSpans,
        decode: Callable[[Signal, bytes, Encoding], DecodedRequest],
        write_scores: Callable[[Sequence[TraceScore]], Awaitable[None]],
        metrics: Metrics,
        bodies: BodyReader,
        rate_limit: SpanRateLimit,
    ) -> None:
        self.metrics = metrics
        self.bodies = bodies
        self._rate_limit = rate_limit
        self.disk_guard = DiskGuard()
        self._decode = decode
        self._spans = BatchWriter(recent.append_spans)
        self._unmatched = BatchWriter(partial(unmatched_records.append_records, db))
        self._write_scores = write_scores
        self._lengths = _TraceLengths()
        # More threads would only take the GIL from settling.
        self._decoding_thread = ThreadPoolExecutor(1, "decoder")

    async def accept(self, signal: Signal, body: bytes, encoding: Encoding) -> DecodedRequest:
        """Decode a request, and return once its records are on disk. Raises RefusedError."""
        self._rate_limit.admit(0)  # so that a sender past its limit costs no decoding
        self.disk_guard.admit(len(body))
        try:
            decoding = self._decoding_thread.submit(self._decode, signal, body, encoding)
            with self._spans.expect_rows():
                decoded = await asyncio.wrap_future(decoding)
            spans = self._lengths.reject_excess(decoded)
            self._rate_limit.admit(len(spans) + len(decoded.unmatched))
            await self._spans.write(spans)
            await self._unmatched.write(decoded.unmatched)
            await self._write_scores(decoded.scores)
        except UndecodableError as error:
            raise RefusedError(
                413 if isinstance(error, TooLargeError) else 400, str(error)
            ) from error
        except StoreError as error:
            log.error("A request could not be stored, and its sender will retry: %s", error)
            raise RefusedError(503, "The store is not taking writes; try again shortly") from error
        self._lengths.add(spans)
        others = len(decoded.unmatched) + len(decoded.scores) if signal == "logs" else 0
        self.metrics.received.labels(signal).inc(len(spans) + others)
        self.metrics.rejected.labels(signal).inc(decoded.rejected.total())
        return decoded

    def close(self) -> None:
        """End the threads. A later request starts others."""
        self._decoding_thread.shutdown(cancel_futures=True)
        self._decoding_thread = ThreadPoolExecutor(1, "decoder")
        self._spans.close()
        self._unmatched.close()


class _TraceLengths:
    """Record counts of recent traces, resent spans included, to stop a trace that never ends."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def reject_excess(self, decoded: DecodedRequest) -> list[Span]:
        spans, stored = [], self._counts.get
        sent: dict[str, int] = {}
        for span in decoded.spans:
            trace_id = span.trace_id
            count = sent.get(trace_id) or stored(trace_id, 0)
            if count < MAX_RECORDS_PER_TRACE + SPARE_ROOTS * span.is_root:
                sent[trace_id] = count + 1
                spans.append(span)
            else:
                decoded.rejected[f"a trace may have {MAX_RECORDS_PER_TRACE:,} records"] += 1
        return spans

    def add(self, spans: Sequence[Span]) -> None:
        if len(self._counts) > _MAX_TRACKED_TRACES:
            self._counts = Counter(dict(self._counts.most_common(100)))
        self._counts.update([span.trace_id for span in spans])
