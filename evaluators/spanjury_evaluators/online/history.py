"""An experiment as it stood at earlier times."""

from dataclasses import replace

from spanjury_evaluators.online import estimates, metrics, trends, verdicts
from spanjury_evaluators.online.estimates import Evaluators
from spanjury_evaluators.online.experiments import Experiment
from spanjury_evaluators.online.metrics import PASS_RATE, Metric
from spanjury_evaluators.online.verdicts import Decision
from spanjury_evaluators.statistics.correction import LabelSums, correct
from spanjury_evaluators.statistics.means import Sums
from spanjury_evaluators.statistics.scales import PASS_OR_FAIL
from spanjury_storage import series, traffic
from spanjury_storage.database import Database
from spanjury_storage.filters import Filter
from spanjury_storage.reports import ScoreKey
from spanjury_storage.running_sums import RunningSums

_LOOKS = 14


def replay(
    db: Database, filter_: Filter, result: Experiment, evaluators: Evaluators
) -> tuple[range, dict[int, Decision]]:
    """For each period, the decision on the traces up to its end, with today's scores and labels."""
    if not result.raw_differences or not (extent := series.extent(db, filter_)):
        return range(0), {}
    running = RunningSums(db, filter_, [*result.variants], trends.periods(*extent, _LOOKS))
    if result.metric in traffic.MEASURES:
        sums = running.of_traffic(result.metric)
        looks = {start: metrics.of_measure(result.metric, sums[start]) for start in sums}
    else:
        looks = _of_score(running, result, evaluators)
    return running.periods, {
        start: verdicts.decide(metric, result.compared, result.control or "", result.better)
        for start, metric in looks.items()
    }


def _of_score(
    running: RunningSums, result: Experiment, evaluators: Evaluators
) -> dict[int, Metric]:
    name, today = result.metric or "", result.variants[result.control or ""]
    key = ScoreKey(name.removesuffix(PASS_RATE), today.source or "rule", today.version or "")
    of_passes = name.endswith(PASS_RATE) and not today.is_rate
    scale = estimates.scale_of(key, evaluators)
    bounds = PASS_OR_FAIL if of_passes or today.is_rate else scale
    labelled = {}
    if result.basis == "corrected":
        labelled = running.of_labels(key, of_passes, (scale or PASS_OR_FAIL).pass_at or 0)
    looks = {}
    for start, measured in running.of_score(key, of_passes).items():
        sums = {variant: Sums(*one[1:]) for variant, one in measured.items()}
        corrections = {
            variant: replace(found, mean=bounds.clip(found.mean)) if bounds else found
            for variant, labels in labelled.get(start, {}).items()
            if variant in sums and (found := correct(sums[variant], LabelSums(*labels)))
        }
        looks[start] = Metric(name, {}, sums, corrections, is_judged=key.source == "judge")
    return looks
