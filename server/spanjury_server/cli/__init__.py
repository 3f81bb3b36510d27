"""The `spanjury` command. Each subcommand imports the server only if it runs one."""

import sys

import typer

from spanjury._client import ApiError
from spanjury_evaluators.errors import UserError
from spanjury_server.cli import (
    agreement,
    backup,
    calibrate,
    check,
    datasets,
    delete,
    demo,
    evaluate,
    evaluators,
    experiment,
    init,
    offline,
    review,
    scores,
    serve,
    summary,
    trace,
    traces,
)

app = typer.Typer(
    help="OpenTelemetry tracing and online evaluation for LLM apps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    init.init,
    check.check,
    serve.serve,
    summary.summary,
    traces.traces,
    trace.trace,
    scores.scores,
    evaluators.evaluators,
    evaluate.evaluate,
    review.review,
    review.label,
    agreement.agreement,
    calibrate.calibrate,
    experiment.experiment,
    experiment.compare_cohorts,
    delete.delete,
    backup.backup,
    backup.restore,
):
    app.command()(command)
datasets.register(app)
offline.register(app)


def main() -> None:
    try:
        app(prog_name="spanjury")
    except (UserError, ApiError) as error:
        sys.exit(str(error))
