"""Wires one project's store, collector and evaluators together."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from spanjury_collector.metrics import Metrics
from spanjury_collector.otlp.bodies import BodyReader, InFlight
from spanjury_collector.otlp.decoder import Decoder
from spanjury_collector.otlp.decoding_process import DecodingProcess
from spanjury_collector.otlp.ingest import Ingest
from spanjury_collector.otlp.span_rate import SpanRateLimit
from spanjury_collector.pricing.prices import Prices
from spanjury_collector.settling import settler, sweeper
from spanjury_collector.settling.ownership import ShardOwnership
from spanjury_evaluators.jobs.run import JobContext
from spanjury_evaluators.jobs.runner import JobRunner
from spanjury_evaluators.online.backfill import Rewrite
from spanjury_evaluators.online.judge_budgets import JudgeBudgets
from spanjury_evaluators.online.live_evaluators import LiveEvaluators
from spanjury_server.access.rate_limit import RateLimit
from spanjury_server.runtime import alerter, remembered
from spanjury_server.runtime.background import Background
from spanjury_server.runtime.config import Config
from spanjury_server.runtime.evaluator_loader import EvaluatorLoader
from spanjury_server.runtime.prompt_snapshot import PromptSnapshot
from spanjury_server.runtime.roles import ProcessRole, Workload
from spanjury_server.runtime.sections import convert_prices
from spanjury_server.runtime.storage_monitor import StorageMonitor
from spanjury_storage.catalog import settings
from spanjury_storage.database import Database
from spanjury_storage.engine import loading
from spanjury_storage.engine.group_commit import BatchWriter
from spanjury_storage.errors import StoreError
from spanjury_storage.model.records import TraceScore
from spanjury_storage.model.times import SECOND, to_nanoseconds
from spanjury_storage.traces import recent_spans, score_log

_REFRESH_SECONDS = 1
_STALLED_SECONDS = 30
_CATCH_UP_SECONDS = 2
# The sections of the config whose edits apply with no restart.
_LIVE = ("connections", "evaluators", "experiments", "review", "feedback", "alerts", "ingest")


class Story(NamedTuple):
    """Something to look at in the demo, which its Overview links to."""

    step: str
    title: str
    path: str


class Lag(NamedTuple):
    """How far one shard's settling is behind."""

    shard: str
    served: bool
    seconds_behind: float

    @property
    def problem(self) -> str | None:
        behind = f"{self.seconds_behind:,.0f} s behind"
        if not self.served:
            start = f"spanjury serve --role worker --shard {self.shard}"
            return f"No worker serves shard {self.shard}, which is {behind}. Start one: {start}"
        if self.seconds_behind > _STALLED_SECONDS:
            return f"Settling is {behind} on shard {self.shard}; the worker's log may say why."
        return None


@dataclass(frozen=True)
class Shared:
    """What the projects of one process have in common."""

    workload: Workload
    in_flight: InFlight = field(default_factory=InFlight)
    decoding_process: DecodingProcess = field(default_factory=DecodingProcess)
    # The bytes that each project needs free, on the disk that they all use.
    reserves: dict[str, int] = field(default_factory=dict)


