"""A second process, which decodes requests while there are many.

Python runs one thread at a time, so in one process decoding and settling share a core. The second
process holds nothing that can be lost: whatever it does not answer is decoded in the first.
"""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache
from importlib import metadata
from multiprocessing.connection import Connection, Pipe

from spanjury_collector.drafts import UndecodableError
from spanjury_collector.otlp.decoded import DecodedRequest, Signal
from spanjury_collector.otlp.decoder import Decoder, Encoding
from spanjury_storage.model.records import Span

# A smaller body is decoded sooner than it is passed on, and a larger one takes much memory to copy.
_BODY_SIZES = range(64 * 2**10, 16 * 2**20)
# The server is busy when this much arrives within the window: about 2,000 spans a second.
BUSY_BYTES, _WINDOW_SECONDS = 16 * 2**20, 5
# The process ends this long after the load does. After a failure, a restart waits as long.
REST_SECONDS = 60
_ANSWER_SECONDS = 10
_POLL_SECONDS = 0.1
# The child runs the code that is on disk now, which an upgrade may have replaced.
_VERSION = metadata.version("spanjury"), Span._fields

log = logging.getLogger(__name__)


class DecodingProcess:
    """Starts the process under load, and ends it afterwards. All projects' threads share it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._window_end = self._busy_at = self._may_start_at = clock()
        self._bytes = 0
        self._child: _Child | None = None
        self._supervisor = threading.Thread()  # never started, so it reads as not running
        self._closed = threading.Event()

    def decode(
        self, decoder: Decoder, signal: Signal, body: bytes, encoding: Encoding
    ) -> DecodedRequest:
        """Do what `decoder.decode` does, in the second process if that is running and free."""
        answer = None
        if len(body) in _BODY_SIZES:
            self._count_load(len(body))
            if child := self._child:
                answer = child.ask(decoder.settings, signal, body, encoding)
        if isinstance(answer, UndecodableError):
            raise answer
        return answer or decoder.decode(signal, body, encoding)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        if self._supervisor.is_alive():
            self._supervisor.join()

    def _count_load(self, size: int) -> None:
        with self._lock:
            if (now := self._clock()) >= self._window_end:
                self._window_end, self._bytes = now + _WINDOW_SECONDS, 0
            self._bytes += size
            if self._bytes < BUSY_BYTES or self._closed.is_set():
                return
            self._busy_at = now
            if not self._supervisor.is_alive() and now >= self._may_start_at:
                self._supervisor = threading.Thread(target=self._supervise, daemon=True)
                with suppress(RuntimeError):  # the machine has no thread to spare
                    self._supervisor.start()

    def _supervise(self) -> None:
        try:
            with closing(_Child(self._clock)) as self._child:
                while self._is_busy() and not self._closed.wait(_POLL_SECONDS):
                    self._child.check()
        except (OSError, EOFError) as error:
            self._may_start_at = self._clock() + REST_SECONDS
            log.warning("The decoding process failed, so ingest is slower for now: %r", error)
        finally:
            self._child = None

    def _is_busy(self) -> bool:
        return self._clock() < self._busy_at + REST_SECONDS


class _Child:
    """One run of the process. It takes a request only once it has answered all before it."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._turn = threading.Semaphore(0)
        self._has_started = False
        self._asked_at: float | None = clock()
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # so that Ctrl-C goes to the server alone
            )

    def ask(self, *request: object) -> DecodedRequest | UndecodableError | None:
        if not self._turn.acquire(blocking=False):  # no project waits for another's request
            return None
        self._asked_at = self._clock()
        try:
            self._pipe.send(request)
            answer: DecodedRequest | UndecodableError = self._pipe.recv()
        except (OSError, EOFError, MemoryError):
            # The turn is not passed on, or the next request might get this one's answer.
            return None
        self._pass_turn()
        return answer

    def check(self) -> None:
        """Note when it has started. Raises OSError or EOFError if it is of no more use."""
        if self._process.poll() is not None:
            raise ChildProcessError(f"It ended with status {self._process.returncode}")
        if not self._has_started and self._pipe.poll():
            if self._pipe.recv() != _VERSION:
                raise ChildProcessError("Spanjury has been upgraded; restart the server")
            self._has_started = True
            self._pass_turn()
        now, asked_at = self._clock(), self._asked_at
        if asked_at is not None and now > asked_at + _ANSWER_SECONDS:
            raise TimeoutError(f"It gave no answer in {_ANSWER_SECONDS} s")

    def close(self) -> None:
        """End the process. A thread may still be reading the pipe, so that is closed when freed."""
        self._process.kill()
        self._process.wait()

    def _pass_turn(self) -> None:
        self._asked_at = None
        self._turn.release()


def _answer_requests(pipe: Connection) -> None:
    """Run until the server's end of the pipe closes, as it does even if the server is killed."""
    build_decoder = lru_cache(16)(Decoder.from_settings)
    with suppress(OSError, EOFError):
        pipe.send(_VERSION)
        while True:
            settings, *request = pipe.recv()
            try:
                pipe.send(build_decoder(settings).decode(*request))
            except UndecodableError as error:
                pipe.send(error)


if __name__ == "__main__":
    _answer_requests(Connection(sys.stdin.fileno()))
