from spanjury._client import get
from spanjury_server.cli.estimates import print_estimates
from spanjury_server.cli.filters import Filters, with_filters
from spanjury_server.cli.options import DEFAULT_URL, AsJson, Url
from spanjury_server.cli.output import Json, count, dollars, say, show, table


@with_filters
def summary(filters: Filters, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Totals, and each score's estimate with its interval."""
    show(get(url, "summary", **filters), as_json, print_summary)


def print_summary(summary: Json) -> None:
    if not summary["traces"]:
        return say("No traces match.")
    keys = ["traces", "spans", "kept", "errors", "input_tokens", "output_tokens"]
    headers = [*(key.replace("_", " ").capitalize() for key in keys), "Cost"]
    table(headers, [[*(count(summary[key]) for key in keys), dollars(summary["cost"])]], headers)
    if unpriced := summary["unpriced_calls"]:
        say(f"The cost leaves out calls whose price or usage is unknown: {unpriced:,}.", "dim")
    if summary["scores"]:
        say()
        print_estimates("Score", summary["scores"])
    return None
