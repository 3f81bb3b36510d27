"""The verdicts of experiments and cohort comparisons."""

import re

import pytest
from typer.testing import CliRunner

from spanjury_server.cli import app
from tests.evaluators.analysis.conftest import CONFIG
from tests.payloads import UUID, chat, trace_id


def arm(variant, users, leaks, share=0.5, each=1, **tags):
    return [
        chat(
            trace_id((variant, user, repeat, tags)),
            answer=UUID if user < leaks else "Fine.",
            extra={
                "spanjury.variant.p": variant,
                "spanjury.unit.p": f"{variant}{user}",
                "spanjury.share.p": share,
            },
            **tags,
        )
        for user in range(users)
        for repeat in range(each)
    ]


def test_the_better_variant_wins_on_real_traffic_alone(serve_spans):
    tests = arm("new", 400, 400, origin="test") + arm("old", 400, 0, origin="synthetic")
    server = serve_spans(arm("old", 200, 80) + arm("new", 200, 10) + tests)
    result = server.get("experiments/p", control="old")
    assert (result["verdict"], result["winner"], result["basis"]) == ("winner", "new", "direct")
    assert result["sentence"] == (
        "new wins on clean: new leads old by 35.0 points (95% interval 21.8 to 48.2)."
    )
    assert {name: e["mean"] for name, e in result["variants"].items()} == {"old": 0.6, "new": 0.95}
    assert server.get("experiments/p", control="new")["sentence"] == result["sentence"]
    assert server.get("experiments/p", origin="all")["winner"] == "old"


def test_many_traces_from_few_users_are_too_few(serve_spans):
    result = serve_spans(arm("a", 20, 20, each=10) + arm("b", 20, 0, each=10)).get("experiments/p")
    assert (result["verdict"], result["winner"]) == ("too_few", None)
    assert result["sentence"].endswith("each needs 100 users scored by clean; a has 20, b has 20.")


def test_a_control_that_holds_up_the_others_is_pointed_out(serve_spans):
    server = serve_spans(arm("a", 5, 0, 0.02) + arm("b", 100, 0, 0.49) + arm("c", 100, 0, 0.49))
    notes = server.get("experiments/p")["notes"]
    assert notes == ["To compare b and c now, make one of them the control."]


def test_a_split_other_than_the_planned_one_is_invalid(serve_spans):
    result = serve_spans(arm("a", 400, 200) + arm("b", 150, 0)).get("experiments/p")
    assert (result["verdict"], result["winner"]) == ("invalid", None)
    assert "a 400 (planned 50%), b 150 (planned 50%)" in result["sentence"]


def test_traffic_is_never_pooled_across_a_change_of_weights(serve_spans):
    """The variants are equal, but quality falls just as b's share grows."""
    before = arm("a", 450, 45, 0.9, start=0) + arm("b", 50, 5, 0.1, start=0)
    after = arm("a", 100, 60, 0.2, start=60) + arm("b", 400, 240, 0.8, start=60)
    server = serve_spans(before + after)
    result = server.get("experiments/p")
    assert (result["verdict"], result["assigned"]) == ("undecided", {"a": 100, "b": 400})
    assert result["notes"][0].startswith("The weights have changed, so this is on the traffic from")
    server.send(*arm("b", 200, 0, 1.0, start=120))
    server.settled(1_200)
    assert server.get("experiments/p")["variants"] == result["variants"]


def test_a_filter_on_outcomes_is_no_mismatch(serve_spans):
    server = serve_spans(arm("a", 300, 290) + arm("b", 300, 110))
    assert server.get("experiments/p", score_status="failed")["verdict"] == "undecided"


def test_each_reason_for_having_no_verdict_is_given(serve_spans):
    config = f"{CONFIG}\nexperiments: {{planned: {{control: a}}, p: {{control: b}}}}"
    server = serve_spans(arm("a", 3, 0), config)
    for path, sentence in {
        "planned": "the experiment has no real traces.",
        "p?metric=clen": "its traces have no clen; they have clean.",
        "p?control=a": "only the variant a has traffic.",
        "p": "b has 0, a has 3.",
    }.items():
        result = server.get(f"experiments/{path}")
        assert (result["verdict"], result["sentence"].endswith(sentence)) == ("too_few", True)


