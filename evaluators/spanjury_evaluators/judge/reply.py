"""Reads a judge's reply. Each function raises ValueError, with the reason, rather than guess."""

import json
import math
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

_LANDMARK = re.compile(r'(?P<object>\{\s*")|(?P<thought></think(?:ing)?>)|"score"\s*:')


class Choice(NamedTuple):
    content: object
    refusal: object
    finish_reason: object


def choice_of(completion: Any) -> Choice:
    match completion:
        case {"choices": [{"message": dict(message)} as first, *_]}:
            return Choice(
                message.get("content"), message.get("refusal"), first.get("finish_reason")
            )
    raise ValueError("The judge's endpoint did not answer with a chat completion")


def text_of(choice: Choice) -> str:
    if choice.refusal:
        raise ValueError(f"The judge refused: {choice.refusal}")
    if choice.finish_reason in ("length", "content_filter"):
        raise ValueError(f"The judge's reply was cut off ({choice.finish_reason})")
    if not choice.content or not isinstance(choice.content, str):
        raise ValueError("The judge's reply is empty")
    return choice.content


def last_object(reply: str, keys: Collection[str]) -> dict[str, Any]:
    """Models wrap JSON in fences and prose, and a draft comes before the final verdict."""
    decoder, last, end = json.JSONDecoder(strict=False), None, 0
    is_thinking = reply.lstrip().startswith("<think")
    while mark := _LANDMARK.search(reply, end):
        end = mark.start() + 1
        if mark["object"]:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(reply, mark.start())
                last = found if found.keys() & set(keys) else last
        else:
            # What came before was thinking, or was quoted in a verdict that is not JSON.
            last, is_thinking = None, is_thinking and not mark["thought"]
    if last is None or is_thinking:
        raise ValueError(f"The judge's reply has no JSON object with a score: {reply[:200]!r}")
    return dict(last)


def grade(found: Any, scale: tuple[int, int] | None) -> tuple[float, str]:
    """The score and the critique."""
    if not isinstance(found, dict) or "score" not in found:
        raise ValueError("The judge's reply has no score for this criterion")
    low, high = scale or (0, 1)
    given = found["score"]
    try:
        score = math.nan if scale and isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        score = math.nan
    if not (low <= score <= high if scale else score in (0, 1)):
        raise ValueError(f"The judge's score {given!r:.50} is not on the scale {low} to {high}")
    return score, str(found.get("critique") or "")
