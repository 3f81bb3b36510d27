"""When the server promotes a version, takes it back, or says why it can do neither."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from benchmarks.rollout_simulation import simulate
from spanjury_evaluators.analysis.rollouts import endings
from spanjury_evaluators.llm.usage import Usage
from spanjury_server.runtime.rollout_monitor import create_checker
from spanjury_storage.catalog import prompts, rollouts
from tests.evaluators.analysis.rollouts.traffic import (
    CONFIG,
    EXPERIMENT,
    add_prompt,
    arm,
    change,
    decide,
    score,
    send,
    start,
)
from tests.evaluators.analysis.test_alerts import webhook  # noqa: F401
from tests.projects import spanjury

STAGING = {"deployment.environment.name": "Staging"}


@pytest.fixture
def roll_out(serve, monkeypatch):
    """The server checks only when the test tells it to."""
    monkeypatch.setattr("spanjury_server.runtime.rollout_monitor._SHORTEST_REST_SECONDS", 3_600)

    def begin(config=CONFIG, **plan):
        server = serve(config)
        add_prompt(server)
        assert (response := start(server, **plan)).ok, response.text
        return server

    return begin


@pytest.mark.parametrize(
    ("lift", "promoted", "rolled_back", "units"),
    [(0.03, 1, 0, 750), (-0.03, 0.017, 0.972, 2_800), (-0.1, 0, 1, 400), (-0.3, 0, 1, 100)],
)
def test_simulated_rollouts_end_as_the_method_says(lift, promoted, rolled_back, units):
    *shares, median = simulate(lift, runs=80)
    assert shares == pytest.approx([promoted, rolled_back], abs=0.04)
    assert median == pytest.approx(units, rel=0.3)


def test_a_worse_version_is_rolled_back_and_told_at_once(roll_out, webhook):  # noqa: F811
    server = roll_out(f"{CONFIG}\nalerts: {{webhook: '{webhook.url}', every: 1h}}")
    send(server, arm("v1", 150, 15) + arm("v2", 150, 75))
    sentence = (
        "Rolled back. v2 is worse than v1. "
        "The change in clean is -40.0 points (95% interval -57.5 to -22.5)."
    )
    assert decide(server) == ("rolled_back", 1, sentence)
    assert server.get("prompt-snapshot")["prompts"]["summary"]["rollout"] is None
    assert webhook.nth(1)["text"] == f"Rollout of summary v2: {sentence}"

    send(server, arm("v2", 150, feature="late"))
    kept = server.get(f"experiments/{EXPERIMENT}")
    assert (kept["variants"]["v2"]["mean"], kept["concluded"]["variant"]) == (0.5, "v1")
    assert decide(server)[2] == sentence


def test_a_promotion_moves_the_label_once_however_many_decide(roll_out, db):
    server = roll_out()
    send(server, arm("v1", 200, 60) + arm("v2", 200, 20))
    services, running = server.services, rollouts.read_rollout(db, EXPERIMENT)
    check = create_checker(db, services.evaluators, services.config).check(running)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: endings.act_on_check(db, running, check), range(4)))
    assert decide(server)[:2] == ("promoted", 2)
    assert [move.version for move in prompts.list_moves(db, "summary", 9)] == [2, 1]
    assert server.get(f"rollouts/{EXPERIMENT}")["margin"] == 0.03


def test_a_decision_does_not_undo_what_a_person_did_meanwhile(roll_out, db):
    server = roll_out()
    send(server, arm("v1", 200, 60) + arm("v2", 200, 20))
    services, running = server.services, rollouts.read_rollout(db, EXPERIMENT)
    check = create_checker(db, services.evaluators, services.config).check(running)
    assert change(server, state="rolled_back").ok
    endings.act_on_check(db, running, check)
    assert decide(server) == ("rolled_back", 1, "Rolled back by hand.")


@pytest.mark.parametrize(
    ("new", "state", "words"),
    [
        ({"users": 200, "errors": 40}, "rolled_back", "v2 has more errors than v1"),
        ({"users": 60}, "stopped", "v1 has 200 and v2 has 60"),
        ({"users": 200, "leaks": 60}, "running", "not yet shown to be within 3 points of v1"),
    ],
)
def test_a_better_metric_is_not_enough(roll_out, new, state, words):
    server = roll_out()
    send(server, arm("v1", 200, 60) + arm("v2", **new))
    found = decide(server)
    assert (found[:2], words in found[2]) == ((state, 1), True), found


@pytest.mark.parametrize(("seconds", "state"), [(0.0108, "promoted"), (0.02, "running")])
def test_latency_that_is_over_a_tenth_worse_leaves_it_to_a_person(roll_out, seconds, state):
    server = roll_out()
    send(server, arm("v1", 200, 60) + arm("v2", 200, seconds=seconds))
    assert decide(server)[0] == state
    if state == "running":
        rollout = server.get(f"rollouts/{EXPERIMENT}")
        assert (rollout["is_waiting"], rollout["needs_approval"]) == (True, True)
        assert "v2 is better than v1. The change in clean is 30.0 points" in rollout["sentence"]
        assert "But its latency is 100% higher, and only a person can" in rollout["sentence"]
        assert change(server, state="promoted").json()["sentence"] == "Promoted by hand."
        assert decide(server)[:2] == ("promoted", 2)


def test_promotion_waits_for_a_person_who_asks_for_that(roll_out, webhook):  # noqa: F811
    server = roll_out(f"{CONFIG}\nalerts: {{webhook: '{webhook.url}'}}", needs_approval=True)
    send(server, arm("v1", 200, 60) + arm("v2", 200))
    assert decide(server)[2].startswith("Promotion waits for a person. v2 is better than v1.")
    assert webhook.nth(1)["alert"] == {"kind": "rollout", "name": EXPERIMENT, "state": "waiting"}
    change(server, needs_approval=False)
    assert decide(server)[:2] == ("promoted", 2)


@pytest.mark.parametrize(("people_pass", "state"), [(20, "rolled_back"), (95, "promoted")])
def test_a_version_that_a_judge_prefers_is_decided_by_labels(roll_out, people_pass, state):
    server = roll_out(metric="q", better="higher")
    old, new = arm("v1", 200), arm("v2", 200)
    send(server, old + new)
    score(server, old, lambda n: n % 10 < 6, source="judge")
    score(server, new, lambda n: n % 10 < 9, source="judge")
    found = decide(server)
    assert found[:2] == ("running", 1)
    assert found[2].startswith(
        "Promoting v2 on a judge takes 100 more random labels, or your decision."
    )
    score(server, old[:100], lambda n: n % 10 < 6, source="human", random=True)
    score(server, new[:100], lambda n: n < people_pass, source="human", random=True)
    found = decide(server)
    assert (found[0], found[2].endswith("as corrected by people's labels.")) == (state, True)


def test_a_free_model_costs_nothing_and_is_promoted(roll_out):
    server = roll_out(f"{CONFIG}\nprices: {{test-model: {{input: 0, output: 0}}}}")
    send(server, arm("v1", 200, 60) + arm("v2", 200))
    assert decide(server)[0] == "promoted"
    cost = server.get(f"rollouts/{EXPERIMENT}")["figures"]["guardrails"]["cost"]["variants"]["v2"]
    assert (cost["mean"], cost["high"]) == (0, pytest.approx(0, abs=1e-9))


def test_it_says_when_a_few_scores_carry_most_of_the_weight(roll_out):
    server = roll_out(metric="q", better="higher")
    spans = arm("v1", 120) + arm("v2", 120)
    send(server, spans)
    score(server, spans[1:], lambda n: n % 2, source="judge")
    assert "of the weight" not in decide(server)[2]
    score(server, spans[:1], lambda n: 1, source="judge", probability=0.001)
    assert "A few scores carry most of the weight" in decide(server)[2]


def test_an_unpriced_judge_that_its_budget_slows_is_explained(roll_out, model):
    url = model(lambda request: '{"critique": "Fine.", "score": 1}')
    judge = f"{{model: local, rubric: r, base_url: '{url}'}}"
    config = f"evaluators: [{{name: q, judge: {judge}, budget: {{usd_per_day: 0.5}}}}]"
    server = roll_out(config, metric="q")
    send(server, arm("v1", 90) + arm("v2", 90))
    server.services.evaluators.budgets["q"].reserve([Usage(50_000, 0)])  # at any time of day
    assert decide(server)[2].endswith("is slowed by its budget; `spanjury evaluators` says more.")
    listed = " ".join(spanjury("evaluators", "--url", server.url).printed.split())
    page = requests.get(f"{server.url}/evaluators", timeout=60).text
    assert all("Its model has no known price" in text for text in (listed, page))


def test_a_rollout_that_has_ended_asks_for_no_labels(roll_out):
    server = roll_out(metric="q", better="higher")
    spans = arm("v1", 5) + arm("v2", 5)
    send(server, spans)
    score(server, spans, lambda n: n % 2, source="judge")
    status = "rollout", "status", "summary", "--url", server.url
    assert "needs 50 more labels" in spanjury(*status).printed
    assert change(server, state="promoted").ok
    ended = spanjury(*status).printed
    assert ("more labels" in ended, "not corrected" in " ".join(ended.split())) == (False, True)


def test_a_judge_alone_can_roll_back(roll_out):
    server = roll_out(metric="q", better="higher")
    old, new = arm("v1", 100), arm("v2", 100)
    send(server, old + new)
    score(server, old + new, lambda n: n < 110, source="judge")
    state, _, sentence = decide(server)
    assert (state, sentence.endswith("by the judge alone.")) == ("rolled_back", True)


def test_a_paused_judge_holds_promotion(roll_out, db):
    server = roll_out()
    send(server, arm("v1", 200, 60) + arm("v2", 200))
    checker = create_checker(db, server.services.evaluators, server.services.config)
    checker.paused["clean"] = "its key is refused"
    running = rollouts.read_rollout(db, EXPERIMENT)
    endings.act_on_check(db, running, check := checker.check(running))
    assert check.sentence.endswith("while the judge clean is paused: its key is refused")
    assert rollouts.read_rollout(db, EXPERIMENT).state == "running"


def test_fewer_complaints_are_better_where_that_is_declared(roll_out):
    server = roll_out(metric="q", better="lower")
    old, new = arm("v1", 200), arm("v2", 200)
    send(server, old + new)
    assert decide(server)[2] == "No trace of the rollout has a value for q yet. They have clean."
    score(server, old, lambda n: n < 80, source="user")
    assert decide(server)[2].endswith("users with a value for q; v1 has 200 and v2 has 0.")
    score(server, new, lambda n: n < 20, source="user")
    state, _, sentence = decide(server)
    assert (state, "q (lower is better) is -30.0 points" in sentence) == ("promoted", True)


def test_a_version_is_not_promoted_on_the_answers_that_happen_to_be_scored(roll_out):
    server = roll_out()
    send(server, arm("v1", 300, 60) + arm("v2", 150))
    send(server, [span for span in arm("v2", 300, feature="x")[150:] if not _drop_answer(span)])
    assert decide(server)[2].startswith("v2 cannot be promoted yet, since more of its requests")


def _drop_answer(span):
    [index] = (i for i, one in enumerate(span.attributes) if one.key == "gen_ai.output.messages")
    del span.attributes[index]


def test_with_nobody_in_it_a_rollout_says_why(roll_out):
    server = roll_out()
    assert decide(server)[2] == (
        "No traffic has used the prompt since the rollout began, unless in the last few seconds: "
        "a trace takes that long to be counted."
    )
    send(server, arm(None, 30))
    assert "the prompt is in 30 of the traces" in (sentence := decide(server)[2])
    assert "`unit`" in sentence
    send(server, arm("v1", 200, 100) + arm("v2", 200), **STAGING)
    state, _, sentence = decide(server)
    assert (state, "only from Staging" in sentence) == ("running", True)


def test_a_rollout_for_an_environment_goes_by_that_alone(roll_out):
    server = roll_out(environment="staging")
    send(server, arm("v1", 200) + arm("v2", 200, 200))
    send(server, arm("v1", 200, 100, feature="s") + arm("v2", 200, feature="s"), **STAGING)
    # The label production serves real users, so staging moves it only with a person's consent.
    state, label, sentence = decide(server)
    assert (state, label) == ("running", 1)
    assert sentence.startswith("Promotion waits for a person. v2 is better")
    assert change(server, needs_approval=False).ok
    assert decide(server)[:2] == ("promoted", 2)


@pytest.mark.parametrize("value", [lambda n: n > 0, lambda _: -1], ids=["one taken back", "-1"])
def test_feedback_that_only_complains_promotes_nothing(roll_out, value):
    server = roll_out(metric="down", better="lower", margin=0.1)
    old, new = arm("v1", 200), arm("v2", 200)
    send(server, old + new)
    score(server, old[:100] + new[:190], value, "down", source="user")
    state, label, sentence = decide(server)
    assert (state, label, "nearly every down has the same value" in sentence) == (
        "running",
        1,
        True,
    )
    result = server.get(f"experiments/{EXPERIMENT}")
    assert result["sentence"] == "No verdict: down seems to be sent for one outcome only."
    assert result["notes"][-1].endswith("have it: v1 50.0%, v2 95.0%.")
    assert result["next_step"]["text"].startswith("Have the app send down for good answers")

    score(server, old[100:] + new[190:], lambda _: min(value(1), 0) * 2, "down", source="user")
    assert decide(server)[0] == "rolled_back"
