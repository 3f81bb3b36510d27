import getpass
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option, prompt

from spanjury._client import ApiError, call, get
from spanjury_evaluators.errors import UserError
from spanjury_evaluators.verdict_words import verdict_of
from spanjury_server.cli.options import DEFAULT_URL, Since, Url
from spanjury_server.cli.output import Json, say

Name = Annotated[str, Argument(help="A judge, or any name to keep these labels under.")]
Reviewer = Annotated[str | None, Option(help="Your name.", show_default="your login")]


def review(
    name: Name,
    reviewer: Reviewer = None,
    feature: Annotated[str | None, Option(help="Only this feature.")] = None,
    origin: Annotated[str | None, Option(help="Only this origin.")] = None,
    experiment: Annotated[str | None, Option(help="Only this experiment's traces.")] = None,
    since: Since = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Label answers one at a time, without seeing the judge's score or the variant."""
    filters = {"feature": feature, "origin": origin, "experiment": experiment, "since": since}
    author, seen = reviewer or getpass.getuser(), list[str]()
    while True:
        wanted = {"reviewer": author, "other_than": seen[-1_000:]}
        answer = call("POST", url, f"review/{quote(name)}/next", filters, json=wanted)
        if not answer["items"]:
            return say(
                f"Nothing more is due for review. {name} has {answer['labelled']:,} labelled."
            )
        if not seen:
            _print_rubric(answer)
        [item] = answer["items"]
        say(f"\n{item['trace_id']}  {answer['labelled']:,} done, {answer['waiting']:,} due", "dim")
        _print_item(item)
        known = {key: item[key] for key in ("trace_id", "span_id", "ticket")}
        if not _ask(url, known | {"name": name, "source": "human", "author": author}):
            return None
        seen.append(item["id"])


def label(
    name: Name,
    trace_id: Annotated[str, Argument(help="The trace.")],
    value: Annotated[str | None, Argument(help="A number on the scale, or pass or fail.")] = None,
    comment: Annotated[str, Option(help="Why.")] = "",
    correction: Annotated[str, Option(help="What the output should have been.")] = "",
    withdraw: Annotated[bool, Option("--withdraw", help="Take your label back.")] = False,
    span: Annotated[str | None, Option(help="One call of the trace.")] = None,
    reviewer: Reviewer = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Give, change or withdraw your label on one trace."""
    if withdraw == (value is not None):
        raise UserError("Give either a value or --withdraw.")
    author = reviewer or getpass.getuser()
    own = {"trace_id": trace_id, "span_id": span, "name": name, "source": "human", "author": author}
    if value is None:
        call("DELETE", url, "scores", own)
    else:
        get(url, f"traces/{quote(trace_id)}")  # the API would keep the label for a trace to come
        is_new = not get(url, "traces", score=name, limit=1)["items"]
        _post(url, own | {"comment": comment, "correction": correction}, value)
        if is_new:
            say(f"This is the first score named {name}.", "yellow")
    say(f"The label is {'withdrawn' if withdraw else 'stored'}.")


def _ask(url: str, score: dict[str, Any]) -> bool:
    """Whether to go on."""
    while True:
        typed: str = prompt("Score and any comment, s to skip, q to quit")
        value, _, comment = typed.strip().partition(" ")
        if value.lower() in ("s", "q"):
            return value.lower() == "s"
        try:
            _post(url, score | {"comment": comment.strip()}, value)
            return True
        except (ApiError, UserError) as error:
            say(str(error), "red")


def _post(url: str, score: dict[str, Any], value: str) -> None:
    if (verdict := verdict_of(value)) is not None:
        _refuse_on_a_scale(url, score["name"], value)
    try:
        number = float(value.replace(",", ".") if verdict is None else verdict)
    except ValueError:
        raise UserError(f"A label is a number, pass or fail, and not {value!r}.") from None
    call("POST", url, "scores", {}, json=[score | {"value": str(number)}])


def _refuse_on_a_scale(url: str, name: str, word: str) -> None:
    """A pass is stored as 1, which is the worst of 1 to 5."""
    points = get(url, f"agreement/{quote(name)}", limit=0)["matrix"]["values"]
    if points != [0, 1]:
        raise UserError(f"{name} is scored from {points[0]:g} to {points[-1]:g}, and not {word}")


def _print_rubric(answer: Json) -> None:
    if not (answer["scale"] or answer["labelled"]):
        say(f"The config has no judge named {answer['name']}. Labels go under that name.", "yellow")
    lines = [
        f"{key}: {text}" for part in ("criteria", "points") for key, text in answer[part].items()
    ]
    say("\n".join(filter(None, [answer["rubric"].strip(), *lines])))
    if not (scale := answer["scale"]) or (scale["low"], scale["high"]) == (0, 1):
        say("Score pass or fail.", "bold")
    else:
        say("Score {low:g} to {high:g}.".format(**scale), "bold")


def _print_item(item: Json) -> None:
    turns = item["dialogue"] or [{"role": "user", "content": item["input"]}]
    sections = [
        *(("context", document) for document in item["context"]),
        *((turn["role"], turn["content"]) for turn in turns),
        *(("tool call", f"{call['name']} {call['arguments']}") for call in item["tool_calls"]),
        ("expected", item["expected"]),
        ("answer", item["output"]),
    ]
    for title, text in sections:
        if text:
            say(title.capitalize(), "bold")
            say(text)
