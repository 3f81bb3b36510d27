from typing import Annotated

from typer import Option

from spanjury._client import call
from spanjury_evaluators.errors import UserError
from spanjury_server.cli.options import DEFAULT_URL, AsJson, Url
from spanjury_server.cli.output import Json, counted, say, show
from spanjury_server.cli.trace import trace_path


def delete(
    user: Annotated[
        str | None, Option(help="Every trace of this user, and their feedback.")
    ] = None,
    trace: Annotated[str | None, Option(help="This trace.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Delete a user's traces, or one trace, from every table. It cannot be undone."""
    if bool(user) == bool(trace):
        raise UserError("Give either --user or --trace.")
    path = trace_path(trace) if trace else "traces"
    show(call("DELETE", url, path, {"user": user}), as_json, _print_deleted)


def _print_deleted(answer: Json) -> None:
    count = answer["deleted"]
    say(f"Deleted {counted(count, 'trace')}." if count else "No such traces are stored.")
