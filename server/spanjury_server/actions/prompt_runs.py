"""Estimate and start a run of a prompt's versions over a dataset."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from spanjury_evaluators.connections import get_connection
from spanjury_evaluators.datasets.records import name_case
from spanjury_evaluators.datasets.row import Row
from spanjury_evaluators.errors import UserError
from spanjury_evaluators.jobs import prompt_run
from spanjury_evaluators.jobs.plans import Plan
from spanjury_evaluators.jobs.prompt_run import Contender
from spanjury_evaluators.llm.usage import Usage
from spanjury_evaluators.online.health import Spent
from spanjury_evaluators.online.live_evaluator import LiveEvaluator
from spanjury_evaluators.playground import replay, rows, scoring
from spanjury_evaluators.prompt_content import Name
from spanjury_evaluators.settings import Section, as_list
from spanjury_server.access.rights import Right
from spanjury_server.actions import dataset_traces, jobs, prompts
from spanjury_server.actions.action import Context, action
from spanjury_server.actions.dataset_traces import TracesQuery
from spanjury_server.actions.evaluators import get_evaluator
from spanjury_server.actions.jobs import JobEstimate, JobView
from spanjury_server.actions.parameters import ShortText
from spanjury_server.actions.prompts import PromptVersion, VersionNumber
from spanjury_server.figures import format_quantity
from spanjury_storage.catalog.spend import Spend
from spanjury_storage.model.times import to_datetime

MAX_CANDIDATES = 8
FAILING_TRACES = 200

_ANSWER_TOKENS = 300
_SAMPLES_FOR_A_COST = 30


class RunRequest(Section):
    """Each of the versions runs on each of the models, or on its own model if none is given."""

    prompt: Name
    versions: list[VersionNumber] = Field(min_length=1, max_length=MAX_CANDIDATES)
    dataset: ShortText | None = Field(None, description="Unless given, last week's failing traces.")
    connection: ShortText = Field("", description="It may be left out if there is only one.")
    models: Annotated[list[ShortText], BeforeValidator(as_list)] = Field([], max_length=8)
    evaluators: list[ShortText] = Field(min_length=1, max_length=20)
    input_as: ShortText = Field("input", description="The variable that a row's input fills.")
    repeats: int = Field(1, ge=1, le=20)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if len(self.versions) * max(len(self.models), 1) > MAX_CANDIDATES:
            raise ValueError(f"A run takes up to {MAX_CANDIDATES} pairs of a version and a model")
        return self


@action(Right.BACKFILL)
def list_evaluators(context: Context) -> list[str]:
    """The names of those that can score a run."""
    return [name for name, one in context.evaluators.by_name.items() if _can_score(one)]


@action(Right.BACKFILL)
def estimate_run(context: Context, request: RunRequest) -> JobEstimate:
    plan = _make_plan(context, request)
    return JobEstimate(plan.summary, plan.total, Spent.from_spend(plan.spend))


@action(Right.BACKFILL, audit="{request.prompt}, job {result.id}")
def start_run(context: Context, request: RunRequest) -> JobView:
    plan = _make_plan(context, request)
    if not request.dataset:
        dataset = plan.settings["dataset"]
        dataset_traces.add_traces(context, dataset, _select_failures(request.prompt))
        plan = _make_plan(context, request.model_copy(update={"dataset": dataset}))
    return jobs.add_job(context, "run", request.prompt, plan)


def _make_plan(context: Context, request: RunRequest) -> Plan:
    """Check all that can be checked before any money is spent."""
    if not request.connection and len(context.config.connections) == 1:
        request = request.model_copy(update={"connection": min(context.config.connections)})
    dataset, found = _read_rows(context, request)
    found = {at: rows.choose_columns(row, request.prompt) for at, row in found.items()}
    evaluators = [get_evaluator(context, name) for name in dict.fromkeys(request.evaluators)]
    if unfit := [one.config.name for one in evaluators if not _can_score(one)]:
        raise UserError(f"{unfit[0]} gives no number for one call, so it cannot score a run.")
    contenders, spend = [], Spend()
    for number in sorted(set(request.versions)):
        version = prompts.read_version(context, request.prompt, number)
        _check_variables(version, [*found.values()], request.input_as)
        for model in dict.fromkeys(request.models or [version.model or ""]):
            contenders.append(Contender(number, model, secrets.token_hex(16)))
            each = _estimate_spend(context, request, version, model, evaluators, [*found.values()])
            spend = spend.plus(each, request.repeats)
    jobs.check_affordable(context, request.connection, spend)
    settings = {"connection": request.connection, "dataset": dataset, "last": max(found)}
    settings |= {"contenders": [*map(list, contenders)], "repeats": request.repeats}
    settings["input_as"] = request.input_as
    settings |= {"evaluators": {one.config.name: one.version for one in evaluators}}
    total = len(found) * len(contenders) * request.repeats
    summary = (
        f"It runs {format_quantity(len(contenders), 'candidate')} on the "
        f"{format_quantity(len(found), 'row')} of {dataset}, and scores {total:,} answers."
    )
    if not request.dataset:
        summary += " The rows are the past week's real requests that failed any score or label."
    return Plan(settings, total, spend, summary)


def _read_rows(context: Context, request: RunRequest) -> tuple[str, Mapping[int, Row]]:
    if request.dataset:
        if found := prompt_run.read_rows(context.db, request.dataset):
            return request.dataset, found
        raise UserError(f"No dataset named {request.dataset!r} has any rows.")
    if not (failing := dataset_traces.preview_rows(context, _select_failures(request.prompt))):
        raise UserError(f"No trace that used {request.prompt} failed a score in the past week.")
    today = to_datetime(context.db.clock.wall()).date()
    dataset = f"{request.prompt[:70]}-failures-{today}"
    # A day's runs share the dataset, so that they can be compared.
    every_row = [*failing, *prompt_run.read_rows(context.db, dataset).values()]
    # As in the dataset, a trace has one row, and traces with the same text share it.
    by_trace = {row.trace_id or row.id: row for row in every_row}
    return dataset, dict(enumerate({row.id: row for row in by_trace.values()}.values(), 1))


def _select_failures(prompt: str) -> TracesQuery:
    filters = {"prompt": prompt, "origin": "real", "score_status": "failed", "since": "7d"}
    return TracesQuery.model_validate(filters | {"limit": FAILING_TRACES})


def _can_score(evaluator: LiveEvaluator) -> bool:
    return scoring.scores_one_call(evaluator) and evaluator.config.score_type.is_numeric


def _check_variables(version: PromptVersion, found: Sequence[Row], input_as: str) -> None:
    given = [rows.read_variables(row, version.template, input_as) for row in found]
    for name in version.variables:
        if lacking := [row for row, own in zip(found, given, strict=True) if name not in own]:
            raise UserError(
                f"Version {version.version} needs the variable {name!r}, and {len(lacking):,} of "
                f"the {len(found):,} rows have no such column, such as {name_case(lacking[0])}. "
                "Add the column, or have the rows' input fill that variable."
            )
    for row in found:
        try:
            rows.build_messages(row, version.template, input_as)
        except UserError as error:
            raise UserError(f"The row {name_case(row)} cannot be sent. {error}") from None


def _estimate_spend(
    context: Context,
    request: RunRequest,
    version: PromptVersion,
    model: str,
    evaluators: Sequence[LiveEvaluator],
    found: Sequence[Row],
) -> Spend:
    if not model:
        raise UserError(f"Version {version.version} names no model. Choose one.")
    try:
        connection = get_connection(context.config.connections, request.connection, model)
    except ValueError as error:
        raise UserError(f"It cannot call the model: {error}.") from None
    some, calls = found[:: len(found) // _SAMPLES_FOR_A_COST + 1], list[Usage]()
    for row in some:
        most = replay.bound_usage(
            prompt_run.build_request(asdict(version), model, row, request.input_as), connection
        )
        written = min(most.output_tokens, len(row.output or "") // 4 or _ANSWER_TOKENS)
        calls.append(replace(most, input_tokens=most.input_tokens // 2, output_tokens=written))
        sample = replace(row.to_sample(), output=row.output or "word " * written)
        for one in evaluators:
            if judge := one.config.judge:
                calls += (replace(u, model=judge.model) for u in one.scorer.estimate_usage(sample))
    spend = context.jobs.get_budget(request.connection).sum_spend(calls)
    scale = len(found) / len(some)
    return Spend(
        round(spend.calls * scale), round(spend.tokens * scale), *(x * scale for x in spend[2:])
    )
