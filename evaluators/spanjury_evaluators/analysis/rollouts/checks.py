"""The check of a running rollout: what its traffic shows so far, and that in a sentence."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from spanjury_evaluators.analysis import experiments, phases
from spanjury_evaluators.analysis.experiments import ExperimentSettings, Variants
from spanjury_evaluators.analysis.metrics import PASS_RATE
from spanjury_evaluators.analysis.production import EnvironmentSettings, Production
from spanjury_evaluators.analysis.results import Experiment
from spanjury_evaluators.analysis.rollouts import sentences
from spanjury_evaluators.analysis.rollouts.ruling import Ruling, rule_on_rollout
from spanjury_evaluators.configured_scores import ConfiguredScores
from spanjury_storage.catalog.rollouts import Rollout
from spanjury_storage.database import Database
from spanjury_storage.model.filters import Filter
from spanjury_storage.model.times import DAY
from spanjury_storage.queries import environments, reports


class Check(NamedTuple):
    """A rollout's figures at one moment, with the ruling on them and its reasons."""

    result: Experiment
    ruling: Ruling
    sentence: str


@dataclass(frozen=True)
class Checker:
    """Reads rollouts' traffic, with the server's settings as they are now."""

    db: Database
    configured: ConfiguredScores
    environments: EnvironmentSettings
    # For each judge, why it has paused, or None.
    paused: Mapping[str, str | None]
    # The judges whose budgets hold them below their rates.
    slowed: Set[str]

    def check(self, rollout: Rollout) -> Check:
        # The bound spares a scan of older traffic, and allows for clocks that are behind.
        filter_ = Filter(experiment=rollout.experiment, since=max(rollout.started - DAY, 0))
        filter_, production = self.narrow_to_counted(filter_, rollout.environment)
        variants = Variants.read(self.db, filter_)
        result, decision = experiments.analyse_phase(
            variants, to_settings(rollout), self.configured
        )
        pause = self.paused.get(evaluator := rollout.metric.removesuffix(PASS_RATE))
        ruling = rule_on_rollout(
            decision, result.guardrails, result.assigned, rollout.new, rollout.margin, bool(pause)
        )
        if result.assigned:
            seconds = phases.join_traffic(filter_, variants.assigned).seconds
            sentence = sentences.describe_ruling(rollout, ruling, result, decision, seconds, pause)
            sentence += sentences.describe_sampling(ruling, decision, evaluator in self.slowed)
        else:
            sentence = self._explain_no_units(rollout, production)
        return Check(result.note_production(production), ruling, sentence)

    def narrow_to_counted(
        self, filter_: Filter, environment: str | None
    ) -> tuple[Filter, Production]:
        """Keep the real traffic of the rollout's environment, or else of production."""
        filter_ = replace(filter_, origin="real")
        if environment:
            names = environments.find_stored(self.db, [environment]) or [environment]
            return replace(filter_, tags=(("environment", tuple(names)),)), Production()
        production = Production.read(self.db, [filter_], self.environments)
        production = replace(production, falls_back=False)
        return production.narrow(filter_), production

    def _explain_no_units(self, rollout: Rollout, production: Production) -> str:
        if production.outside:
            return sentences.describe_no_production(production)
        using = Filter(prompt=rollout.prompt, since=rollout.started)
        counted, _ = self.narrow_to_counted(using, rollout.environment)
        return sentences.describe_no_units(rollout, reports.read_totals(self.db, counted).traces)


def to_settings(rollout: Rollout) -> ExperimentSettings:
    return ExperimentSettings(control=rollout.old, metric=rollout.metric, better=rollout.better)
