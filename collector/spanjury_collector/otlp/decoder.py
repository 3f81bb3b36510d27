"""The decoder, which turns an OTLP request's bytes into records to store. It does no I/O."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeVar

import orjson

from spanjury import attributes as names
from spanjury_collector import values
from spanjury_collector.dialects import evaluation_events, genai_events, tags
from spanjury_collector.drafts import (
    Attributes,
    DraftSpan,
    Event,
    LogRecord,
    MalformedError,
    TooLargeError,
    UndecodableError,
)
from spanjury_collector.otlp import json_decoder, key_redaction, protobuf_decoder
from spanjury_collector.otlp.decoded import DecodedRequest, Signal, UnmatchedRecord
from spanjury_collector.otlp.translation import Resource, Translator
from spanjury_collector.pricing.prices import Price, Prices
from spanjury_collector.redaction import Redactor
from spanjury_storage.model.records import Span, TraceScore

Encoding = Literal["protobuf", "json"]
Record = TypeVar("Record", DraftSpan, LogRecord)

MAX_RECORDS = 100_000
# Every span is stored with a copy of its resource.
MAX_RESOURCE_COPIES = 256 * 2**20

_NO_TRACE, _NO_SPAN = "0" * 32, "0" * 16


class Decoder:
    """Decodes requests, and applies the team's tag aliases, prices and redaction."""

    def __init__(
        self,
        aliases: Mapping[str, Sequence[str]] | None = None,
        prices: Mapping[str, Price] | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        self.redactor = redactor or Redactor()
        self._translator = Translator(aliases or {}, Prices(prices or {}), self.redactor)
        # What another process needs to make an equal decoder. It holds the redactor's secret.
        self.settings = pickle.dumps((aliases, prices, self.redactor.settings))

    @classmethod
    def from_settings(cls, settings: bytes) -> "Decoder":
        aliases, prices, redaction = pickle.loads(settings)
        return cls(aliases, prices, Redactor(*redaction))

    def to_stored_id(self, raw: str) -> str:
        """Return a user id, a session id or any other tag's value as it is stored."""
        return self.redactor.redact_id(values.to_label(raw) or "")

    def list_stored_ids(self, raw: str) -> set[str]:
        """Return every form that an id may have in the store, since redaction may have changed."""
        return {raw, *self.redactor.list_stored_forms(values.to_label(raw) or raw)}

    def decode(self, signal: Signal, body: bytes, encoding: Encoding) -> DecodedRequest:
        return (self.decode_logs if signal == "logs" else self.decode_traces)(body, encoding)

    def decode_traces(self, body: bytes, encoding: Encoding = "protobuf") -> DecodedRequest:
        decoded = DecodedRequest("traces")
        groups = (
            json_decoder.decode_spans(body)
            if encoding == "json"
            else protobuf_decoder.decode_spans(body, _check_count)
        )
        for draft, resource in self._admit_records(groups, decoded):
            if len(draft.trace_id) != 32 or draft.trace_id == _NO_TRACE:
                decoded.rejected["trace_id must be 16 bytes, not all zero"] += 1
            elif len(draft.span_id) != 16 or draft.span_id == _NO_SPAN:
                decoded.rejected["span_id must be 8 bytes, not all zero"] += 1
            elif len(draft.parent_span_id) not in (0, 16):
                decoded.rejected["parent_span_id must be 8 bytes, or empty"] += 1
            elif not draft.attributes.get(names.SENT_BY_SDK):
                if draft.parent_span_id == _NO_SPAN:
                    draft.parent_span_id = ""
                if draft.events:
                    self._add_span_scores(draft, decoded)
                decoded.spans.append(
                    self._translator.translate_span(draft, resource, decoded.warnings)
                )
        decoded.spans = self._redact_keys(decoded.spans)
        return decoded

    def decode_logs(self, body: bytes, encoding: Encoding = "protobuf") -> DecodedRequest:
        decoded = DecodedRequest("logs")
        decode = json_decoder.decode_logs if encoding == "json" else protobuf_decoder.decode_logs
        groups = ((resource, _select_genai_records(records)) for resource, records in decode(body))
        seen: Counter[object] = Counter()
        for record, resource in self._admit_records(groups, decoded):
            try:
                self._add_log(record, resource, seen, decoded)
            except MalformedError as error:
                decoded.rejected[str(error)] += 1
        decoded.spans = self._redact_keys(decoded.spans)
        return decoded

    def _redact_keys(self, spans: list[Span]) -> list[Span]:
        is_due = self.redactor.finds_only_keys
        return key_redaction.redact_keys(spans, self.redactor) if is_due else spans

    def _admit_records(
        self,
        groups: Iterable[tuple[Attributes, Iterable[Record | MalformedError]]],
        decoded: DecodedRequest,
    ) -> Iterator[tuple[Record, Resource]]:
        """Yield the well-formed records, and count the others as rejected."""
        total = copies = 0
        try:
            for attributes, records in groups:
                resource = self._translator.translate_resource(attributes, decoded.warnings)
                size = len(resource.attributes) + len(resource.tags)
                for record in records:
                    total += 1
                    copies += size
                    if total > MAX_RECORDS or copies > MAX_RESOURCE_COPIES:
                        raise _build_size_error(total)
                    if isinstance(record, MalformedError):
                        decoded.rejected[str(record)] += 1
                    else:
                        yield record, resource
        except MalformedError as error:
            raise UndecodableError(f"The body is not an OTLP request: {error}") from error

    def _add_span_scores(self, draft: DraftSpan, decoded: DecodedRequest) -> None:
        for event in draft.events:
            if event["name"] == evaluation_events.EVENT:
                try:
                    score = evaluation_events.read_score(
                        event["attributes"], draft.span_id, self.redactor
                    )
                except MalformedError as error:
                    decoded.warnings.add(f"an evaluation event gave no score: {error}")
                else:
                    decoded.scores.append(TraceScore(draft.trace_id, score))

    def _add_log(
        self, record: LogRecord, resource: Resource, seen: Counter[object], decoded: DecodedRequest
    ) -> None:
        if len(record.trace_id) not in (0, 32) or len(record.span_id) not in (0, 16):
            raise MalformedError("trace_id must be 16 bytes and span_id 8, or empty")
        attributes = record.attributes
        if record.name not in genai_events.MESSAGE_EVENTS:
            attributes = values.to_dict(record.body) | attributes
        response_id = self.to_stored_id(attributes.get(names.RESPONSE_ID, ""))
        if not record.trace_id and not response_id:
            raise MalformedError(f"a GenAI log record needs a trace id or a {names.RESPONSE_ID}")
        stored: Span | TraceScore
        if record.name == evaluation_events.EVENT:
            score = evaluation_events.read_score(attributes, record.span_id, self.redactor)
            stored = TraceScore(record.trace_id, score)
        else:
            span = self._translator.translate_span(
                _draft_log_record(record, attributes, seen), resource, decoded.warnings
            )
            stored = span._replace(kind="log", is_root=False)
        if not record.trace_id:
            if isinstance(stored, Span):
                [stored] = self._redact_keys([stored])
            decoded.unmatched.append(UnmatchedRecord(response_id, stored))
        elif isinstance(stored, Span):
            decoded.spans.append(stored)
        else:
            decoded.scores.append(stored)


def _select_genai_records(
    records: Iterable[LogRecord | MalformedError],
) -> Iterator[LogRecord | MalformedError]:
    """Yield GenAI events and feature flag events, and skip an app's ordinary logging."""
    for record in records:
        if isinstance(record, MalformedError):
            yield record
            continue
        name = record.name or values.to_label(record.attributes.get("event.name")) or ""
        trace_id = "" if record.trace_id == _NO_TRACE else record.trace_id
        span_id = record.span_id if trace_id and record.span_id != _NO_SPAN else ""
        if (
            name.startswith("gen_ai.")
            or (name in tags.FLAG_EVENTS and trace_id)
            or names.INPUT_MESSAGES in record.attributes
            or names.OUTPUT_MESSAGES in record.attributes
        ):
            yield record._replace(trace_id=trace_id, span_id=span_id, name=name)


def _draft_log_record(
    record: LogRecord, attributes: Attributes, seen: Counter[object]
) -> DraftSpan:
    """Make a draft span of a log record.

    A coarse clock gives several records one time, so a record's position in the request goes into
    its time and its id.
    """
    content = hashlib.sha256(orjson.dumps(tuple(record), option=orjson.OPT_SORT_KEYS)).digest()
    moment = record.trace_id, record.span_id, record.time
    record_id = hashlib.sha256(b"%b%d" % (content, seen[content])).hexdigest()[:16]
    time = record.time + seen[moment]
    seen.update((content, moment))
    events = []
    if record.name in tags.FLAG_EVENTS:
        events, attributes = [Event(name=record.name, time=record.time, attributes=attributes)], {}
    elif record.name in genai_events.MESSAGE_EVENTS:
        body = values.to_dict(record.body)
        if not body and record.body not in (None, "", "{}", {}):
            body = {"content": record.body}
        body |= {key: attributes.pop(key) for key in genai_events.CONTENT_KEYS if key in attributes}
        events = [Event(name=record.name, time=record.time, attributes=body)]
    elif record.body and not values.to_dict(record.body):
        events = [Event(name=record.name, time=record.time, attributes={"body": record.body})]
    error = bool(attributes.get(names.ERROR_TYPE))
    ids = record.trace_id, record_id, record.span_id
    return DraftSpan(*ids, record.name, time, time, error, "", "", attributes, events, (), "log")


def _check_count(records: int) -> None:
    if records > MAX_RECORDS:
        raise _build_size_error(records)


def _build_size_error(records: int) -> TooLargeError:
    if records > MAX_RECORDS:
        cause = f"has more than {MAX_RECORDS:,} records"
    else:
        cause = f"is over {MAX_RESOURCE_COPIES >> 20} MiB with each span's copy of its resource"
    return TooLargeError(f"The request {cause}; send smaller batches")
