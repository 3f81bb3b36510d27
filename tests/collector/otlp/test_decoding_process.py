"""The second process that decodes under load: when it runs, and that it changes no result."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing.connection import Connection

import psutil
import pytest

from spanjury_collector.drafts import TooLargeError, UndecodableError
from spanjury_collector.otlp import decoding_process
from spanjury_collector.otlp.decoder import MAX_RECORDS, Decoder
from spanjury_collector.otlp.decoding_process import BUSY_BYTES, REST_SECONDS, DecodingProcess
from spanjury_collector.pricing.prices import Price
from spanjury_collector.redaction import Redactor
from tests import payloads
from tests.collector.otlp_requests import chat, encode, log, log_request, span, trace_request
from tests.servers import Clock, eventually, in_subprocess

TEXT = "Write to ada@example.com about order 4711. " * 2_000
MEGABYTE = encode(trace_request(span({"padding": "x" * 2**20})), "protobuf")
BUSY_REQUESTS = BUSY_BYTES // 2**20


class CountingDecoder(Decoder):
    """Counts what is decoded in this process."""

    calls = 0

    def decode(self, *request):
        self.calls += 1
        return super().decode(*request)


def find_children(parent=None):
    return [*filter(is_decoding, psutil.Process(parent).children())]


def is_decoding(process):
    try:
        return process.cmdline()[-1:] == [DecodingProcess.__module__]
    except psutil.NoSuchProcess:
        return False


def is_answered_elsewhere(process):
    decoder = CountingDecoder()
    assert len(process.decode(decoder, "traces", MEGABYTE, "protobuf").spans) == 1
    return not decoder.calls


def start(process):
    for _ in range(BUSY_REQUESTS):
        is_answered_elsewhere(process)
    eventually(lambda: is_answered_elsewhere(process))
    [child] = find_children()
    return child


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def process(clock):
    with closing(DecodingProcess(lambda: clock.uptime() / 1e9)) as process:
        yield process
    assert not find_children()


def test_it_gives_each_project_the_records_and_refusals_of_its_own_decoder(process):
    start(process)
    redactor = Redactor(["email", "key"], {"order": r"order \d+"}, secret="s")
    own = CountingDecoder({"user": ["customer"]}, {"ours": Price(1, 2)}, redactor)
    call = chat(TEXT, "Done", (10, 5), "ours") | {"customer": "ada@example.com"}
    requests = {
        "traces": trace_request(span(call | {"spanjury.origin": "odd"}), span(id=0)),
        "logs": log_request(log("gen_ai.user.message", {"content": TEXT})),
    }
    results = []
    for decoder, signal, encoding in itertools.product(
        [own, CountingDecoder()], requests, ["protobuf", "json"]
    ):
        request = signal, encode(requests[signal], encoding), encoding
        results.append(process.decode(decoder, *request))
        assert not decoder.calls
        assert results[-1] == Decoder.decode(decoder, *request)
    assert ["ada@" in str(one.spans) for one in results] == [False] * 4 + [True] * 4
    assert results[0].spans[0].cost == pytest.approx(20e-6)
    assert results[0].rejected
    assert results[0].warnings

    with pytest.raises(UndecodableError, match="not an OTLP request"):
        process.decode(own, "traces", MEGABYTE[:-9], "protobuf")
    too_many = encode(trace_request(*[{}] * (MAX_RECORDS + 1)), "protobuf")
    with pytest.raises(TooLargeError):
        process.decode(own, "traces", too_many, "protobuf")
    assert not own.calls


def test_it_runs_only_under_load(process, clock):
    for _ in range(2 * BUSY_REQUESTS):
        assert not is_answered_elsewhere(process)
        clock.advance(1)
    assert not find_children()

    child = start(process)
    clock.advance(REST_SECONDS - 1)
    assert is_answered_elsewhere(process)
    clock.advance(2)
    eventually(lambda: not child.is_running())
    assert start(process) != child


def test_its_death_loses_no_request_and_it_starts_again_later(process, clock, caplog):
    child = start(process)
    child.kill()
    assert not is_answered_elsewhere(process)
    eventually(lambda: "ended with status -9" in caplog.text)
    assert not any(is_answered_elsewhere(process) for _ in range(BUSY_REQUESTS))
    assert not find_children()

    clock.advance(REST_SECONDS)
    assert start(process) != child


def test_a_request_outlasts_a_stalled_process(process, clock, caplog):
    start(process).suspend()
    with ThreadPoolExecutor(1) as thread:
        stalled = thread.submit(is_answered_elsewhere, process)
        eventually(lambda: clock.advance(1) or stalled.done())
    assert not stalled.result()
    eventually(lambda: "gave no answer" in caplog.text)


def test_a_reply_that_was_not_read_never_reaches_a_later_request(process, monkeypatch):
    def fail(pipe):
        raise MemoryError

    start(process)
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "recv", fail)
        assert not is_answered_elsewhere(process)
    later = encode(trace_request(span({"padding": TEXT}, name="later")), "protobuf")
    assert process.decode(Decoder(), "traces", later, "protobuf").spans[0].name == "later"


def test_a_process_of_another_version_is_not_used(process, monkeypatch, caplog):
    monkeypatch.setattr(decoding_process, "_VERSION", "older")
    eventually(lambda: is_answered_elsewhere(process) or "has been upgraded" in caplog.text)
    assert not is_answered_elsewhere(process)


@pytest.mark.long
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts what a process writes to a pipe")
@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_busy_server_stores_every_span_and_leaves_no_process(tmp_path, stop):
    numbers, padding = itertools.count(1), {"padding": "x" * (BUSY_BYTES // 190)}
    with in_subprocess("", tmp_path) as server:

        def send():
            server.send(*(payloads.span(next(numbers), extra=padding) for _ in range(100)))
            children = find_children(server.process.pid)
            return [one for one in children if one.io_counters().write_chars > BUSY_BYTES // 2]

        [child] = eventually(send)
        sent = next(numbers) - 1
        assert server.settled(sent)["spans"] == sent
        getattr(server.process, stop)()
        eventually(lambda: not is_decoding(child))
