"""The table of estimates that the summary and the experiment share."""

from collections.abc import Iterator, Mapping

from spanjury_server.cli.output import Json, print_table, say

_COUNTS = {"Users": "units", "Errors": "errors", "Skipped": "skipped", "Pending": "pending"}


def print_estimates(title: str, estimates: Mapping[str, Json], *, is_final: bool = False) -> None:
    """Final estimates, which no label can change any more, do not ask for labels."""
    print_table(
        [title, "Estimate", "95% interval", "n", *_COUNTS],
        (row for name, one in estimates.items() for row in _build_rows(name, one, is_final)),
        right=["n", *_COUNTS],
    )
    shown = [estimate for estimate in estimates.values() if estimate["n"]]
    reasons = {
        "from fewer than 100 users": any(estimate["units"] < 100 for estimate in shown),
        "a judge's, not corrected by people's labels": any(e["labels_needed"] for e in shown),
        **{estimate["outdated"]: True for estimate in shown if estimate["outdated"]},
    }
    if any(reasons.values()):
        say(f"* Provisional: {'; or '.join(why for why in reasons if reasons[why])}.", "dim")


def _build_rows(name: str, estimate: Json, is_final: bool) -> Iterator[list[str]]:
    counts = [f"{estimate[key]:,}" if estimate[key] else "" for key in _COUNTS.values()]
    measures = [one for one in (estimate, estimate["pass_rate"]) if one]
    for one in measures:
        yield [name, *_format_estimate(one, one), f"{one['n']:,}", *counts]
        name, counts = "", [""] * len(counts)
    for category, share in (estimate["categories"] or {}).items():
        figure, interval = _format_estimate(share, share)
        yield [f"  {category}", figure.replace(" pass", ""), interval, f"{share['n']:,}", *counts]
    for one in measures:
        if corrected := one["corrected"]:
            yield [
                "  corrected",
                *_format_estimate(one, corrected),
                f"{corrected['labels']:,}",
                *counts,
            ]
    if estimate["n"] and not is_final and (needed := estimate["labels_needed"]):
        yield ["  corrected", f"needs {needed} more labels", "", "", *counts]


def _format_estimate(estimate: Json, figures: Json) -> tuple[str, str]:
    if figures["mean"] is None:
        return "", ""
    form, label = (".1%", "pass") if estimate["is_rate"] else (".2f", "mean")
    if estimate["is_rate"] and estimate["source"] == "user":
        label = "yes"
    low, high, mark = figures["low"], figures["high"], "*" if estimate["provisional"] else ""
    interval = "" if low is None else f"{low:{form}} to {high:{form}}"
    return f"{figures['mean']:{form}} {label}{mark}", interval
