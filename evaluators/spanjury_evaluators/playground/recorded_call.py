"""A model call as it was sent, read from whichever attributes its emitter used."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from spanjury import attributes as names
from spanjury_evaluators.review.conversations import to_openai_messages
from spanjury_storage.model.messages import Message, extract_text, list_tool_calls
from spanjury_storage.model.records import Span

Json = dict[str, Any]

# Attributes that hold the rest of a request as one object. The earlier wins.
_REQUEST_OBJECTS = (
    *("input.value", "llm.invocation_parameters", "request_data", "mlflow.spanInputs"),
    *("langfuse.observation.input", "langfuse.observation.model.parameters"),
)
# Prefixes of attributes that each hold one parameter.
_PARAMETER_PREFIXES = ("spanjury.request.", f"{names.REQUEST}.", "ai.settings.", "ai.prompt.")
_PARAMETERS = {
    *("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "max_tokens"),
    *("max_completion_tokens", "stop", "reasoning_effort", "parallel_tool_calls", "tool_choice"),
    *("response_format", "tools"),
}
_SYNONYMS = {
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "reasoning.level": "reasoning_effort",
    "structured_output_schema": "response_format",
}
_TOOL_LISTS = (names.TOOL_DEFINITIONS, "mlflow.chat.tools")
_LISTED_TOOL = re.compile(r"llm\.(?:tools|request\.functions)\.(\d+)\.(?:tool\.)?(\w+)")
_MARKERS = ("[REDACTED:", "<withheld")


@dataclass(frozen=True)
class Answer:
    """What a model answered, and what that took."""

    text: str = ""
    # Each is {"name": ..., "arguments": ...}.
    tool_calls: list[Json] = field(default_factory=list)
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    error: str | None = None

    @classmethod
    def from_reply(cls, reply: Message | None, **figures: Any) -> "Answer":
        if not reply:
            return cls(**figures)
        calls = [{k: part.get(k) for k in ("name", "arguments")} for part in list_tool_calls(reply)]
        return cls(extract_text(reply), calls, reply.get("finish_reason"), **figures)


@dataclass(frozen=True)
class RecordedCall:
    """A call in the form of OpenAI's chat completions, whichever API it went to."""

    model: str
    messages: list[Json]
    # With its tools and its response format.
    parameters: Json
    answer: Answer
    # Sentences on how this may differ from what was sent.
    gaps: list[str]


def read_call(span: Span) -> RecordedCall:
    attributes, gaps = json.loads(span.attributes or "{}"), list[str]()
    recorded = [_drop_files(message, gaps) for message in json.loads(span.input or "[]")]
    messages = [chat for message in recorded for chat in to_openai_messages(message)]
    parameters = _read_parameters(attributes, gaps)
    answer = Answer.from_reply(
        next(iter(json.loads(span.output or "[]")), None),
        input_tokens=span.input_tokens,
        output_tokens=span.output_tokens,
        cost=span.cost,
        seconds=span.duration / 1e9,
        error=(span.error_message or "It failed.") if span.error else None,
    )
    uses_tools = answer.tool_calls or any("tool_calls" in message for message in messages)
    for is_gap, sentence in [
        (not messages, "Its messages were not recorded."),
        (span.truncated, "Some of its text was cut to fit a limit."),
        (any(marker in span.input for marker in _MARKERS), "Some of its text was redacted."),
        (uses_tools and "tools" not in parameters, "Its tools' definitions were not recorded."),
        (not parameters, "It records no temperature or other parameter, so the defaults apply."),
    ]:
        gaps += [sentence] if is_gap else []
    model = span.request_model or span.model
    return RecordedCall(model, messages, parameters, answer, [*dict.fromkeys(gaps)])


