"""The templates' filters for figures, times and text. What is unknown is a dash, never 0."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote

from spanjury_evaluators.authoring.yaml_text import format_yaml
from spanjury_server import figures
from spanjury_server.web.differences import compare_words
from spanjury_server.web.folding import drop_frames, name_base64
from spanjury_server.web.markdown import render_markdown
from spanjury_storage.model.records import Score
from spanjury_storage.model.times import to_datetime

_LONGEST_VALUE = 15_000
_SHORT_LINE = 72
_LONGEST_INDENTED = 50_000


def dash_if_unknown(format_figure: Callable[..., str]) -> Callable[..., str]:
    return lambda figure, *args: "–" if figure is None else format_figure(figure, *args)


def parse_time(time: int | str) -> datetime:
    """Read the store's nanoseconds, or the API's text."""
    return datetime.fromisoformat(time) if isinstance(time, str) else to_datetime(time)


def format_iso(time: int | str) -> str:
    return parse_time(time).isoformat().replace("+00:00", "Z")


def format_json(value: Any) -> str:
    """Write a value as JSON, indented if it is long. Text that holds no JSON stays as it is."""
    if isinstance(value, str) and not value.startswith(("{", "[")):
        return value
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        line = json.dumps(parsed, ensure_ascii=False)
        is_worth_indenting = _SHORT_LINE < len(line) < _LONGEST_INDENTED
        return json.dumps(parsed, indent=2, ensure_ascii=False) if is_worth_indenting else line
    except (ValueError, RecursionError):
        return str(value)


def clip_value(value: object) -> object:
    """Shorten what a template prints as it is, such as a tag. Long texts go through `text`."""
    if type(value) is str and len(value) > _LONGEST_VALUE:
        return f"{value[:_LONGEST_VALUE]}…"
    return value


def sort_failures_first(scores: Iterable[Score]) -> list[Score]:
    """Put failures first and passed rules last. Parts and withdrawn scores are left out."""
    wholes = (score for score in scores if not score.part and score.status != "withdrawn")
    return sorted(
        wholes, key=lambda s: (s.status not in ("failed", "errored"), s.source == "rule", s.name)
    )


def list_parts(scores: Iterable[Score], whole: Score) -> list[Score]:
    return [one for one in scores if one.part and one.identity[:-1] == whole.identity[:-1]]


def keep_latest_versions(scores: Iterable[Score]) -> list[Score]:
    """Where several versions of an evaluator scored the same thing, keep the last score."""
    return list({score._replace(version="").identity: score for score in scores}.values())


TEMPLATE_FILTERS: dict[str, Callable[..., object]] = {
    "count": dash_if_unknown(figures.format_count),
    "quantity": figures.format_quantity,
    "compact": dash_if_unknown(figures.format_compact),
    "dollars": dash_if_unknown(figures.format_dollars),
    "duration": dash_if_unknown(figures.format_duration),
    "percent": dash_if_unknown(figures.format_percent),
    "number": dash_if_unknown(figures.format_number),
    "estimate": dash_if_unknown(figures.format_estimate),
    "score": dash_if_unknown(figures.format_score),
    "estimate_name": figures.name_estimate,
    "unpriced": figures.describe_unpriced,
    "period": figures.format_period,
    "at_least": figures.mark_lower_bound,
    "undecided": figures.describe_undecided,
    "signed": figures.format_signed,
    "datetime": parse_time,
    "iso": format_iso,
    "pretty": format_json,
    "markdown": render_markdown,
    "yaml": format_yaml,
    "compare_words": compare_words,
    "name_base64": name_base64,
    "drop_frames": drop_frames,
    "failures_first": sort_failures_first,
    "parts_of": list_parts,
    "latest": keep_latest_versions,
    "path_segment": partial(quote, safe=""),
}