def test_an_unclear_choice_lists_the_options(serve_spans):
    config = "evaluators: [{name: clean, rule: no_uuid}, {name: other, rule: no_uuid}]"
    server = serve_spans(arm("a", 1, 0) + arm("b", 1, 0), config)
    for path, detail in {
        "p": "Choose a metric: clean, other, error_rate, latency, cost",
        "p?metric=clean&control=c": "The control 'c' is not a variant here: a, b",
        "q": "No experiment is named 'q'. There are: p",
    }.items():
        assert server.request(f"experiments/{path}").json() == {"detail": detail}


def test_a_forced_variant_changes_no_verdict(serve_spans):
    stray = [chat(0, extra={"spanjury.variant.p": "QA"})]
    server = serve_spans(arm("a", 200, 0) + arm("b", 200, 100) + stray)
    assert server.get("experiments/p")["winner"] == "a"
    server.send(*arm("a", 600, 0))
    server.settled(801)
    assert server.get("experiments/p")["verdict"] == "invalid"


def test_assigning_each_request_is_no_mismatch_though_users_are_in_both_variants(serve_spans):
    def request(number):
        variant, share = ("b", 0.1) if number % 10 == 0 else ("a", 0.9)
        extra = {"spanjury.variant.p": variant, "spanjury.share.p": share}
        return chat(number, user=f"u{number % 151}", extra=extra)

    result = serve_spans([*map(request, range(1_500))]).get("experiments/p")
    assert (result["verdict"], result["crossed"]) == ("undecided", 150)
    assert result["assigned"] == {"a": 151, "b": 150}
    assert result["sentence"] == "No winner yet on clean: b and a score the same so far."
    assert result["notes"] == ["Users seen in several variants, who count in each: 150."]


def test_a_variant_does_not_win_by_not_answering(serve_spans):
    failing = [chat(n, answer=None, extra={"spanjury.variant.p": "b"}) for n in range(300)]
    result = serve_spans(arm("a", 500, 150) + arm("b", 200, 0) + failing).get("experiments/p")
    assert result["winner"] is None
    assert result["notes"][0].endswith("have no clean, and are left out: a 0.0%, b 60.0%.")


def test_an_outside_score_of_the_same_name_does_not_displace_the_configured_one(serve_spans):
    server = serve_spans(arm("a", 200, 100) + arm("b", 200, 0))
    [trace] = server.get("traces", limit=1)["items"]
    server.post_scores(
        [{"trace_id": trace["trace_id"], "name": "clean", "value": 1, "source": "judge"}]
    )
    assert server.get("experiments/p")["winner"] == "b"


def test_versions_are_not_pooled_and_a_note_says_where_the_scores_went(serve_spans):
    spans = arm("a", 100, 0) + arm("b", 100, 0)
    server = serve_spans(spans)
    score = {"name": "q", "source": "judge", "value": 1}
    server.post_scores(
        [
            score | {"trace_id": span.trace_id.hex(), "version": version}
            for version, some in (("v1", spans), ("v2", spans[:3]))
            for span in some
        ]
    )
    result = server.get("experiments/p", metric="q")
    assert result["sentence"].endswith("a has 3, b has 0.")
    assert result["notes"][-1].endswith("versions of the evaluator, which are left out: 200.")


def test_a_gap_between_rates_is_never_said_to_be_over_100_points(serve_spans):
    result = serve_spans(arm("a", 100, 100) + arm("b", 100, 0)).get("experiments/p")
    assert result["sentence"].endswith(" to 100.0).")


def test_an_open_experiment_says_how_much_more_it_needs(serve_spans):
    server = serve_spans(arm("a", 200, 60) + arm("b", 200, 40))
    result = server.get("experiments/p")
    assert result["sentence"] == (
        "No winner yet on clean: b leads a by 10.0 points (95% interval -4.9 to 24.9), "
        "which about 370 more scored users would settle if it holds."
    )
    assert server.get("experiments/p", better="lower")["sentence"].startswith(
        "No winner yet on clean (lower is better): a is under b by 10.0 points"
    )


