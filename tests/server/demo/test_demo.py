import re
import signal
import subprocess

import pytest
import requests

from spanjury_server.demo import script
from spanjury_server.demo.stand_in import Failure
from tests.forks import run_command
from tests.manual.pages import commands
from tests.manual.test_commands import run
from tests.server.web import accessibility, browsers
from tests.servers import SPANJURY, Client

DEMO = ["demo", "--port", "0"]
# One page of each kind.
PAGES = """/ /traces /traces/{trace} /spans /explore /explore/contrast /explore/releases
    /explore/user?user={user} /review /review/summary_quality /modes /evaluators
    /evaluators/summary_quality /draft /prompts /new-prompt /prompts/booking-plan
    /prompts/booking-plan/edit /prompts/booking-plan/versions/2
    /prompts/contact-answer/versions/2/rollout /rollouts/booking-plan-rollout-1
    /playground?trace_id={trace} /datasets /datasets/{dataset} /runs/{run} /experiments
    /experiments/summary-prompt /keys /audit"""

pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Gives a client of the running demo, and what it printed. Ctrl-C must leave no file."""
    folder = tmp_path_factory.mktemp("demo")
    with subprocess.Popen(
        [*SPANJURY, *DEMO], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            printed = ""
            while "stays up" not in printed:
                line = child.stdout.readline()
                assert line, printed
                printed += line
            yield Client(re.search(r"http://[\d.:]+", printed)[0]), printed
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
        finally:
            child.kill()
    assert list(folder.iterdir()) == []


@pytest.mark.long
def test_the_demo_has_its_stories(demo):
    server, _ = demo
    overview = server.get("overview")
    before, after = overview["releases"]["no_uuid"]
    assert (before["group"], after["group"]) == ("1.0", "1.1")
    assert before["failed"] > 3 * after["failed"] > 0
    assert overview["summary"]["cost"] > 0
    assert len(server.get("breakdown", by="day")["items"]) >= 14
    live = server.get("breakdown", by="feature", since="5m")["items"]
    assert {group["key"][0] for group in live} == {
        "diary_summary",
        "contact_lookup",
        "booking_agent",
    }
    cause = server.get("contrast", outcome="error")["items"][0]
    assert (cause["by"], cause["value"]) == ("metadata.region", "eu")
    modes = server.get("failure-modes/failures")["modes"]
    assert [mode["prevalence"]["basis"] for mode in modes] == ["corrected"] * 2
    assert len(server.get("runs")["items"]) == 2
    prompts = [server.get(f"prompts/{name}") for name in ("contact-answer", "booking-plan")]
    ends = [(one["rollout"]["state"], one["labels"]["production"]) for one in prompts]
    assert ends == [("rolled_back", 1), ("promoted", 2)]
    page = requests.get(server.url, timeout=60).text
    assert len(paths := re.findall(r'<a class="card" href="([^"]+)"', page)) == 6
    assert all(requests.get(server.url + path, timeout=60).ok for path in paths)


@pytest.mark.long
def test_the_demo_overturns_its_judge_and_says_that_it_is_simulated(demo):
    _, printed = demo
    by_judge, by_labels = printed.split("after 200 simulated labels")
    assert "wordy wins on summary_quality by the judge alone" in by_judge
    assert "short wins on summary_quality as corrected by people's labels" in by_labels
    assert "The judge and people disagree" in by_labels
    assert re.search(r"no_uuid +9\d\.\d% pass", printed)
    assert "the labels are simulated" in printed


@pytest.mark.long
def test_every_kind_of_page_is_accessible(demo):
    server, _ = demo
    [trace] = server.get("traces", feature="booking_agent", error="false", limit=1)["items"]
    paths = PAGES.format(
        trace=trace["trace_id"],
        user=trace["user"],
        dataset=server.get("datasets")["items"][0]["name"],
        run=server.get("runs")["items"][0]["id"],
    )
    with browsers.chromium() as browser:
        page = browser.new_page(base_url=server.url)
        problems = [
            one for path in paths.split() for one in accessibility.find_problems(page, path)
        ]
    assert problems == []


@pytest.mark.long
def test_the_guides_that_run_on_the_demo(demo):
    def follow(guide):
        return [run(demo[0], words, typed="q\n") for words in commands(f"docs/{guide}.md")]

    errors, invented, releases = follow("find-out-why")
    assert "metadata.region eu" in errors
    assert "variant.summary-prompt wordy" in invented
    assert re.search(r"no_uuid .*better", releases)

    health, review, agreement, summary, experiment = follow("trust-a-judge")
    assert "summary_quality" in health
    assert "Score 1 to 5." in review
    assert re.search(r"Disagreement \d+\.\d% .*? 200 ", agreement)
    assert re.search(r"corrected [4-7]\d\.\d% pass", summary)
    assert "short wins on summary_quality as corrected" in experiment


def test_the_demo_uses_a_named_model_for_the_app_and_the_judge(model, tmp_path):
    asked = []

    def endpoint(request):
        asked.append(request)
        return script.reply(request) if len(request["messages"]) == 2 else "OK"

    options = ["--exit", "--requests", "20", "--model", "mine", "--base-url", model(endpoint)]
    (result := run_command(DEMO + options, tmp_path)).check_returncode()
    printed = result.stdout
    assert "No verdict yet" in printed
    assert "simulated" not in printed
    assert {(r["model"], "response_format" in r) for r in asked} == {
        ("mine", True),
        ("mine", False),
    }


def test_a_model_that_does_not_answer_stops_the_demo_with_the_reason(model, tmp_path):
    url = model(lambda request: Failure(404, "No such model"))
    result = run_command([*DEMO, "--model", "m", "--base-url", url], tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "No such model" in result.stderr
