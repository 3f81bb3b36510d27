"""The share of ingest's CPU time that the `key` redaction takes.

python benchmarks/redaction.py

Two whole runs differ by more than the redaction costs. So this decodes the same requests with and
without it, in turns, and divides the difference by a real server's CPU time for the whole path.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import harness
import otlp_load
from otlp_load import Batch

from spanjury_collector.otlp.decoder import Decoder
from spanjury_collector.redaction import Redactor

_REQUESTS = 100


def measure_decoding(batches: Sequence[Batch]) -> tuple[float, float]:
    """Return the CPU seconds that decoding takes for a span, and those that redaction adds."""
    decoders = Decoder(), Decoder(redactor=Redactor(["key"]))
    plain, added = [], []
    for number, batch in enumerate(batches):
        seconds = [0.0, 0.0]
        for index in (0, 1) if number % 2 else (1, 0):
            began = time.process_time()
            decoders[index].decode_traces(batch.body)
            seconds[index] = (time.process_time() - began) / batch.spans
        plain.append(seconds[0])
        added.append(seconds[1] - seconds[0])
    return median(plain), median(added)


def measure_whole_path(batches: Sequence[Batch]) -> float:
    """Return a server's CPU seconds for a span, until it is settled and scored, unredacted."""
    config = f"{harness.CONFIG}\nredact: {{key: false}}"
    with TemporaryDirectory() as folder, harness.spanjury(Path(folder), config) as server:
        before = server.cpu_seconds()
        harness.spans_a_second(server, batches)
        return (server.cpu_seconds() - before) / sum(batch.spans for batch in batches)


def main() -> None:
    batches = otlp_load.generate(_REQUESTS)
    whole = measure_whole_path(batches)
    print(f"The whole path: {whole * 1e6:.0f} µs of CPU a span")
    leaking = otlp_load.generate(_REQUESTS, root_attributes={"db.password": "correct-horse"})
    for name, load in (("No credentials", batches), ("One in every trace", leaking)):
        plain, added = measure_decoding(load)
        print(
            f"{name}: decoding takes {plain * 1e6:.1f} µs, and redaction adds "
            f"{added * 1e6:.1f} µs, which is {added / whole:.1%} of the whole path"
        )


if __name__ == "__main__":
    main()
