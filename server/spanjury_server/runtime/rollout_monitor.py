"""Checks the running rollouts, and promotes them or rolls them back."""

import asyncio
import logging
import time
from collections.abc import Callable

from spanjury_evaluators.analysis.rollouts import endings
from spanjury_evaluators.analysis.rollouts.checks import Checker
from spanjury_evaluators.online import statuses
from spanjury_evaluators.online.live_evaluators import LiveEvaluators
from spanjury_server.runtime.config import Config
from spanjury_storage.catalog import definitions, rollouts
from spanjury_storage.catalog.rollouts import Rollout
from spanjury_storage.database import Database

_SHORTEST_REST_SECONDS = 5
_LONGEST_ROUND_SECONDS = 60
# Checks take at most this part of the time, as long as they can start once a minute.
_DUTY = 0.1

log = logging.getLogger(__name__)


def create_checker(db: Database, evaluators: LiveEvaluators, config: Config) -> Checker:
    configured = evaluators.describe_scores(config.review.rates)
    status = statuses.merge_statuses(db, evaluators)
    slowed = {name for name, one in evaluators.by_name.items() if status.is_slowed(one.config)}
    return Checker(db, configured, config.environments, status.paused, slowed)


class RolloutMonitor:
    """The loop that decides on rollouts. It asks the store nothing while nothing is written."""

    def __init__(
        self,
        db: Database,
        evaluators: LiveEvaluators,
        config: Callable[[], Config],
        is_working: Callable[[], bool],
    ) -> None:
        self._db = db
        self._evaluators = evaluators
        self._config = config
        self._is_working = is_working
        self._running: tuple[int, list[Rollout]] = (0, [])
        self._checked: object = None
        # The stamp at which the last whole check began.
        self._checked_at = 0

    def has_work(self, until: int) -> bool:
        """Whether a rollout may be running that has not been checked since this stamp."""
        if not self._is_working() or self._checked_at > until:
            return False
        return bool(rollouts.list_rollouts(self._db, state=["running"]))

    async def run(self) -> None:
        took = 0.0
        while True:
            rest = min(took / _DUTY, _LONGEST_ROUND_SECONDS - took)
            await asyncio.sleep(max(rest, _SHORTEST_REST_SECONDS))
            began = time.monotonic()
            try:
                if self._is_working():
                    stamp = self._db.clock()
                    await asyncio.to_thread(self.check_all)
                    self._checked_at = stamp if self._checked else self._checked_at
            except Exception as error:
                log.error("Listing the rollouts failed, and will be tried again: %s", error)
            took = time.monotonic() - began

    def check_all(self) -> None:
        db = self._db
        if (changes := definitions.count_versions(db, [rollouts.KIND])) != self._running[0]:
            self._running = changes, rollouts.list_rollouts(db, state=["running"])
        if not (running := self._running[1]):
            return
        checker = create_checker(db, self._evaluators, self._config())
        if (inputs := (running, checker, db.revisions.get(["traces"]))) == self._checked:
            return
        self._checked = inputs
        for rollout in running:
            try:
                endings.act_on_check(db, rollout, checker.check(rollout))
            except Exception as error:
                self._checked = None
                log.error(
                    "Checking %s failed, and will be tried again: %s", rollout.experiment, error
                )
