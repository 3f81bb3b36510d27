"""Calls a server's API."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from json import loads
from typing import IO, Any

import requests

TRACES_PATH = "/v1/traces"
# With a file, a JSON list of whatever its format could not hold.
NOTES = "Spanjury-Notes"

# To connect. An answer may take long, as when a deletion rewrites a large store.
_TIMEOUT = (5, None)
_CHUNK = 2**20


class ApiError(Exception):
    """The server could not be reached, or refused the request."""


def get(url: str, path: str, /, **parameters: Any) -> dict[str, Any]:
    """Parameters that are None are left out."""
    return call("GET", url, path, parameters)


def call(
    method: str,
    url: str,
    path: str,
    parameters: dict[str, Any],
    *,
    json: Any = None,
    body: IO[bytes] | None = None,
) -> dict[str, Any]:
    with _response(method, url, path, params=parameters, json=json, data=body) as response:
        return _answer(url, response)


def download(
    url: str, path: str, parameters: dict[str, Any], stream: IO[bytes], method: str = "GET"
) -> list[str]:
    """Returns the server's notes on the file."""
    with _response(method, url, path, params=parameters, stream=True) as response:
        if NOTES not in response.headers:
            _answer(url, response)
            raise _not_ours(url, response)
        stream.writelines(response.iter_content(_CHUNK))
        return list(loads(response.headers[NOTES]))


@contextmanager
def _response(method: str, url: str, path: str, **options: Any) -> Iterator[requests.Response]:
    address = f"{base_url(url)}/api/v1/{path}"
    try:
        with requests.request(
            method, address, auth=_with_key, timeout=_TIMEOUT, **options
        ) as response:
            yield response
    except requests.exceptions.ChunkedEncodingError as error:
        raise ApiError(f"{shown(url)} broke off its answer; its log may say why.") from error
    except requests.RequestException as error:
        raise ApiError(
            f"No answer from {shown(url)} ({type(error).__name__}). "
            "Start a server with `spanjury serve`, or give its address with --url."
        ) from error


def _with_key(request: requests.PreparedRequest) -> requests.PreparedRequest:
    for variable in ("SPANJURY_API_KEY", "SPANJURY_ADMIN_KEY"):
        if key := os.getenv(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise ApiError(f"{variable} has a character that no key can have.")
            request.headers["Authorization"] = f"Bearer {key}"
            break
    return request


def _answer(url: str, response: requests.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except requests.JSONDecodeError:
        answer = None
    if not isinstance(answer, dict):
        raise _not_ours(url, response)
    if not response.ok:
        raise ApiError(answer.get("detail") or f"{shown(url)} answered {response.status_code}.")
    return answer


def _not_ours(url: str, response: requests.Response) -> ApiError:
    return ApiError(f"{shown(url)} is not a Spanjury server: it answered {response.status_code}.")


def base_url(address: str) -> str:
    """From a server's address as people give it, perhaps with no scheme or with OTLP's path."""
    url = address.strip().rstrip("/").removesuffix(TRACES_PATH)
    return url if "://" in url else f"http://{url}"


def shown(url: str) -> str:
    """Without any password or query."""
    return re.sub(r"[^/?]*@|\?.*", "", url)
