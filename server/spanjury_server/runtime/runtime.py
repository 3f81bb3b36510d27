"""The long-lived parts of one server process: its projects, its keys and its config file."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from anyio.to_thread import current_default_thread_limiter

from spanjury._client import PROJECT_HEADER
from spanjury_collector.otlp import grpc_receiver
from spanjury_collector.otlp.bodies import RefusedError
from spanjury_collector.otlp.ingest import Ingest
from spanjury_evaluators.online.live_evaluators import LiveEvaluators
from spanjury_server.access import rights
from spanjury_server.access.authentication import Access
from spanjury_server.access.callers import Caller, choose_project
from spanjury_server.access.keys import NO_KEYS, Keys
from spanjury_server.access.rights import Right
from spanjury_server.runtime.config import Config
from spanjury_server.runtime.project import Project
from spanjury_server.runtime.projects import Projects
from spanjury_server.runtime.reloader import Reloader
from spanjury_server.runtime.roles import EVERYTHING, Workload
from spanjury_server.runtime.services import Shared
from spanjury_storage.database import Database
from spanjury_storage.errors import StoreError

_THREADS = 256


class Runtime:
    """One server process. `db` and `evaluators` are those of the project `default`.

    If `config` is not from the user's own file, the settings that the store remembers override it.
    """

    def __init__(
        self,
        config: Config,
        file: Path,
        db: Database,
        evaluators: LiveEvaluators,
        workload: Workload = EVERYTHING,
        keys: Keys = NO_KEYS,
        *,
        is_from_file: bool = True,
    ) -> None:
        self.db = db
        self.role = workload.role
        self.access = Access(db, keys, config.sign_in)
        self.reloader = Reloader(file, self._apply_config)
        self._shared = Shared(workload)
        self.projects = Projects(config, db, evaluators.folder, self._shared)
        self.projects.default.open_for_good(evaluators, is_from_file=is_from_file)

    @property
    def config(self) -> Config:
        """For the settings that are the server's, which every project's config has."""
        return self.projects.default.services.config

    def has_right(self, caller: Caller | None, project: str, right: Right) -> bool:
        return not self.access.is_restricted or rights.has_right(caller, project, right)

    def check_right(self, caller: Caller | None, project: str, right: Right) -> None:
        if not self.has_right(caller, project, right):
            raise rights.build_refusal(caller, project)

    def find_project(self, caller: Caller | None, name: str) -> Project:
        """Return the project, or refuse a caller who is unknown or has no role in it."""
        if self.access.is_restricted and not caller:
            raise rights.build_refusal(caller, name)
        project = self.projects.find(name)
        if caller and not caller.find_role(name):
            raise rights.build_refusal(caller, name)
        return project

    def list_readable(self, caller: Caller | None) -> list[Project]:
        every = self.projects.by_name.values()
        return [project for project in every if self.has_right(caller, project.name, Right.READ)]

    @asynccontextmanager
    async def run(self, grpc_address: str | None) -> AsyncIterator[None]:
        # Each evaluator, and each request that waits for its project's store, may hold a thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        current_default_thread_limiter().total_tokens = _THREADS
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._save_key_uses)
            await stack.enter_async_context(self.projects.run())
            # It ends before the projects, which wait for the requests that it has.
            stack.callback(self._shared.decoding_process.close)
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            stack.callback(tasks.create_task(self.reloader.run()).cancel)
            if self.access.is_restricted:
                stack.callback(tasks.create_task(self.access.stored_keys.run()).cancel)
            if grpc_address:
                await stack.enter_async_context(grpc_receiver.serve_grpc(grpc_address, self._admit))
            yield

    @asynccontextmanager
    async def _admit(self, metadata: Mapping[str, str]) -> AsyncIterator[Ingest]:
        project = self.projects.default
        try:
            try:
                caller = await self.access.find_caller(metadata.get("authorization", ""))
            except StoreError:
                raise RefusedError(503, "The key cannot be checked; try again shortly") from None
            name = choose_project(caller, metadata.get(PROJECT_HEADER.lower(), ""))
            project = self.find_project(caller, name)
            self.check_right(caller, name, Right.SEND_SPANS)
            async with project.use() as services:
                yield services.ingest
        except RefusedError as error:
            project.metrics.refused.labels(error.status).inc()
            raise

    async def _save_key_uses(self) -> None:
        with suppress(StoreError):
            await asyncio.to_thread(self.access.stored_keys.save_uses)

    def _apply_config(self, edited: Config) -> str | None:
        self.projects.apply_config(edited)
        self.access.apply_roles(edited.sign_in)
        if edited.sign_in != self.access.sign_in:
            return "Restart the server to apply the edit to sign_in.oidc."
        return None
