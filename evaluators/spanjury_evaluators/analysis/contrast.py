"""What sets failing traces apart: the tags, models, tools and releases where more of them fail."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanjury_evaluators.analysis import score_versions
from spanjury_evaluators.analysis.metrics import Better, ChoiceError
from spanjury_evaluators.configured_scores import ConfiguredScores
from spanjury_evaluators.statistics.contrast import LEAST_UNITS, find_worse
from spanjury_evaluators.statistics.means import Sums, compute_rate_interval
from spanjury_storage.database import Database
from spanjury_storage.model.filters import Filter
from spanjury_storage.queries import contrast, listing
from spanjury_storage.queries.contrast import Failure
from spanjury_storage.queries.reports import ScoreKey

ERROR = "error"


class UnknownDirectionError(ChoiceError):
    """An error for yes-or-no feedback of which nobody has said whether yes is good."""


@dataclass(frozen=True)
class Finding:
    """A tag's value whose traces fail more: their rate with its 95% interval, and the others'."""

    by: str
    value: str
    traces: int
    rate: float
    low: float
    high: float
    rate_elsewhere: float
    traces_elsewhere: int


@dataclass(frozen=True)
class Contrast:
    """The findings, strongest first, and how many values were tested to get them."""

    items: Sequence[Finding]
    tested: int
    sentence: str
    # How many undetailed traces the filters left out.
    undecided: int


def define_failure(
    db: Database, filter_: Filter, outcome: str, better: Better | None, configured: ConfiguredScores
) -> Failure | None:
    """Say what failing means for an outcome. None stands for an error. Raises ChoiceError."""
    if outcome == ERROR:
        return None
    rows = score_versions.find_current_version(db, filter_, outcome, configured)
    key = ScoreKey(outcome, rows[0].source, rows[0].version)
    if not rows[0].scored:
        return Failure(key)
    if not score_versions.is_rate(rows, configured):
        raise ChoiceError(f"{outcome} has no pass mark, so none of its scores is a failure.")
    if not (better := better or ("higher" if key.source != "user" else None)):
        raise UnknownDirectionError(
            f"Only you know whether a yes to {outcome} is good. Give better=higher if it is, "
            "and better=lower if it is not."
        )
    return Failure(key, 0 if better == "higher" else 1)


def find_contrast(db: Database, filter_: Filter, failure: Failure | None, limit: int) -> Contrast:
    splits = contrast.read_splits(db, filter_, failure, LEAST_UNITS)
    sums = {split: (Sums(*split.here[1:]), Sums(*split.elsewhere[1:])) for split in splits}
    worse, tested = find_worse(sums)
    names = contrast.name_splits(db, worse[:limit])
    items = [
        Finding(
            *names[split.key],
            split.here.n,
            sums[split][0].mean,
            *compute_rate_interval(sums[split][0]),
            max(sums[split][1].mean, 0),
            split.elsewhere.n,
        )
        for split in worse[:limit]
        if split.key in names
    ]
    sentence = _describe_findings(len(worse), tested)
    return Contrast(items, tested, sentence, listing.count_undecided(db, filter_))


def _describe_findings(found: int, tested: int) -> str:
    if not tested:
        return (
            f"Nothing could be compared. A tag's value needs {LEAST_UNITS} users with it, and "
            f"{LEAST_UNITS} without."
        )
    if not found:
        return (
            f"Nothing sets the failing traces apart with confidence (values tested: {tested:,}). "
            "The cause may have no tag, or may take more scored traffic to show."
        )
    return (
        f"Failures are confidently more common with {found:,} of the {tested:,} values that were "
        "tested. Each is an association, and may not be the cause."
    )
