"""`spanjury rollout`: starts, follows, widens and ends a prompt's rollout."""

from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option, Typer

from spanjury import _client
from spanjury_evaluators.errors import UserError
from spanjury_server.cli.consent import confirm_or_stop
from spanjury_server.cli.experiment import Better, print_figures
from spanjury_server.cli.options import DEFAULT_URL, AsJson, Url
from spanjury_server.cli.output import Json, print_answer, say
from spanjury_server.cli.prompts.prompt import Name

app = Typer(help="Try a prompt's version on a share of users, with a guard.", no_args_is_help=True)

_SHARE_HELP = "Of the users, such as 20%. Half of those get the new version."


@app.command()
def start(
    name: Name,
    version: Annotated[int, Argument(help="The version to try.")],
    metric: Annotated[str, Option(help="A score's NAME or NAME.pass_rate; or a measure.")],
    better: Better = None,
    share: Annotated[str, Option(help=_SHARE_HELP)] = "20%",
    margin: Annotated[
        float | None, Option(help="The loss to accept.", show_default="0.03 of a rate, or 3%")
    ] = None,
    label: Annotated[str, Option(help="The label that promotion moves.")] = "production",
    environment: Annotated[str | None, Option(help="Try it only in this one.")] = None,
    ask: Annotated[bool, Option("--ask", help="Have promotion wait for a person.")] = False,
    confirm: Annotated[
        bool, Option("--confirm", help="Start even if the app does not send all its variables.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Say about how long a rollout will take, and start it."""
    plan = {"version": version, "metric": metric, "better": better, "share": share}
    plan |= {"margin": margin, "label": label, "environment": environment}
    plan |= {"needs_approval": ask, "confirm": confirm}
    path = f"prompts/{quote(name, safe='')}/rollout"
    if not as_json:
        say(_client.call("POST", url, f"{path}-estimate", {}, json=plan)["summary"])
    confirm_or_stop(yes)
    print_answer(_client.call("POST", url, path, {}, json=plan), as_json, _print_rollout)


@app.command()
def status(name: Name, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Show the latest rollout: what it waits for, or why it ended."""
    experiment = quote(_fetch_latest(url, name)["experiment"])
    print_answer(_client.get(url, f"rollouts/{experiment}"), as_json, _print_report)


def _print_report(report: Json) -> None:
    _print_rollout(report)
    if has_ended := report["state"] != "running":
        say("These are the figures as they stood when it ended.", "dim")
    print_figures(report["figures"], is_final=has_ended)


@app.command("set")
def set_(
    name: Name,
    share: Annotated[str | None, Option(help=f"{_SHARE_HELP} It can only grow.")] = None,
    ask: Annotated[bool | None, Option(help="Whether promotion waits for a person.")] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Raise the running rollout's share, or say whether promotion waits for a person."""
    if share is None and ask is None:
        raise UserError("Give --share, --ask or --no-ask.")
    _change(url, name, share=share, needs_approval=ask)


@app.command()
def promote(name: Name, url: Url = DEFAULT_URL) -> None:
    """Give the new version to everyone now."""
    _change(url, name, state="promoted")


@app.command()
def roll_back(name: Name, url: Url = DEFAULT_URL) -> None:
    """Take the new version back as harmful."""
    _change(url, name, state="rolled_back")


@app.command()
def stop(name: Name, url: Url = DEFAULT_URL) -> None:
    """End the rollout with no verdict. Everyone gets the old version."""
    _change(url, name, state="stopped")


def _fetch_latest(url: str, name: str) -> Json:
    rollout: Json | None = _client.get(url, f"prompts/{quote(name, safe='')}", limit=1)["rollout"]
    if not rollout:
        raise UserError(f"{name!r} has had no rollout. Begin one with `spanjury rollout start`.")
    return rollout


def _change(url: str, name: str, **change: object) -> None:
    path = f"rollouts/{quote(_fetch_latest(url, name)['experiment'])}"
    _print_rollout(_client.call("PATCH", url, path, {}, json=change))


def _print_rollout(rollout: Json) -> None:
    old = f"v{rollout['control']}" if rollout["control"] else "the app's default"
    state = rollout["state"].replace("_", " ")
    say(
        f"{rollout['experiment']}, {state}: v{rollout['version']} against {old}, "
        f"on {100 * rollout['share']:g}% of users."
    )
    say(rollout["sentence"], "bold")
