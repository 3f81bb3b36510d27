"""A bounded, JSON-shaped copy of any value, taken before the app can change it."""

import dataclasses
import datetime
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from inspect import getattr_static
from pathlib import PurePath
from sys import getsizeof
from types import MappingProxyType, MemberDescriptorType
from typing import Any
from uuid import UUID

MAX_DEPTH = 12
MAX_VALUES = 2_000
MAX_CHARACTERS = 512 * 1024
CUT = "…"

_PLAIN = {str, int, float, bool, dict, list, tuple, type(None)}
_SENTINELS = {"NotGiven", "Omit"}
_PRINTABLE = (datetime.date, datetime.time, datetime.timedelta, Decimal, UUID, PurePath)
_DATA_URL = re.compile(r"data:([\w.+/-]*)[^,]{0,100};base64,")
_INLINE_FILE = re.compile(
    r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,100}){0,4};base64,([A-Za-z0-9+/]*=*)"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{128}")
_MEDIA_KEYS = {"data", "b64_json", "file_data"}


class Snapshot:
    """Copies values until one shared budget is spent. Never consumes an iterator."""

    def __init__(self) -> None:
        self.truncated = False
        self._values = MAX_VALUES
        self._characters = MAX_CHARACTERS
        self._ancestors: list[int] = []

    @property
    def spent(self) -> bool:
        return self._values <= 0 or self._characters <= 0

    def copy(self, value: Any) -> Any:
        self._values -= 1
        try:
            return self._copy(value)
        except Exception:  # a lazy proxy, or a collection that another thread is changing
            return opaque(value)

    def text(self, text: str) -> str:
        if media := data_url(text):
            return "<{}, {} bytes>".format(*media)
        room = max(self._characters, 100)
        if len(text) > room:
            text = without_media(text)
        self._characters -= len(text)
        if len(text) <= room:
            return text
        self.truncated = True
        return shorten(text, room)

    def _copy(self, value: Any) -> Any:
        if type(value) not in _PLAIN and _is_proxy(type(value)):
            return opaque(value)
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(value)
        if isinstance(value, int):
            return value if value.bit_length() <= 1024 else "<int>"
        if value is None:
            return None
        if isinstance(value, bytes | bytearray | memoryview):
            return f"<{len(value)} bytes>"
        if isinstance(value, _PRINTABLE):
            return str(value)
        if id(value) in self._ancestors:
            return "<cycle>"
        if len(self._ancestors) >= MAX_DEPTH:
            self.truncated = True
            return CUT
        self._ancestors.append(id(value))
        try:
            return self._container(value)
        finally:
            self._ancestors.pop()

    def _container(self, value: Any) -> Any:
        # Other mappings tend to be requests, headers, the environment or a remote store.
        if isinstance(value, dict | MappingProxyType):
            return self._fields(value.items())
        if isinstance(value, list | tuple | set | frozenset | deque):
            return self._items(value)
        kind = type(value)
        if dataclasses.is_dataclass(kind):
            shown = (field.name for field in dataclasses.fields(kind) if field.repr)
        elif hasattr(kind, "__pydantic_fields__"):
            shown = (name for name, field in kind.__pydantic_fields__.items() if field.repr)
        else:
            # Not `repr`, which can be slow, query a database or print a key.
            return opaque(value)
        return self._fields(_stored(value, shown))

    def _items(self, items: Iterable[Any]) -> list[Any]:
        copied: list[Any] = []
        for item in items:
            if self.spent:
                self.truncated = True
                return [*copied, CUT]
            if type(item).__name__ not in _SENTINELS:
                copied.append(self.copy(item))
        return copied

    def _fields(self, fields: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        copied = {}
        for key, value in fields:
            if self._values <= 0:
                self.truncated = True
                break
            if type(value).__name__ in _SENTINELS:
                continue
            name = self.text(key) if type(key) is str else str(self.copy(key))
            if name in _MEDIA_KEYS and type(value) is str and _BASE64.match(value):
                value = f"<{decoded_size(value)} bytes>"
            copied[name] = self.copy(value)
        return copied


def _is_proxy(kind: type) -> bool:
    """Even `isinstance` wakes a lazy object, such as Django's `request.user`."""
    return any("__class__" in vars(base) for base in kind.__mro__[:-1])


def _stored(value: object, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """The fields that are in memory. Asking an ORM's row for another would query its database."""
    held = getattr(value, "__dict__", {})
    for name in names:
        if name in held:
            yield name, held[name]
        elif isinstance(getattr_static(type(value), name, None), MemberDescriptorType):
            yield name, getattr(value, name, None)


def opaque(value: object) -> str:
    return f"<{type(value).__name__}>"


def shorten(text: str, length: int) -> str:
    """Cut the middle: instructions tend to open a prompt, and the question to close it."""
    if len(text) > length:
        text = without_media(text)  # once cut, a file's tail could not be told from text
    if len(text) <= length:
        return text
    half = (length - 1) // 2
    return text[:half] + CUT + text[len(text) - half :]


def data_url(text: str) -> tuple[str, int] | None:
    """The media type and size of an inline file."""
    header = _DATA_URL.match(text)
    return (header[1], decoded_size(text, header.end())) if header else None


def without_media(text: str) -> str:
    """Replace the files inside a text, such as an image in Markdown or in JSON."""
    return _INLINE_FILE.sub(lambda file: f"<{file[1]}, {decoded_size(file[2])} bytes>", text)


def decoded_size(base64: str, start: int = 0) -> int:
    return (len(base64) - start) * 3 // 4 - base64[-2:].count("=")


def weigh(value: Any) -> int:
    """Roughly the memory that a JSON-shaped value holds."""
    if isinstance(value, str | int | float):
        return getsizeof(value)
    if isinstance(value, list | tuple):
        return getsizeof(value) + sum(map(weigh, value))
    if isinstance(value, Mapping):
        return 256 + sum(map(len, value)) + sum(map(weigh, value.values()))
    return getsizeof(value)
