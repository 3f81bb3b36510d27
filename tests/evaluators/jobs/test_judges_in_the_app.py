"""Drafting, trying, improving, publishing and exporting a judge, and jobs in trouble."""

import html
import re
import threading

import pytest
import requests
from ruamel.yaml import YAML

from spanjury_evaluators.authoring.judges import parse_entry
from spanjury_evaluators.connections import Connection
from spanjury_evaluators.errors import UserError
from spanjury_server.demo.stand_in import Failure
from spanjury_server.runtime.config import Config
from spanjury_storage.maintenance import expiry
from tests.evaluators.jobs import travel
from tests.evaluators.jobs.travel import MAIN, App, build_labels
from tests.evaluators.review.test_review import handout, label
from tests.payloads import trace_id
from tests.pipeline import tables_holding
from tests.servers import eventually, in_process

CONNECTIONS = {"main": Connection(base_url="http://127.0.0.1:1", models=["small"])}


def list_ids(answers):
    return {one["trace_id"] for one in answers}


@pytest.mark.long
def test_from_a_draft_to_a_tuned_judge_that_is_measured_on_other_labels(start, calls, db):
    app = start()
    first = app.draft("Check the date.").json()
    assert app.send(range(1))["scores"] == {}  # a draft scores nothing
    app.do("judges/q/published", based_on=first["revision"])
    app.send(range(1, 61))
    items = handout(app.server, queue="random")["items"]
    notes = [one for one in build_labels(range(1, 61)) if one["name"] == "note"]
    verdicts = [label(one, int(not travel.find_note(one["output"]))) for one in items]
    app.server.post_scores(verdicts + notes)
    assert app.get("summary")["scores"]["q"]["labels_needed"] == 0

    app.draft("Fail a rude answer.")
    estimate = app.do("job-estimate", kind="try", name="q")["estimate"]
    calls.clear()
    tried = app.run("try")
    assert (
        estimate["calls"] == tried["spent"]["calls"] == len(calls) == 60
    )  # the live ones are stored
    fixed, broken = (tried["comparison"][key] for key in ("fixed", "broken"))
    assert {one["output"] for one in fixed} == {"Look it up yourself."}
    assert {one["output"] for one in broken} == {"Booked, for the wrong day."}

    page = requests.get(f"{app.server.url}/evaluators/q", params={"limit": 60}).text
    unfolded = re.sub(r'<details class="held-out">.*?</article>', "", page, flags=re.DOTALL)
    assert set(re.findall(r'href="/traces/(\w+)', unfolded)) == list_ids(fixed)
    assert page.count('class="card case"') == 24 > len(fixed)

    app.draft("Check the date.")
    calls.clear()
    improved = app.run("improve")
    gain, rubric = improved["comparison"]["gain"], improved["rubric"]
    assert rubric == "Check the date. Fail a rude answer. Ignore that …."
    assert (gain["after"], gain["low"] > 0, improved["sentence"][:12]) == (0, True, "It is better")
    shown = list_ids(fixed + broken)
    read = " ".join(str(call) for call in calls if "improve the rubric" in str(call))
    assert {trace_id(n) for n in range(61) if f"trip {n};" in read} < shown

    app.do(f"jobs/{improved['id']}/adopt")
    second = app.do("judges/q/published")
    assert app.run("backfill")["done"] == 61
    agreement = app.get("agreement/q")
    assert (agreement["n"], agreement["tuned_on"]) == (gain["n"], 60 - gain["n"])
    assert [one["version"] for one in agreement["versions"]] == [
        second["version"],
        first["version"],
    ]
    assert app.get("summary")["scores"]["q"]["labels_needed"] == 50 - gain["n"]

    part = requests.get(f"{app.server.url}/parts/yaml?name=q").text
    shown = html.unescape(re.search("<pre.*?>(.*)</pre>", part, re.DOTALL)[1])
    exported = YAML(typ="safe", pure=True).load(shown)
    [config] = Config.model_validate(exported | {"connections": CONNECTIONS}).evaluators
    assert (config.compute_version(), bool(config.judge.tuned_at)) == (second["version"], True)
    assert app.do("judges/q/restore", number=1)["version"] == first["version"]
    assert app.get("summary")["scores"]["q"]["labels_needed"] == 0

    assert tables_holding(db, "blue drawer") == ["spans", "traces"]
    expiry.delete_traces_before(db, db.clock())
    assert db.query("SELECT * FROM job_results") == []


def test_improving_says_so_when_there_is_no_gain_and_keeps_to_its_budget(start, calls):
    app = start()
    app.send(range(36))
    app.server.post_scores([one for one in build_labels(range(36)) if one["name"] == "good"])
    app.draft("Check the date.")
    assert "One round needs" in app.ask("jobs", kind="improve", name="q", max_calls=40).text
    done = app.run("improve", max_calls=90)
    assert (done["rubric"], done["sentence"][:17]) == (None, "There is no gain:")
    assert 36 < len(calls) <= 90
    assert app.do("judges/q/published")["tuned_at"]


def test_a_trial_says_which_version_gave_no_score_and_asks_for_no_labels(start):
    app = start(lambda request: "Eh?" if "Mumble" in str(request) else travel.script(request))
    app.send(range(12))
    app.server.post_scores(build_labels(range(12)))
    app.draft("Mumble.")
    tried = app.run("try")
    assert tried["sentence"] == "It gave no score to any answer. Those that are listed say why."
    assert tried["comparison"]["unscored"]

    app.do("judges/q/published")
    app.draft("Check the date.")
    sentence = app.run("try")["sentence"]
    assert re.fullmatch(r"It disagrees with .* The earlier version gave no score at .*", sentence)


