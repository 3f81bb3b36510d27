"""The API's filters, as options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from typer import Option

Filters = dict[str, Any]

_FILTERS: dict[str, tuple[type, str]] = {
    "feature": (str, "The product feature."),
    "origin": (str, "real, test, synthetic, unknown or all."),
    "experiment": (str, "In this experiment."),
    "variant": (str, "Given this variant."),
    "user": (str, "The user's id."),
    "session": (str, "The session's id."),
    "service": (str, "The service's name."),
    "version": (str, "The service's version."),
    "model": (str, "With a call to this model."),
    "error": (bool, "With an error, or without."),
    "kept": (bool, "Kept by sampling, or not."),
    "slower_than": (str, "That took longer than this, such as 10s."),
    "q": (str, "Containing this text, in any case."),
    "since": (str, "An age such as 7d, or a time such as 2026-12-25T09:00Z."),
    "until": (str, "An age or a time."),
    "score": (str, "With a score of this name."),
    "score_source": (str, "rule, judge, human or user."),
    "score_status": (str, "passed, failed, scored, skipped, errored or pending."),
    "score_min": (float, "With a score of at least this."),
    "score_max": (float, "With a score of at most this."),
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the API's filters as options, which it receives as `filters`."""

    @functools.wraps(command)
    def filtered(**options: Any) -> None:
        command(filters={name: options.pop(name) for name in _FILTERS}, **options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "filters"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=Option(
                None, *["--q", "-q"] * (name == "q"), help=text, rich_help_panel="Filters"
            ),
            annotation=kind | None,
        )
        for name, (kind, text) in _FILTERS.items()
    ]
    vars(filtered)["__signature__"] = inspect.Signature(own + added)
    filtered.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return filtered
