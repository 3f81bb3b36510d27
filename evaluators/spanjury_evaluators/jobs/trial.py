"""The job that tries a draft on the labelled answers, and the report that compares two versions.

Only the answers in the two tuning parts are shown. The third part gives the figures, and no cases,
so that neither a person nor a model can fit a rubric to it.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spanjury_evaluators.analysis.prevalence import Share
from spanjury_evaluators.authoring import judges
from spanjury_evaluators.config import EvaluatorConfig
from spanjury_evaluators.jobs.cases import Case, Verdict, read_cases, score_cases
from spanjury_evaluators.jobs.record import Job
from spanjury_evaluators.jobs.run import JobContext, JobRun
from spanjury_evaluators.statistics.means import Sums, compute_rate_interval
from spanjury_evaluators.statistics.tuning import Gain, TuningPart, measure_gain
from spanjury_storage.catalog.job_results import JobResult
from spanjury_storage.database import Database
from spanjury_storage.model.records import Trace
from spanjury_storage.traces import arrivals, trace_rows

# Each answer's verdict by one version, by its trace and span ids.
_Verdicts = Mapping[tuple[str, str], Verdict]


@dataclass(frozen=True)
class Opinion:
    """One version's score of an answer, which is None if it errored or skipped."""

    score: str | None
    critique: str


@dataclass(frozen=True)
class TriedAnswer:
    """A labelled answer, with what each of the two versions made of it."""

    trace_id: str
    span_id: str | None
    input: str
    output: str
    label: str
    before: Opinion | None
    after: Opinion


@dataclass(frozen=True)
class Comparison:
    """A new version beside an earlier one, if there is one."""

    before: str | None
    after: str
    sentence: str
    # These two are from the held-out labels alone.
    disagreement: Share | None
    gain: Gain | None
    # These are from the other labels. The new version skipped or erred on the `unscored`.
    fixed: Sequence[TriedAnswer]
    broken: Sequence[TriedAnswer]
    wrong: Sequence[TriedAnswer]
    unscored: Sequence[TriedAnswer]


def find_live_version(context: JobContext, draft: EvaluatorConfig) -> EvaluatorConfig | None:
    """Return the live judge that the draft would replace, unless the two score alike."""
    live = context.evaluators.by_name.get(draft.name)
    if live and live.config.judge and live.config.score_type.is_numeric:
        return live.config if live.version != draft.compute_version() else None
    return None


async def load_draft(run: JobRun) -> tuple[EvaluatorConfig, list[Case]]:
    """Return the draft as it was when the job started, and the labelled answers of that time."""
    settings = run.job.settings
    draft = judges.parse_entry(settings["draft"], run.context.get_connections())
    cases = await asyncio.to_thread(read_cases, run.db, draft, settings["labels"], run.job.started)
    return draft, cases


async def try_draft(run: JobRun) -> dict[str, object]:
    draft, cases = await load_draft(run)
    await score_cases(run, draft, cases)
    if live := find_live_version(run.context, draft):
        await score_cases(run, live, cases)
    return {"before": live and live.compute_version(), "after": draft.compute_version()}


def compare_versions(db: Database, job: Job, results: Mapping[str, JobResult]) -> Comparison:
    before, after = (_select(results, job.outcome[side]) for side in ("before", "after"))
    held_out = {
        key: verdict
        for key, verdict in after.items()
        if verdict["part"] == TuningPart.REPORT and not verdict["is_doubtful"]
    }
    scored = {key: verdict for key, verdict in held_out.items() if verdict["is_wrong"] is not None}
    gain = measure_gain(
        (verdict["unit"], before[key]["is_wrong"], verdict["is_wrong"])
        for key, verdict in scored.items()
        if key in before and before[key]["is_wrong"] is not None
    )
    share = _measure_disagreement([*scored.values()])
    shown = {key: one for key, one in after.items() if one["part"] != TuningPart.REPORT}
    rows = trace_rows.read_rows(db, arrivals.locate_traces(db, {key[0] for key in shown}))
    lists: dict[str, list[TriedAnswer]] = {"fixed": [], "broken": [], "wrong": [], "unscored": []}
    for key, verdict in shown.items():
        was_wrong = before[key]["is_wrong"] if key in before else None
        if key[0] in rows and (name := _classify(was_wrong, verdict["is_wrong"])):
            lists[name].append(_describe_answer(rows[key[0]], before.get(key), verdict))
    is_compared, others = bool(_list_differences(before)), _list_differences(shown)
    sentence = _describe_gain(gain, share, has_before=is_compared)
    if missing := len(held_out) - len(scored):
        sentence += f" It gave no score to {missing} of the {len(held_out)} held-out answers."
    if others and not is_compared:
        sentence += f" On the other labels, it disagrees with {sum(others)} of {len(others)}."
    if before and not is_compared:
        sentence += " The earlier version gave no score at all, so the two cannot be compared."
    if after and not _list_differences(after):
        sentence = "It gave no score to any answer. Those that are listed say why."
    return Comparison(job.outcome["before"], job.outcome["after"], sentence, share, gain, **lists)


def _select(results: Mapping[str, JobResult], version: str | None) -> _Verdicts:
    return {
        (one.trace_id, one.content["span_id"]): one.content
        for one in results.values()
        if one.trace_id and one.content["version"] == version
    }


def _list_differences(verdicts: _Verdicts) -> list[bool]:
    """For each answer that got a score, return whether the score differs from the label."""
    return [one["is_wrong"] for one in verdicts.values() if one["is_wrong"] is not None]


def _classify(was_wrong: bool | None, is_wrong: bool | None) -> str | None:
    if is_wrong is None:
        return "unscored"
    if is_wrong:
        return "broken" if was_wrong is False else "wrong"
    return "fixed" if was_wrong else None


def _describe_answer(trace: Trace, before: Verdict | None, after: Verdict) -> TriedAnswer:
    return TriedAnswer(
        trace.trace_id,
        after["span_id"] or None,
        trace.input,
        trace.output,
        after["label"],
        Opinion(before["score"], before["critique"]) if before else None,
        Opinion(after["score"], after["critique"]),
    )


def _measure_disagreement(verdicts: Sequence[Verdict]) -> Share | None:
    sums = Sums.from_weighted((one["unit"], 1, one["is_wrong"]) for one in verdicts)
    return Share(sums.mean, *compute_rate_interval(sums), len(verdicts)) if verdicts else None


def _describe_gain(gain: Gain | None, share: Share | None, *, has_before: bool) -> str:
    if share and not has_before:
        interval = f"{share.low:.0%} to {share.high:.0%}"
        return f"It disagrees with {share.mean:.0%} of {share.n} held-out labels ({interval})."
    if not gain:
        return "Too few held-out labels were scored to measure it. Label more answers."
    verdict = (
        "It is better" if gain.low > 0 else "It is worse" if gain.high < 0 else "No gain is shown"
    )
    points = (f"{100 * figure:+z.0f}" for figure in (gain.mean, gain.low, gain.high))
    return (
        f"{verdict}: on {gain.n} held-out labels, disagreement went from {gain.before:.0%} to "
        f"{gain.after:.0%}, a gain of {{}} points ({{}} to {{}})."
    ).format(*points)
