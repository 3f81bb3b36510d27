"""The sharing of each worker's evaluator pauses, errors and rates with the other processes."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from spanjury_evaluators.config import EvaluatorConfig
from spanjury_evaluators.online.live_evaluators import LiveEvaluators
from spanjury_evaluators.sample import make_storable
from spanjury_storage.database import Database

_LONGEST = 2_000


class EvaluatorStatus(NamedTuple):
    """Each evaluator's pause, last error and current sampling rate, by the evaluator's name."""

    paused: Mapping[str, str | None]
    last_errors: Mapping[str, str]
    rates: Mapping[str, float]
    error_times: Mapping[str, int] = {}
    # The names of those whose calls are failing for now, and of those with no budget left today.
    retrying: Sequence[str] = ()
    out_of_budget: Sequence[str] = ()

    def is_slowed(self, config: EvaluatorConfig) -> bool:
        """Whether a budget holds the evaluator below its rate."""
        return self.rates.get(config.name, config.rate) < config.rate


def publish_status(db: Database, evaluators: LiveEvaluators) -> None:
    db.leases.update("evaluators", list(_build_local_status(evaluators)))


def merge_statuses(db: Database, evaluators: LiveEvaluators) -> EvaluatorStatus:
    """Merge all workers' statuses. A judge that is paused on any worker counts as paused."""
    others = [EvaluatorStatus(*lease) for lease in db.leases.list_others("evaluators", fresh=False)]
    all_statuses = (
        [*others, _build_local_status(evaluators)]
        if db.leases.holds("worker") or not others
        else others
    )
    paused: dict[str, str | None] = {}
    errors: dict[str, str] = {}
    error_times: dict[str, int] = {}
    rates: dict[str, list[float]] = {}
    for one in all_statuses:
        paused |= {name: why or paused.get(name) for name, why in one.paused.items()}
        for name, error in one.last_errors.items():
            if (time := one.error_times.get(name, 0)) >= error_times.get(name, 0):
                errors[name], error_times[name] = error, time
        for name, rate in one.rates.items():
            rates.setdefault(name, []).append(rate)
    return EvaluatorStatus(
        paused,
        errors,
        {name: fmean(worker_rates) for name, worker_rates in rates.items()},
        error_times,
        [name for one in all_statuses for name in one.retrying],
        [name for one in all_statuses for name in one.out_of_budget],
    )


def _build_local_status(evaluators: LiveEvaluators) -> EvaluatorStatus:
    return EvaluatorStatus(
        {
            name: why and make_storable(why, _LONGEST)
            for name, why in dict(evaluators.paused).items()
        },
        {
            name: make_storable(error, _LONGEST)
            for name, error in dict(evaluators.last_errors).items()
        },
        {
            name: evaluators.compute_probability(evaluator)
            for name, evaluator in evaluators.by_name.items()
        },
        dict(evaluators.error_times),
        sorted(evaluators.retrying),
        [
            name
            for name, evaluator in evaluators.by_name.items()
            if any(budget.is_spent for budget in evaluators.list_budgets(evaluator))
        ],
    )