def test_guardrails_come_from_all_traffic_and_can_be_the_metric(serve_spans):
    config = f"{CONFIG}\nsampling: {{rate: 0}}\nprices: {{test-model: {{input: 1, output: 0}}}}"
    slow = arm("b", 150, 0, seconds=2.5) + arm("b", 50, 0, seconds=2.5, error=True, feature="f")
    server = serve_spans(arm("a", 150, 70) + slow, config)
    result = server.get("experiments/p")
    rails = result["guardrails"]
    assert {m: [e["mean"] for e in rails[m]["variants"].values()] for m in rails} == {
        "error_rate": [0, 0.25],
        "latency": [1, 2.5],
        "cost": [pytest.approx(1e-5)] * 2,
    }
    assert (result["winner"], [rails[m]["worse"] for m in rails]) == ("b", [["b"], ["b"], []])
    assert result["notes"][1].startswith("b is worse than a on latency, by 1.500 s (95% interval")
    assert result["notes"][1].endswith("That is 150% more.")
    assert server.get("experiments/p", metric="latency")["winner"] == "a"
    assert server.get("experiments/p", metric="latency", better="higher")["winner"] == "b"
    assert server.get("experiments/p", metric="cost")["verdict"] == "undecided"


def test_a_pass_rate_and_feedback_can_be_the_metric(serve_spans, model):
    url = model(lambda request: f'{{"score": {re.search("worth (.)", str(request))[1]}}}')
    judge = (
        f"{{model: m, base_url: '{url}', rubric: r, scale: [1, 5], pass_at: 4, concurrency: 32}}"
    )
    worth = {"a": lambda n: 3, "b": lambda n: 4 if n % 2 else 1}
    spans = [
        chat((v, n), answer=f"worth {worth[v](n)}", extra={"spanjury.variant.p": v})
        for v in worth
        for n in range(100)
    ]
    server = serve_spans(spans, f"evaluators: [{{name: q, judge: {judge}}}]")
    thumbs = {"name": "thumbs", "source": "user"}
    server.post_scores([thumbs | {"trace_id": s.trace_id.hex(), "value": 0} for s in spans])
    assert server.get("experiments/p")["differences"]["b"]["mean"] == -0.5
    by_passes = server.get("experiments/p", metric="q.pass_rate")
    assert [by_passes[key] for key in ("winner", "basis", "provisional")] == ["b", "judge", True]
    assert "by the judge alone, so this is provisional: b leads a by 50.0" in by_passes["sentence"]
    at_zero = server.get("experiments/p", metric="thumbs")
    assert (at_zero["verdict"], at_zero["basis"]) == ("undecided", "direct")
    assert at_zero["sentence"].endswith("b and a score the same so far.")


def test_any_two_cohorts_are_compared_and_called_observational(serve):
    server = serve(CONFIG)
    for release, leaks in {"1.4": 80, "1.5+a b": 5}.items():
        spans = [chat((release, n), answer=UUID if n < leaks else "Fine.") for n in range(150)]
        server.send(*spans, **{"service.version": release})
    server.settled(300)
    result = server.get("comparison", a="version=1.4", b="version='1.5+a b' model=test-model")
    assert (result["observational"], result["control"]) == (True, "version=1.4")
    assert result["sentence"].startswith("Observational: version='1.5+a b' model=test-model does")
    assert [e["mean"] for e in result["variants"].values()] == pytest.approx([70 / 150, 145 / 150])
    command = ["compare-cohorts", "version=1.4", "version='1.5+a b'", "--url", server.url]
    assert "by 50.0 points" in CliRunner().invoke(app, command).stdout
    empty = server.get("comparison", a="version=1.4", b="version=2")
    assert empty["sentence"].endswith("version=1.4 has 150, version=2 has 0.")
    neither = server.get("comparison", a="version=2", b="version=3", metric="clean")
    assert neither["sentence"].endswith("no trace matches either cohort.")
    for b, detail in {
        "1.5": "A cohort is filters such as version=1.4, and not '1.5'",
        "verison=2": "In 'verison=2', verison is not a known key; did you mean version?",
        "version='1.4'": "The two cohorts are the same",
    }.items():
        assert server.request("comparison", a="version=1.4", b=b).json() == {"detail": detail}
