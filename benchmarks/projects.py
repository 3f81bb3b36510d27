"""What idle projects cost: memory, CPU, and the speed of another project's ingest.

python benchmarks/projects.py [--projects 50] [--spans 102400] [--runs 3] [--seconds 60]
"""

import argparse
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import harness
import otlp_load
import requests
from otlp_load import Batch

from spanjury_server.runtime.project import IDLE_SECONDS


class Cost(NamedTuple):
    memory_mb: float
    core_percent: float


def write_config(names: Sequence[str]) -> str:
    return "\n".join(
        [harness.CONFIG, "projects:", *(f"  {n}: {{{harness.CONFIG}}}" for n in names)]
    )


def use_each(server: harness.Server, names: Sequence[str], batch: Batch) -> None:
    headers = {"Content-Type": "application/x-protobuf"}
    for prefix in ("", *(f"/p/{name}" for name in names)):
        url = f"{server.url}{prefix}/v1/traces"
        requests.post(url, batch.body, headers=headers, timeout=600).raise_for_status()


def is_asleep(server: harness.Server, name: str) -> bool:
    """One that has been awake has measured its disk, and only one that is awake reports a lag."""
    metrics = requests.get(f"{server.url}/p/{name}/metrics", timeout=60).text
    return "disk_used_bytes 0.0" not in metrics and "settling_lag_seconds{" not in metrics


def measure_idle(server: harness.Server, names: Sequence[str], seconds: float) -> Cost:
    while not all(is_asleep(server, name) for name in names):
        time.sleep(2)
    time.sleep(5)
    before = server.cpu_seconds()
    time.sleep(seconds)
    return Cost(server.memory_mb(), (server.cpu_seconds() - before) / seconds * 100)


def report(label: str, alone: Cost, beside: Cost) -> None:
    print(
        f"{label}: {beside.memory_mb - alone.memory_mb:+,.0f} MB (from {alone.memory_mb:,.0f}), "
        f"{beside.core_percent - alone.core_percent:+.1f}% of a core "
        f"(from {alone.core_percent:.1f}%); load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--projects", type=int, default=50)
    parser.add_argument("--spans", type=int, default=102_400)
    parser.add_argument("--runs", type=int, default=3, help="of ingest; the median is used")
    parser.add_argument("--seconds", type=float, default=60, help="for which CPU is measured")
    options = parser.parse_args()
    names = [f"team-{number}" for number in range(options.projects)]
    batches = otlp_load.generate(options.spans // harness.SPANS_A_REQUEST)
    with TemporaryDirectory() as one, TemporaryDirectory() as many:
        setups = [(Path(one), []), (Path(many), names)]

        def measure_both(servers: Sequence[harness.Server]) -> list[Cost]:
            with ThreadPoolExecutor() as threads:
                pairs = zip(servers, setups, strict=True)
                return [*threads.map(lambda p: measure_idle(p[0], p[1][1], options.seconds), pairs)]

        with start_both(setups) as servers:
            for server, (_, own) in zip(servers, setups, strict=True):
                use_each(server, own, batches[0])
            time.sleep(IDLE_SECONDS)
            report("Made, sent 512 spans each, then idle", *measure_both(servers))
        with start_both(setups) as servers:
            time.sleep(IDLE_SECONDS)
            report("Idle after a restart", *measure_both(servers))
            rates: list[list[float]] = [[], []]
            for run in range(options.runs):
                fresh = harness.with_new_ids(batches, run)
                for index in (run % 2, 1 - run % 2):  # in turns, since the machine's speed drifts
                    rates[index].append(harness.spans_a_second(servers[index], fresh))
                    time.sleep(5)  # for its merges
            alone, beside = map(median, rates)
            print(f"Ingest: {beside:,.0f} spans/s against {alone:,.0f} ({beside / alone - 1:+.1%})")
            began = time.perf_counter()
            servers[1]._replace(url=f"{servers[1].url}/p/{names[0]}").get("datasets")
            print(f"Waking one: {time.perf_counter() - began:.2f} s")


@contextmanager
def start_both(setups: Sequence[tuple[Path, list[str]]]) -> Iterator[list[harness.Server]]:
    with ExitStack() as stack:
        yield [stack.enter_context(harness.spanjury(f, write_config(own))) for f, own in setups]


if __name__ == "__main__":
    main()