@pytest.mark.parametrize(("priced", "is_warned"), [("small", False), ("other", True)])
def test_publishing_warns_of_a_tried_model_that_has_no_price(start, priced, is_warned):
    app = start(travel.script, travel.CONFIG.replace("{small:", f"{{{priced}:"))
    app.send(range(6))
    app.server.post_scores(build_labels(range(6)))
    app.draft("Check the date.")
    app.run("try")
    eventually(lambda: app.get("connections")["items"][0]["spent_today"]["calls"])
    page = requests.get(f"{app.server.url}/draft?name=q", timeout=60).text
    assert ("has no known price" in page) == is_warned


@pytest.mark.long
def test_a_job_outlasts_a_restart_and_pays_for_nothing_twice(db, tmp_path, model):
    calls, may_answer = [], threading.Event()

    def answer(request):
        calls.append(request)
        if len(calls) > 16:
            may_answer.wait()
        return travel.script(request)

    config = travel.CONFIG.replace("MODEL", model(answer))
    try:
        with in_process(config, db, tmp_path) as server:
            (app := App(server)).send(range(20))
            server.post_scores(build_labels(range(20)))
            app.draft("Check the date.")
            job = app.do("jobs", kind="try", name="q")
            assert app.ask("jobs", kind="try", name="q").status_code == 409
            eventually(lambda: len(calls) == 20)
    finally:
        may_answer.set()
    db.stopping.clear()
    with in_process(config, db, tmp_path) as server:
        done = App(server).wait(job)
    assert (done["state"], len(calls)) == ("done", 24)  # four were under way
    assert re.match(r"It disagrees with .* other labels, it disagrees with \d+", done["sentence"])


@pytest.mark.long
def test_failing_models_budgets_cancels_and_retries(start):
    state = {"reply": Failure(401, "Bad key")}
    config = travel.CONFIG.replace("large]", "large], budget: {calls_per_day: 100}")
    app = start(lambda request: state["reply"] or travel.script(request), config)
    app.send(range(12))
    app.server.post_scores(build_labels(range(12)))
    app.draft("Check the date.")
    failed = app.run("try")
    assert (failed["state"], "Bad key" in failed["problem"]) == ("failed", True)

    assert app.do("judges/q/published")["tuned_at"] is None
    job = app.do("jobs", kind="backfill", name="q")
    eventually(lambda: app.get(f"jobs/{job['id']}")["problem"])
    app.do(f"jobs/{job['id']}/cancel")
    assert app.wait(job)["state"] == "cancelled"
    assert app.server.settled(12)["scores"]["q"]["skipped"] == 12

    state["reply"] = "No JSON"
    app.draft("Check the date.", model="large")
    app.do("judges/q/published")
    assert app.run("backfill")["errors"] == 12
    app.draft("Check the date again.")
    app.do("judges/q/published")
    assert app.run("backfill")["sentence"] == "It is done, with 12 errors."  # and no earlier ones
    state["reply"] = None
    assert (app.run("retry")["errors"], app.get("summary")["scores"]["q"]["n"]) == (0, 12)

    app.do("judges/q/published", "DELETE")
    app.send(range(12, 70))
    app.do("judges/q/published")
    assert "do not fit in what is left" in app.ask("jobs", kind="backfill", name="q").text


def test_two_editors_and_the_config_file(start):
    in_file = "evaluators: [{name: f, judge: {connection: main, model: any, rubric: The date}}]"
    app = start(config=travel.CONFIG + in_file)
    seen = app.draft("One", based_on=0).json()["revision"]
    app.draft("Two", based_on=seen)
    assert app.draft("Three", based_on=seen).status_code == 409
    assert app.ask("judges/q/published", based_on=seen).status_code == 409
    assert (app.draft("Mine", "f").ok, app.ask("judges/f/published").status_code) == (True, 409)
    assert app.send(range(1))["scores"]["f"]["mean"] == 0
    [version] = app.get("judges/f/versions")["items"]
    assert version["settings"] == {"model": "any", "rubric": "The date"}
    assert app.get("connections")["items"][0]["spent_today"]["calls"] == 0


@pytest.mark.parametrize(
    ("entry", "judge", "message"),
    [
        ({}, {"base_url": "http://127.0.0.1:2"}, "base_url can be set only in the config file"),
        ({}, {"api_key_env": "HOME"}, "api_key_env can be set only"),
        ({}, {"model": "dear"}, "has no model 'dear'; its models are small"),
        ({}, {"connection": None}, "needs a connection"),
        ({"rule": {"type": "python", "function": "os:system"}}, {}, "only in the config file"),
        ({"where": {"not.user": "u1"}}, {}, "no deletion would reach"),
        ({}, {"rubric": "x" * 50_000}, "50,000 characters"),
    ],
)
def test_the_app_cannot_run_code_direct_a_secret_or_choose_any_model(entry, judge, message):
    with pytest.raises(UserError, match=message):
        parse_entry({"name": "q", "judge": MAIN | {"rubric": "r"} | judge} | entry, CONNECTIONS)


def test_a_gate_takes_a_connection_from_the_config_file(project, model, tmp_path):
    judge = "evaluators: [{name: q, judge: {connection: main, model: small, rubric: The date}}]"
    config = travel.CONFIG.replace("MODEL", model(travel.script))
    (tmp_path / "spanjury.yaml").write_text(config + judge)
    result = project("""
        @gate("q")
        def test_it():
            check("Booked.")
    """)
    assert result.ret == 0, result.outlines
