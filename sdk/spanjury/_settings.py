"""The arguments of `init`, completed from the environment."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExporter

from spanjury._client import TRACES_PATH, base_url
from spanjury._log import warn_once

DEFAULT_URL = "http://127.0.0.1:4318"


@dataclass(frozen=True)
class Settings:
    endpoint: str | None = None
    api_key: str | None = None
    exporter: SpanExporter | None = None
    service: str | None = None
    version: str | None = None
    capture_content: bool | None = None
    mask: Callable[[str], str] | None = None


@dataclass(frozen=True)
class Server:
    traces_url: str
    scores_url: str | None
    api_key: str | None
    # Otherwise OTEL_EXPORTER_OTLP_HEADERS belongs to another backend, and may hold its key.
    takes_otel_headers: bool

    @classmethod
    def of(cls, settings: Settings) -> "Server":
        own = settings.endpoint or os.getenv("SPANJURY_URL")
        exact = None if own else os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        standard = None if own else otlp_variable("ENDPOINT")
        if standard and otlp_variable("PROTOCOL") == "grpc" and not settings.exporter:
            warn_once(
                "Spanjury sends OTLP/HTTP, but OTEL_EXPORTER_OTLP_PROTOCOL says that the endpoint "
                "takes gRPC. Set SPANJURY_URL to the server's HTTP address."
            )
        base = base_url(own or standard or DEFAULT_URL)
        return cls(
            traces_url=exact or base + TRACES_PATH,
            # An exporter takes only spans, and a test's feedback must not go looking for a server.
            scores_url=base + "/api/v1/scores" if own or not settings.exporter else None,
            api_key=(settings.api_key or os.getenv("SPANJURY_API_KEY", "")).strip() or None,
            takes_otel_headers=not own,
        )


@dataclass(frozen=True)
class Config:
    settings: Settings
    server: Server
    captures: bool
    resource: Resource  # detected at the start, since that needs threads and exit allows none

    @classmethod
    def of(cls, settings: Settings) -> "Config":
        captures = settings.capture_content
        if captures is None:
            captures = _switch("SPANJURY_CAPTURE_CONTENT", default=True)
        return cls(settings, Server.of(settings), captures, Resource.create())


def disabled() -> bool:
    return _switch("SPANJURY_DISABLED") or _switch("OTEL_SDK_DISABLED")


def otlp_variable(name: str) -> str:
    for_traces = os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}")
    return for_traces or os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")


def _switch(name: str, default: bool = False) -> bool:
    value = os.getenv(name, "").strip().lower()
    return value in ("1", "true", "yes", "on") if value else default