def parse_if_json(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _drop_files(message: Message, gaps: list[str]) -> Message:
    """Leave out the files that a span only describes. An image's link can be sent again."""
    kept = []
    for part in message["parts"]:
        is_link = part["type"] == "uri" and part.get("modality") == "image"
        if is_link or part["type"] in ("text", "tool_call", "tool_call_response"):
            kept.append(part)
        else:
            gaps.append(f"Its {part.get('modality') or part['type']} cannot be sent again.")
    return message | {"parts": kept}


def _read_parameters(attributes: Mapping[str, Any], gaps: list[str]) -> Json:
    found: Json = {}
    for key, value in _list_settings(attributes):
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()
        if (name := _SYNONYMS.get(name, name)) in _PARAMETERS and value not in (None, "", []):
            found.setdefault(name, parse_if_json(value))
    if "max_completion_tokens" in found:
        found.pop("max_tokens", None)
    tools = [*_list_tools(attributes)] or found.get("tools")
    functions = [_to_function(parse_if_json(one), gaps) for one in _as_list(tools)]
    found["tools"] = [*filter(None, functions)]
    found["tool_choice"] = found["tools"] and _to_tool_choice(found.get("tool_choice"))
    found["parallel_tool_calls"] = found.get("parallel_tool_calls") if found["tools"] else None
    found["response_format"] = _to_response_format(found.get("response_format"))
    if attributes.get("gen_ai.output.type") == "json" and not found["response_format"]:
        found["response_format"] = {"type": "json_object"}
        gaps.append("It asked for JSON, and any schema for that was not recorded.")
    return {name: value for name, value in found.items() if value not in (None, [])}


def _list_settings(attributes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key in _REQUEST_OBJECTS:
        if isinstance(request := parse_if_json(attributes.get(key)), dict):
            yield from request.items()
            if isinstance(text := request.get("text"), dict):  # OpenAI's Responses API
                yield "response_format", text.get("format")
    for prefix in _PARAMETER_PREFIXES:
        yield from (
            (k.removeprefix(prefix), v) for k, v in attributes.items() if k.startswith(prefix)
        )


def _list_tools(attributes: Mapping[str, Any]) -> Iterator[Any]:
    if listed := next(filter(None, map(attributes.get, _TOOL_LISTS)), None):
        yield from _as_list(parse_if_json(listed))
        return
    flattened: dict[int, Json] = {}
    for key, value in attributes.items():
        if match := _LISTED_TOOL.fullmatch(key):
            flattened.setdefault(int(match[1]), {})[match[2]] = parse_if_json(value)
    yield from (tool.get("json_schema", tool) for _, tool in sorted(flattened.items()))


def _to_function(tool: Any, gaps: list[str]) -> Json | None:
    if not isinstance(tool, dict):
        return None
    own = tool["function"] if isinstance(tool.get("function"), dict) else tool
    if tool.get("type") not in (None, "function") or "name" not in own:
        gaps.append(f"Its tool {own.get('name') or tool.get('type')} runs only at its provider.")
        return None
    schema = own.get("parameters") or own.get("input_schema") or own.get("inputSchema")
    function = {key: own.get(key) for key in ("name", "description", "strict")}
    function["parameters"] = parse_if_json(schema)
    return {"type": "function", "function": {k: v for k, v in function.items() if v is not None}}


def _to_tool_choice(choice: Any) -> Any:
    match choice:
        case {"name": name} | {"toolName": name} | {"function": {"name": name}}:
            return {"type": "function", "function": {"name": name}}
        case {"type": kind}:
            return "required" if kind == "any" else kind
    return choice if isinstance(choice, str) else None


def _to_response_format(asked: Any) -> Json | None:
    match asked:
        case {"type": "json_schema", "schema": _}:
            own = {key: value for key, value in asked.items() if key != "type"}
            return {"type": "json_schema", "json_schema": {"name": "answer"} | own}
        case {"type": "json_schema" | "json_object"}:
            return dict(asked)
        case {"type": "object"}:  # the bare schema
            return {"type": "json_schema", "json_schema": {"name": "answer", "schema": asked}}
    return None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
