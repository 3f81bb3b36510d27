"""What the server's benchmarks share: a real server process, and ways to measure it."""

import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import otlp_load
import psutil
import requests
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from otlp_load import Batch

SENDERS = 8
SPANS_A_REQUEST = 512
# Everything is at its default, and one rule scores all traffic.
CONFIG = "evaluators: [{name: no_uuid, rule: no_uuid}]"

_PATIENCE_SECONDS = 1_800


class Server(NamedTuple):
    url: str
    pid: int

    def get(self, path: str, **query: Any) -> Any:
        response = requests.get(f"{self.url}/api/v1/{path}", query, timeout=_PATIENCE_SECONDS)
        response.raise_for_status()
        return response.json()

    def list_processes(self) -> list[psutil.Process]:
        """The server, and under load its decoding process."""
        process = psutil.Process(self.pid)
        return [process, *process.children()]

    def memory_mb(self, field: str = "VmRSS") -> float:
        """Linux only. VmHWM is the sum of the processes' peaks."""
        kibibytes = 0
        for process in self.list_processes():
            with suppress(OSError, IndexError):  # it has just ended
                status = Path(f"/proc/{process.pid}/status").read_text()
                kibibytes += int(status.partition(f"{field}:")[2].split()[0])
        return kibibytes * 1_024 / 1e6

    def cpu_seconds(self) -> float:
        """With that of the processes that have ended."""
        return sum(sum(process.cpu_times()[:4]) for process in self.list_processes())

    def lag(self) -> float:
        lines = requests.get(f"{self.url}/metrics", timeout=60).text.splitlines()
        return next(float(x.split()[1]) for x in lines if x.startswith("spanjury_settling_lag"))


@contextmanager
def spanjury(folder: Path, config: str = CONFIG) -> Iterator[Server]:
    (folder / "spanjury.yaml").write_text(config)
    command = [sys.executable, "-m", "spanjury_server", "serve", "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Server(process.stdout.readline().split()[-1], process.pid)
        finally:
            process.terminate()


def spans_a_second(server: Server, batches: Sequence[Batch], since: str = "1h") -> float:
    """From the first byte until every trace is settled and has the rule's score."""
    earlier = server.get("summary", since=since)
    spans = sum(batch.spans for batch in batches)
    sent = otlp_load.send(
        f"{server.url}/v1/traces", batches, threads=SENDERS, max_seconds=_PATIENCE_SECONDS
    )
    assert sent.acked_spans == spans, sent.summary()
    while time.monotonic() < sent.started + _PATIENCE_SECONDS:
        time.sleep(0.2)
        if server.lag() > 1:  # a summary costs time that settling could use
            continue
        summary = server.get("summary", since=since)
        if summary["spans"] == earlier["spans"] + spans:
            assert summary["scores"]["no_uuid"]["n"] == summary["traces"]
            return spans / (time.monotonic() - sent.started)
    raise TimeoutError("The traces did not settle")


def with_new_ids(batches: Sequence[Batch], seed: int) -> list[Batch]:
    """Other traces with the same text, which is far quicker than writing new text."""
    mask = random.Random(seed).getrandbits(128)
    copies = []
    for batch in batches:
        request = ExportTraceServiceRequest.FromString(batch.body)
        for span in request.resource_spans[0].scope_spans[0].spans:
            span.trace_id = (int.from_bytes(span.trace_id) ^ mask).to_bytes(16)
        copies.append(Batch(request.SerializeToString(), batch.spans))
    return copies


@contextmanager
def sampled(measure: Callable[[], float], seconds: float = 0.5) -> Iterator[list[float]]:
    """Gives a list that fills with readings while the block runs."""
    readings: list[float] = []
    done = threading.Event()

    def keep_reading() -> None:
        while not done.wait(seconds):
            readings.append(measure())

    thread = threading.Thread(target=keep_reading)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return median(times[1:]) * 1_000


def disk_bytes(folder: Path) -> int:
    """Blocks in use, with a file that has several names counted once."""
    files = {stat.st_ino: stat for stat in (path.lstat() for path in folder.rglob("*"))}
    return sum(stat.st_blocks * 512 for stat in files.values())
