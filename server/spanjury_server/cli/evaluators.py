"""`spanjury evaluators`: each evaluator's health."""

from spanjury._client import get
from spanjury_server.cli import output
from spanjury_server.cli.options import DEFAULT_URL, AsJson, Since, Url
from spanjury_server.cli.output import Json, say
from spanjury_server.figures import describe_unpriced

_COUNTS = ("matched", "sampled", "passed", "failed", "scored", "skipped", "errored", "waiting")


def evaluators(since: Since = None, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """What each rule and judge has matched, scored and spent, and what holds it up."""
    output.print_answer(get(url, "evaluators", since=since), as_json, _print_evaluators)


def _print_evaluators(answer: Json) -> None:
    items = answer["items"]
    for problem in [answer["config_problem"], *(shard["problem"] for shard in answer["shards"])]:
        if problem:
            say(f"{problem}\n", "red")
    if not items:
        say("There are no evaluators. `spanjury init` writes a config file with some.")
        return
    shown = [key for key in _COUNTS if key in _COUNTS[:2] or any(item[key] for item in items)]
    headers = [key.capitalize() for key in shown]
    rows = ([item["name"], *(output.describe_count(item[key]) for key in shown)] for item in items)
    output.print_table(["Evaluator", *headers], rows, right=headers)
    for item in items:
        if notes := [note for note in _list_notes(item) if note]:
            say(f"\n{item['name']}", "bold")
            for note in notes:
                say(note)


def _list_notes(item: Json) -> list[str | None]:
    is_throttled = item["current_rate"] < item["rate"]
    when = f", {output.format_local_time(item['last_error_at'])}" if item["last_error_at"] else ""
    return [
        item["paused"] and f"Paused: {item['paused']}",
        "Today's budget is spent." if item["state"] == "out_of_budget" else None,
        "Its calls are failing, and will be tried again." if item["state"] == "retrying" else None,
        None if item["matched"] else "No trace matches its `where`.",
        "It has drawn nothing yet. `spanjury evaluate` scores traces from before it was added."
        if item["matched"] and not item["sampled"]
        else None,
        "Traces wait until their session is idle."
        if item["scope"] == "session" and item["waiting"]
        else None,
        f"To stay within its budget, it now draws {item['current_rate']:.2%}."
        if is_throttled
        else None,
        describe_unpriced("Its model")
        if is_throttled and item["spent_today"] and item["spent_today"]["usd"] is None
        else None,
        item["spent"]
        and f"Today: {output.describe_spending(item['spent_today'])}. "
        f"In all: {output.describe_spending(item['spent'])}.",
        None
        if item["last_error"] in (None, item["paused"])
        else f"Last error{when}: {item['last_error']}",
        item["last_skip"] and f"Last skipped: {item['last_skip']}",
    ]
