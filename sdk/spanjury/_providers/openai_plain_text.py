"""The adapters for OpenAI's `/embeddings` and `/completions` endpoints, which take plain text."""

from typing import Any

from spanjury import attributes
from spanjury._providers import adapter, openai_chat, openai_chunks
from spanjury._providers.adapter import Json


def _describe_prompt(texts: Any) -> Json:
    """Return the prompt as one user message. Input given as token ids has no text to record."""
    parts = [
        part
        for text in adapter.to_list(texts)
        if isinstance(text, str)
        for part in adapter.build_text_parts(text)
    ]
    return {attributes.INPUT_MESSAGES: [adapter.build_message("user", parts)] if parts else None}


def _build_output_messages(reply: Json) -> list[Json]:
    return [
        adapter.build_message(
            "assistant", adapter.build_text_parts(choice.get("text")), choice.get("finish_reason")
        )
        for choice in openai_chunks.list_choices(reply)
    ]


def _merge_event(reply: Json, chunk: Json) -> None:
    for choice, update in openai_chunks.merge_choices(reply, chunk):
        adapter.append_text(choice, "text", update.get("text"))


EMBEDDINGS = adapter.Adapter(
    "openai",
    "embeddings",
    describe_request=lambda request: _describe_prompt(request.get("input")),
    describe_usage=openai_chat.describe_usage,
    build_output_messages=lambda reply: [],
    merge_event=_merge_event,
)
COMPLETIONS = adapter.Adapter(
    "openai",
    "text_completion",
    describe_request=lambda request: _describe_prompt(request.get("prompt")),
    describe_usage=openai_chat.describe_usage,
    build_output_messages=_build_output_messages,
    merge_event=_merge_event,
)
