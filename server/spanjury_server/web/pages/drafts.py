"""Writing a judge, and following the jobs that try and improve it."""

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from spanjury_evaluators.judge.settings import list_presets
from spanjury_server.actions import jobs, judges
from spanjury_server.actions.jobs import JobsQuery
from spanjury_server.actions.judges import DraftRequest
from spanjury_server.routing import RequestContext
from spanjury_server.web.draft_form import DraftForm
from spanjury_server.web.rendering import create_routes, render

routes = create_routes()


@routes.get("/draft", judges.find_draft)
def show_draft(
    request: Request, context: RequestContext, name: str = "", preset: str = "", rubric: str = ""
) -> Response:
    """A preset or a rubric only fills in the form of a judge that has no draft or version yet."""
    draft, live = judges.find_draft(context, name), judges.find_live_entry(context, name)
    entry = draft.evaluator if draft else live
    if not entry:
        judge = {"preset": preset} if preset in list_presets() else {"rubric": rubric}
        entry = {"name": name[:64] or judge.get("preset", ""), "rate": "5%", "judge": judge}
    recent = jobs.list_jobs(context, JobsQuery(name=name[:200], limit=20))[0] if draft else []
    return render(
        request,
        "evaluators/draft",
        name=name if draft or live else "",
        draft=draft,
        form=DraftForm.from_entry(entry),
        live=context.evaluators.by_name.get(name) if live else None,
        is_in_file=judges.is_in_file(context, name),
        presets=list_presets(),
        connections=judges.list_connections(context),
        job=next((job for job in recent if job.kind in ("try", "improve")), None),
    )


@routes.post("/parts/draft", judges.save_draft)
def save_draft(context: RequestContext, form: DraftForm) -> Response:
    request = DraftRequest(evaluator=form.to_entry(), based_on=form.based_on)
    return JSONResponse({"name": judges.save_draft(context, form.name, request).name})


@routes.get("/parts/yaml", judges.export_yaml)
def show_yaml(
    request: Request, context: RequestContext, name: str, draft: bool = False
) -> Response:
    text = judges.export_yaml(context, name, draft=draft)
    return render(request, "evaluators/yaml", text=text)


@routes.get("/parts/job", jobs.read_job)
def show_job(request: Request, context: RequestContext, job_id: str) -> Response:
    job = jobs.read_job(context, job_id)
    draft = judges.find_draft(context, job.name) if job.comparison else None
    return render(request, "parts/job", job=job, draft=draft)
