from rich.text import Text

from spanjury._client import get
from spanjury_server.cli import output
from spanjury_server.cli.filters import Filters, with_filters
from spanjury_server.cli.options import DEFAULT_URL, AsJson, Cursor, Limit, Url
from spanjury_server.cli.output import Json, inert, one_line

_ID_AND_GAP = 35


@with_filters
def traces(
    filters: Filters,
    limit: Limit = 20,
    cursor: Cursor = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List traces, newest first."""
    output.show(get(url, "traces", limit=limit, cursor=cursor, **filters), as_json, _print_traces)


def _print_traces(page: Json) -> None:
    if not page["items"]:
        output.say("No traces match.")
        return
    width = max(output.console().width - _ID_AND_GAP, 20)
    output.table(["Trace", "Question, answer and scores"], (_row(t, width) for t in page["items"]))
    output.more(page)


def _row(trace: Json, width: int) -> list[Text]:
    """Three lines, so that it reads in a terminal of 80 columns."""
    tags = [trace["feature"] or trace["name"], trace["origin"], *trace["variants"].values()]
    about = [
        inert(trace["trace_id"], "cyan"),
        inert(
            f"{output.local_time(trace['start'])}  {output.duration(trace['duration_ms'])}", "dim"
        ),
        one_line(", ".join(tags), 32),
    ]
    if trace["expired"]:
        text = [inert("Not kept; its text has expired.", "dim"), inert("")]
    else:
        text = [one_line(trace["input"], width), one_line(f"→ {trace['output'] or ''}", width)]
    marks = [inert("error", "red")] * trace["error"] + [_mark(score) for score in trace["scores"]]
    return [Text("\n").join(about) + "\n", Text("\n").join([*text, Text(", ").join(marks)])]


def _mark(score: Json) -> Text:
    is_verdict = score["status"] != "scored" and score["value"] in (None, 0, 1)
    shown = score["status"] if is_verdict else output.value(score)
    whose = " (human)" * (score["source"] == "human")  # a label has its judge's name
    return output.status(score, f"{score['name']}{whose} {shown}")
