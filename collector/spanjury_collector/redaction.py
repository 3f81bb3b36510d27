"""Redaction, which replaces sensitive text with markers that say what kind of text it was."""

import copy
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import re2

from spanjury import _sensitive
from spanjury._everyday import is_tool_data
from spanjury_collector import credentials, values
from spanjury_collector.cache import BoundedCache
from spanjury_collector.drafts import DraftSpan
from spanjury_storage.model.records import Span

# These keys and values give a message its shape, so they are never redacted.
_MESSAGE_WORDS = frozenset(
    ["role", "system", "developer", "user", "assistant", "tool", "parts", "type", "text", "content"]
).union(["tool_call", "tool_call_response", "id", "name", "arguments", "response", "finish_reason"])
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_MAX_CACHED_LENGTH = 64
# Strings may hold JSON that holds more strings. Past this depth they are searched as plain text.
_MAX_DEPTH = 128
_KEY = "key"


class _Pattern(NamedTuple):
    """A named RE2 pattern, and a check that each of its matches must also pass."""

    name: str
    compiled: Any
    check: Callable[[str], bool]


class Redactor:
    """Redacts text, ids and JSON values, by preset and custom patterns.

    It is false if it has no patterns. The constructor raises ValueError for an unknown preset, or a
    pattern or name that cannot be used. `secret` keys the hashes in the markers of ids.
    """

    def __init__(
        self,
        presets: Iterable[str] = (),
        patterns: Mapping[str, str] | None = None,
        secret: str = "",
    ) -> None:
        presets = dict.fromkeys(presets)
        self.settings = [*presets], patterns, secret
        self._secret = secret
        self._custom_patterns = patterns
        self._custom = [
            _compile_custom(name, pattern) for name, pattern in (patterns or {}).items()
        ]
        self._patterns = [_compile_preset(name) for name in presets if name != _KEY] + self._custom
        self._finds_keys = _KEY in presets
        # Then text with no hint of a credential need not be parsed.
        self.finds_only_keys = self._finds_keys and not self._patterns
        sources = [pattern.compiled.pattern for pattern in self._patterns]
        self._any = _compile_union(sources + [credentials.HINT] * self._finds_keys)
        self._any_custom = _compile_union([pattern.compiled.pattern for pattern in self._custom])
        self._short_matches = BoundedCache(self._search)
        self._in_conversation = False
        self._strict = self

    def __bool__(self) -> bool:
        return self._finds_keys or bool(self._patterns)

    @cached_property
    def for_conversation(self) -> "Redactor":
        """This redactor for messages and answers, where `token` or `cookie` may be just a word."""
        lenient = copy.copy(self)
        lenient._in_conversation = True
        return lenient

    def for_input(self, span: DraftSpan | Span) -> "Redactor":
        return self.for_conversation if span.kind == "chat" or span.is_question else self

    def for_output(self, span: DraftSpan | Span) -> "Redactor":
        return self if span.kind in ("tool", "retrieval") else self.for_conversation

    def redact_text(self, text: str) -> str:
        """Redact free text. Valid JSON stays valid."""
        return self._redact_string(text, 0) if self else text

    def redact_id(self, text: str) -> str:
        """Redact an id. Each marker holds a keyed hash, so distinct ids stay distinct."""
        return self._replace(text, self._hash_with_secret)

    def list_stored_forms(self, text: str) -> set[str]:
        """Return the forms that an id may have been stored in, under earlier settings too."""
        widest = Redactor(_sensitive.PRESETS, self._custom_patterns)
        hashes = self._hash_with_secret, _hash_plainly
        return {text, *(one._replace(text, hash_) for one in (self, widest) for hash_ in hashes)}

    def redact_span(self, draft: DraftSpan) -> None:
        draft.name = self.redact_text(draft.name)
        draft.error_message = self.redact_text(draft.error_message)
        draft.input = self.for_input(draft).redact_text(draft.input)
        draft.output = self.for_output(draft).redact_text(draft.output)
        draft.model = self.redact_text(draft.model)
        draft.tool = self.redact_text(draft.tool)
        draft.request_model = self.redact_text(draft.request_model)
        draft.prompt = self.for_conversation.redact_value(draft.prompt)
        draft.replies = self.for_conversation.redact_value(draft.replies)
        draft.response_id = self.redact_id(draft.response_id)
        draft.attributes = self.redact_value(draft.attributes)
        for event in draft.events:
            event["name"] = self.redact_text(event["name"])
            event["attributes"] = self.redact_value(event["attributes"])
        for link in draft.links:
            link["attributes"] = self.redact_value(link["attributes"])

    def redact_value(self, value: Any, depth: int = 0) -> Any:
        """Redact every key and string in a JSON value."""
        if type(value) is str:
            return value if value in _MESSAGE_WORDS else self._redact_string(value, depth)
        if type(value) is dict:
            redactor = self._strict if self._in_conversation and is_tool_data(value) else self
            return dict(redactor.redact_pair(key, item, depth + 1) for key, item in value.items())
        if type(value) is list:
            return [self.redact_value(item, depth + 1) for item in value]
        if type(value) is int and (cleaned := self._replace(str(value))) != str(value):
            return cleaned
        return value

    def redact_pair(self, key: str, item: Any, depth: int = 0) -> tuple[str, Any]:
        if key in _MESSAGE_WORDS:
            return key, self.redact_value(item, depth)
        return self.redact_id(key), self._redact_by_key(key, item) or self.redact_value(item, depth)

    def _redact_by_key(self, key: str, item: Any) -> str | None:
        """Return a marker if the key names a credential, or a custom pattern spans the key and
        value, as in `"pin": "1"`.
        """
        return self._match_custom_pair(key, item) or (
            _sensitive.marker(_KEY)
            if self._finds_keys and credentials.is_secret_value(key, item, self._in_conversation)
            else None
        )

    def _match_custom_pair(self, key: str, item: Any) -> str | None:
        if not self._custom or type(item) not in (str, int):
            return None
        quoted_key = values.dumps(key)
        for pair in (f"{quoted_key}{colon}{values.dumps(item)}" for colon in (":", ": ")):
            for name, compiled, _ in self._custom if self._any_custom.search(pair.encode()) else ():
                if any(m.start() < len(quoted_key) < m.end() for m in compiled.finditer(pair)):
                    return _sensitive.marker(name)
        return None

    def _redact_string(self, text: str, depth: int) -> str:
        if self.finds_only_keys and not self._may_match(text):
            return text
        parse = values.unquote if text[:1] == '"' else values.parse_if_json
        parsed = parse(text) if depth < _MAX_DEPTH else text
        if parsed is text:
            return self._replace(text)
        cleaned = self.redact_value(parsed, depth + 1)
        # Parsing drops the first value of a repeated key, so the text itself is searched too.
        is_clean = cleaned == parsed and self._replace(text) == text
        return text if is_clean else values.dumps(cleaned)

    def _replace(self, text: str, hash_: Callable[[str], str] | None = None) -> str:
        if not self or not self._may_match(text):
            return text
        pieces, position = [], 0
        for start, end, name in sorted(
            self._find_matches(text), key=lambda match: (match[0], -match[1])
        ):
            if start >= position:
                digest = hash_(text[start:end]) if hash_ else ""
                pieces += [text[position:start], _sensitive.marker(name, digest)]
            position = max(position, end)
        return "".join([*pieces, text[position:]])

    def _hash_with_secret(self, text: str) -> str:
        # A hash of the plain hash, which was all that the migration to keyed markers had.
        return hashlib.sha256((self._secret + _hash_plainly(text)).encode()).hexdigest()[:20]

    def _may_match(self, text: str) -> bool:
        return self._short_matches[text] if len(text) <= _MAX_CACHED_LENGTH else self._search(text)

    def _search(self, text: str) -> bool:
        return any(self._any.search(reading.encode()) for reading in _list_readings(text))

    def _find_matches(self, text: str) -> Iterator[tuple[int, int, str]]:
        for reading in _list_readings(text):
            for name, compiled, check in self._patterns:
                for match in compiled.finditer(reading):
                    if check(match[0]):
                        yield match.start(), match.end(), name
            if self._finds_keys:
                places = credentials.find_credentials(reading, self._in_conversation)
                yield from ((*place, _KEY) for place in places)


