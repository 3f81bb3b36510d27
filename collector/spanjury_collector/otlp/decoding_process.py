"""A second process, which decodes requests while there are many.

Python runs one thread at a time, so in one process decoding and settling share a core. The second
process holds nothing that can be lost: whatever it does not answer is decoded in the first.
"""

import gc
import logging
import math
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe

from spanjury_collector.drafts import UndecodableError
from spanjury_collector.otlp.decoded import DecodedRequest, Signal
from spanjury_collector.otlp.decoder import Decoder, Encoding

# A smaller body is decoded sooner than it is passed on, and a larger one takes much memory to copy.
_BODY_SIZES = range(64 * 2**10, 16 * 2**20)
# The server is busy when this much arrives within the window: about 2,000 spans a second.
BUSY_BYTES, _WINDOW_SECONDS = 16 * 2**20, 5
# How long the process outlasts the load, and how long it is done without after a failure.
REST_SECONDS = 60
_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


class DecodingProcess:
    """Starts the process under load, and ends it afterwards. All projects' threads share it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._load_lock, self._pipe_lock = threading.Lock(), threading.Lock()
        self._window_end = self._busy_at = self._may_start_at = clock()
        self._bytes = 0
        self._pipe: Connection | None = None
        self._supervisor: threading.Thread | None = None
        self._closed = threading.Event()

    def decode(
        self, decoder: Decoder, signal: Signal, body: bytes, encoding: Encoding
    ) -> DecodedRequest:
        """Do what `decoder.decode` does, in the second process if that is running and free."""
        answer = None
        if len(body) in _BODY_SIZES:
            self._count_load(len(body))
            answer = self._ask(decoder.settings, signal, body, encoding)
        if isinstance(answer, UndecodableError):
            raise answer
        return answer or decoder.decode(signal, body, encoding)

    def close(self) -> None:
        self._closed.set()
        if self._supervisor:
            self._supervisor.join()

    def _count_load(self, size: int) -> None:
        with self._load_lock:
            if (now := self._clock()) >= self._window_end:
                self._window_end, self._bytes = now + _WINDOW_SECONDS, 0
            self._bytes += size
            if self._bytes < BUSY_BYTES:
                return
            self._busy_at = now
            if now >= self._may_start_at and not self._closed.is_set():
                self._may_start_at = math.inf
                self._supervisor = threading.Thread(target=self._supervise, daemon=True)
                self._supervisor.start()

    def _ask(self, *request: object) -> DecodedRequest | UndecodableError | None:
        answer = None
        if self._pipe_lock.acquire(blocking=False):  # no project waits for another's request
            try:
                with suppress(OSError, EOFError):  # the supervisor reports it
                    if self._pipe:
                        self._pipe.send(request)
                        answer = self._pipe.recv()
            finally:
                self._pipe_lock.release()
        return answer

    def _supervise(self) -> None:
        try:
            self._run_while_busy()
            self._may_start_at = self._clock()
        except (OSError, EOFError) as error:
            self._may_start_at = self._clock() + REST_SECONDS
            log.warning("The decoding process failed, so ingest is slower for a minute: %r", error)

    def _run_while_busy(self) -> None:
        ours, theirs = Pipe()
        with ours, theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # so that Ctrl-C goes to the server alone
            )
            theirs.close()
            try:
                self._watch_child(child, ours)
            finally:
                child.kill()
                child.wait()
                with self._pipe_lock:
                    self._pipe = None

    def _watch_child(self, child: subprocess.Popen[bytes], pipe: Connection) -> None:
        while self._clock() < self._busy_at + REST_SECONDS and not self._closed.wait(_POLL_SECONDS):
            if child.poll() is not None:
                raise ChildProcessError(f"It ended with status {child.returncode}")
            if not self._pipe and pipe.poll():
                pipe.recv()  # it says that it is ready
                self._pipe = pipe


def _answer_requests(pipe: Connection) -> None:
    """Run until the server's end of the pipe closes, as it does even if the server is killed."""
    gc.set_threshold(200_000)  # so that a request's short-lived objects start no collection
    build_decoder = lru_cache(16)(Decoder.from_settings)
    with suppress(OSError, EOFError):
        pipe.send("ready")
        while True:
            settings, *request = pipe.recv()
            try:
                pipe.send(build_decoder(settings).decode(*request))
            except UndecodableError as error:
                pipe.send(error)


if __name__ == "__main__":
    _answer_requests(Connection(sys.stdin.fileno()))