class Services:
    """The long-lived parts of one project in one server process.

    If `config` is not from the user's own file, the settings that the store remembers override it.
    """

    def __init__(
        self,
        project: str,
        config: Config,
        db: Database,
        evaluators: LiveEvaluators,
        metrics: Metrics,
        shared: Shared,
        *,
        is_from_file: bool = True,
    ) -> None:
        # The settings that were taken from the store, in words.
        self.recalled = ""
        db.catch_up_clock()
        if not is_from_file:
            config, self.recalled = remembered.recall_settings(db, config)
        self.config, workload = config, shared.workload
        self.feedback_rate = RateLimit(db.clock.uptime)
        self.prompt_snapshot = PromptSnapshot(db)
        self.stories: Sequence[Story] = ()
        self.role = workload.role
        self.db = db
        self.evaluators = evaluators
        self.bodies = BodyReader(shared.in_flight)
        self.metrics = metrics
        self.metrics.queue_bytes.set_function(lambda: self.bodies.in_flight)
        prices = convert_prices(config.prices)
        redactor = config.redact.build_redactor(settings.load_secret(db))
        self.decoder = Decoder(config.attributes.model_dump(), prices, redactor)
        works = self.role.does(ProcessRole.WORKER)
        recent = recent_spans.RecentSpans(db, recent_spans.MAX_BYTES if works else 0)
        limit = SpanRateLimit(lambda: self.config.ingest.spans_per_second, db.clock.uptime)
        decode = partial(shared.decoding_process.decode, self.decoder)
        self.ingest = Ingest(db, recent, decode, self.write_scores, metrics, self.bodies, limit)
        price_call = partial(Prices(prices).price_tokens, clock=db.clock.wall)
        self._budgets = JudgeBudgets(db, evaluators, price_call, workload.shard)
        self.loader = EvaluatorLoader(db, evaluators, self._budgets, config)
        if self.role is not ProcessRole.INGEST:
            self.loader.load()
        self.jobs = JobRunner(
            JobContext(
                db,
                evaluators,
                lambda: self.config.connections,
                redactor.redact_text,
                self.pause_workers,
                lambda: sweeper.find_held_since(db, to_nanoseconds(self.config.sampling.hold)),
            )
        )
        self._score_writer = BatchWriter(partial(score_log.append_scores, db))
        self._last_score_at = 0
        self._ownership = ShardOwnership(db, workload.shard if works else None)
        self.background: Background | None = None
        if works:
            self._check_alerts(config)
            self.background = Background(
                project,
                lambda: self.config,
                db,
                recent,
                evaluators,
                self._ownership,
                workload.shard,
                self.metrics,
                self._budgets.reopen,
            )
        if is_from_file:
            remembered.remember_settings(db, config, self.role)
        self.storage = StorageMonitor(db, self.ingest.disk_guard, metrics, shared.reserves)

    async def write_scores(self, scores: Sequence[TraceScore]) -> None:
        if scores:
            self.ingest.disk_guard.admit(sum(len(score.comment) for _, score in scores))
            await self._score_writer.write(scores)
            self._last_score_at = self.db.clock()
            if self.background:
                self.background.worker.note_score_written()

    async def wait_for_scores(self) -> None:
        """Wait until the scores that were posted to this process are on their traces' rows.

        If a worker is far behind, give up after two seconds.
        """
        written = self._last_score_at
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                if self.background and self._ownership.owns_shard:
                    await self.background.wait_for_scores()
                await self._ownership.wait_for_scores(written, where_served=True)

    @contextmanager
    def pause_workers(self) -> Iterator[Rewrite]:
        """Pause the workers while rows are deleted or changed, and give a writer of rows."""
        with self._ownership.pause_workers():
            yield partial(settler.rewrite_rows, self.db)

    def measure_lags(self) -> list[Lag]:
        quiet = self.config.settle.quiet
        return [
            Lag(
                str(one.shard),
                one.is_served,
                max(self._ownership.measure_lag(one) / SECOND - quiet, 0),
            )
            for one in self._ownership.list_progress()
        ]

    def apply_config(self, edited: Config) -> list[str]:
        """Put an edit in force, and return the sections of it that need a restart."""
        if self.background:
            self._check_alerts(edited)
        if self.role is not ProcessRole.INGEST:
            self.loader.load(edited)
        self.config = self.config.model_copy(update={key: getattr(edited, key) for key in _LIVE})
        return [key for key, value in edited if value != getattr(self.config, key)]

    async def has_work(self, until: int) -> bool:
        """Whether this process has more to do for what arrived before this stamp."""
        if not (self.background and self._ownership.owns_shard):
            return False
        if self._runs_jobs() and self.jobs.is_busy:
            return True
        return await self.background.has_work(until)

    @asynccontextmanager
    async def run_loops(self) -> AsyncIterator[None]:
        """Run the background loops until the block ends. They can be run again later."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.evaluators.close)  # each starts again at its next use
            if self.background:
                await self.background.worker.prepare()
            loops = [self.storage.run(), self._keep_refreshing_progress()]
            if self.background:
                loops += [*self.background.create_loops(), self.jobs.run(self._runs_jobs)]
            if self.role is not ProcessRole.INGEST:
                loops.append(self.loader.run())
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            for loop in loops:
                stack.callback(tasks.create_task(loop).cancel)
            yield

    def release_store(self) -> None:
        """Leave the shard to other processes, and free what the store takes in this one."""
        if self.background:
            self.background.worker.wait_for_threads()
            # On a shared store, another worker may have moved the cursors by the next waking.
            self.background.worker.is_working &= not self.db.engine.is_shared
        self.close()
        self.db.leases.drop_all()
        loading.unload_tables(self.db)
        self.db.close_clients()

    def reopen_store(self) -> None:
        """Undo `release_store`, and read again what may have changed since."""
        self.db.keep_clients()
        loading.load_tables(self.db)
        self._ownership.refresh()
        self.storage.refresh()
        if self.role is not ProcessRole.INGEST:
            self.loader.catch_up()

    def close(self) -> None:
        """End the threads that write. They start again when they are needed."""
        if self.background:
            self.background.close()
        self._budgets.close()
        self.ingest.close()
        self._score_writer.close()

    async def _keep_refreshing_progress(self) -> None:
        while self.db.engine.is_shared:
            await asyncio.sleep(_REFRESH_SECONDS)
            with suppress(StoreError):  # the lag then grows
                await asyncio.to_thread(self._ownership.refresh)

    def _runs_jobs(self) -> bool:
        return bool(
            self.background and self.background.shard.is_first and self.background.is_working
        )

    def _check_alerts(self, config: Config) -> None:
        if config.alerts:
            alerter.read_webhook_url(config.alerts)