def _hash_plainly(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _list_readings(text: str) -> list[str]:
    """Return the text and, if it has escapes, a copy with spaces in their place.

    In a repr or truncated JSON, the `n` of a `\\n` hides where the next word begins.
    """
    if "\\" not in text:
        return [text]
    return [text, _ESCAPE.sub(lambda escape: " " * len(escape[0]), text)]


def _compile_preset(name: str) -> _Pattern:
    if name not in _sensitive.PRESETS:
        raise ValueError(f"{name!r} is not a preset; choose from {', '.join(_sensitive.PRESETS)}")
    compiled = _compile(f"the preset {name!r}", _sensitive.PRESETS[name])
    return _Pattern(name, compiled, _sensitive.CHECKS.get(name, bool))


def _compile_custom(name: str, pattern: str) -> _Pattern:
    if not re.fullmatch(_sensitive.NAME, name, re.ASCII):
        raise ValueError(f"the name {name!r} may have only ASCII letters, digits, '_' and '-'")
    compiled = _compile(f"the pattern {name!r}", pattern)
    if compiled.search(""):
        raise ValueError(f"the pattern {name!r} matches empty text; it must need a character")
    return _Pattern(name, compiled, bool)


def _compile_union(patterns: list[str]) -> Any:
    """Compile one search that clears most text. It takes bytes, to save converting positions."""
    union = "|".join(f"(?:{pattern})" for pattern in patterns)
    return _compile("the patterns together", union.encode())


def _compile(what: str, pattern: str | bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(
            f"RE2 cannot compile {what} ({error.args[0].decode(errors='replace')}); "
            "it has no lookaround and no backreferences"
        ) from None
