"""The CPU time and memory that some work takes, in this process or in a server's."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import harness

_REPEATS = 3


class Cost(NamedTuple):
    """CPU time, and the most memory that was added at any moment."""

    seconds: float
    megabytes: float


def measure_call(work: Callable[[], object]) -> Cost:
    """The quickest of a few calls. Python's allocations are counted in one more call."""
    times = []
    for _ in range(_REPEATS):
        gc.collect()
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Cost(min(times), peak / 1e6)


def measure_server(server: harness.Server, work: Callable[[], object]) -> Cost:
    """What the whole server uses meanwhile, with its engine and its background loops."""
    for process in server.list_processes():
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # forgets the earlier peak
    seconds, megabytes = server.cpu_seconds(), server.memory_mb()
    work()
    return Cost(server.cpu_seconds() - seconds, server.memory_mb("VmHWM") - megabytes)
