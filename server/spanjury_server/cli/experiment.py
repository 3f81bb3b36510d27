"""`spanjury experiment` and `spanjury compare-cohorts`."""

from collections.abc import Callable
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option

from spanjury._client import call, get
from spanjury_evaluators.errors import UserError
from spanjury_server.cli import output
from spanjury_server.cli.estimates import print_estimates
from spanjury_server.cli.filters import Filters, with_filters
from spanjury_server.cli.options import DEFAULT_URL, AsJson, Url
from spanjury_server.cli.output import Json, print_answer, say
from spanjury_server.figures import format_duration, format_estimate, format_percent

Metric = Annotated[
    str | None,
    Option(help="A score's NAME or NAME.pass_rate; or error_rate, latency or cost."),
]
Better = Annotated[
    str | None, Option(help="higher or lower.", show_default="higher, but feedback needs it")
]

_GUARDRAILS: dict[str, Callable[[float], str]] = {
    "error_rate": lambda rate: f"{rate:.1%}",
    "latency": lambda seconds: format_duration(1_000 * seconds, fixed_point=True),
    "cost": output.describe_cost,
}


@with_filters
def experiment(
    filters: Filters,
    name: Annotated[str, Argument(help="As given to spanjury.variant().")],
    metric: Metric = None,
    better: Better = None,
    control: Annotated[str | None, Option(help="The variant to compare with.")] = None,
    conclude: Annotated[
        str | None, Option(metavar="VARIANT", help="End it with this one, and keep the verdict.")
    ] = None,
    comment: Annotated[str, Option(help="Why it is concluded so.")] = "",
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Say which variant is better, on real traffic. Safe to check as often as you like."""
    plan = {"metric": metric, "better": better, "control": control}
    path = f"experiments/{quote(name)}"
    if conclude is None:
        answer = get(url, path, **plan, **filters)
    elif any(value is not None for value in filters.values()):
        raise UserError("--conclude keeps the verdict on all real traffic, and takes no filter.")
    else:
        body = plan | {"variant": conclude, "comment": comment}
        answer = call("POST", url, f"{path}/conclusion", {}, json=body)
    print_answer(answer, as_json, print_experiment)


@with_filters
def compare_cohorts(
    filters: Filters,
    a: Annotated[str, Argument(help="The cohort to compare with, as filters: version=1.4")],
    b: Annotated[str, Argument(help='The other, such as "version=1.5 model=gpt-4o".')],
    metric: Metric = None,
    better: Better = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Compare any two cohorts of real traffic, such as two releases or two models."""
    answer = get(url, "comparison", a=a, b=b, metric=metric, better=better, **filters)
    print_answer(answer, as_json, print_experiment)


def print_experiment(experiment: Json) -> None:
    say(experiment["sentence"], "bold")
    for note in experiment["notes"]:
        say(note, "yellow")
    for phase in experiment["phases"][:-1]:
        say(
            f"Earlier, until {output.format_local_time(phase['until'])}: {phase['sentence']}", "dim"
        )
    if ended := experiment["concluded"]:
        whose, comment = f" by {ended['by']}" * bool(ended["by"]), ended["comment"] or ""
        when = output.format_local_time(ended["time"])
        say(f"Concluded with {ended['variant']}{whose}, {when}. {comment}".strip(), "bold")
    if step := experiment["next_step"]:
        say(f"Next: {step['text']}", "bold")
    print_figures(experiment)


def print_figures(experiment: Json, *, is_final: bool = False) -> None:
    title, control = "Cohort" if experiment["observational"] else "Variant", experiment["control"]
    names = {v: f"{v} (control)" if v == control else v for v in experiment["variants"]}
    if any(estimate["source"] for estimate in experiment["variants"].values()):
        say()
        estimates = {names[v]: one for v, one in experiment["variants"].items()}
        print_estimates(title, estimates, is_final=is_final)
    if experiment["requests"]:
        say()
        _print_requests(title, {names[v]: one for v, one in experiment["requests"].items()})
    if experiment["assigned"]:
        say()
        guardrails = experiment["guardrails"]
        output.print_table(
            [title, "Users", "Error rate", "Mean latency", "Mean cost"],
            (
                [
                    names[v],
                    f"{units:,}",
                    *(_format_guardrail(m, guardrails[m]["variants"].get(v)) for m in guardrails),
                ]
                for v, units in experiment["assigned"].items()
            ),
            right=["Users"],
        )


def _print_requests(title: str, requests: dict[str, Json]) -> None:
    rows = []
    for name, one in requests.items():
        mean, low, high = (
            format_estimate(one[key], one["is_rate"]) for key in ("mean", "low", "high")
        )
        rows.append([name, format_percent(one["unanswered"]), mean, f"{low} to {high}"])
    output.print_table([title, "No answer", "Of all requests", "95% interval"], rows)


def _format_guardrail(measure: str, estimate: Json | None) -> str:
    if not estimate or estimate["mean"] is None:
        return ""
    form = _GUARDRAILS[measure]
    if estimate["low"] is None:
        return form(estimate["mean"])
    return f"{form(estimate['mean'])} ({form(estimate['low'])} to {form(estimate['high'])})"
