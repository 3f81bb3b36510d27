"""Judge calls a second against a mock that takes 200 ms, while traffic is being ingested.

python benchmarks/judge.py
"""

import time
from collections.abc import Sized
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import harness
import otlp_load

from spanjury_server.demo.stand_in import stand_in

_CONCURRENCY, _CALL_SECONDS = 32, 0.2
# That is 256 traces, all of them drawn, so draws come faster than the judge can take them.
_SPANS_A_SECOND = 1_024
_REQUESTS, _WARMING_UP = 80, 20
_TARGET = 0.9
_CONFIG = """
evaluators:
  - {{name: no_uuid, rule: no_uuid}}
  - name: judge
    judge: {{model: gpt-4o-mini, rubric: Is it right?, base_url: "{url}", concurrency: {slots}}}
    budget: {{calls_per_day: 10000000, usd_per_day: 10000}}
"""


class Reading(NamedTuple):
    seconds: float
    calls: int
    spans: int
    server_cpu: float
    own_cpu: float


def main() -> None:
    answered: list[None] = []

    def model(_: object) -> str:
        time.sleep(_CALL_SECONDS)
        answered.append(None)
        return '{"critique": "Fine.", "score": 1}'

    batches = otlp_load.generate(_REQUESTS)
    with (
        stand_in(model) as url,
        TemporaryDirectory() as folder,
        harness.spanjury(Path(folder), _CONFIG.format(url=url, slots=_CONCURRENCY)) as server,
    ):
        began, spans, readings = time.monotonic(), 0, []
        for batch in batches:
            spans += otlp_load.send(f"{server.url}/v1/traces", [batch]).acked_spans
            time.sleep(max(began + spans / _SPANS_A_SECOND - time.monotonic(), 0))
            cpu = server.cpu_seconds(), time.process_time()
            readings.append(Reading(time.monotonic(), len(answered), spans, *cpu))
        _check(server, answered)
    _report(Reading._make(b - a for a, b in zip(readings[_WARMING_UP], readings[-1], strict=True)))


def _check(server: harness.Server, answered: Sized) -> None:
    """Once the queue is empty, each trace has cost one call and has a score."""
    while True:
        time.sleep(3)
        summary = server.get("summary")
        estimate = summary["scores"]["judge"]
        if not estimate["pending"] and server.lag() < 1:
            break
    assert len(answered) == estimate["n"] == summary["traces"], (len(answered), summary)


def _report(run: Reading) -> None:
    rate, ideal = run.calls / run.seconds, _CONCURRENCY / _CALL_SECONDS
    print(
        f"{rate:.0f} calls/s, {rate / ideal:.0%} of the ideal {ideal:.0f} (target {_TARGET:.0%}), "
        f"beside {run.spans / run.seconds:,.0f} spans/s\n"
        f"Cores in use: the server {run.server_cpu / run.seconds:.2f}, "
        f"the mock and the sender {run.own_cpu / run.seconds:.2f}"
    )


if __name__ == "__main__":
    main()
