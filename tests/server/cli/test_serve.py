"""`spanjury serve` as a process."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.evaluators.jobs import travel
from tests.forks import run_command, start_command
from tests.payloads import chat, request_body, span
from tests.servers import eventually, start_interpreter


def refusal(folder, *options):
    result = run_command(["serve", *options], folder)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    return line


def test_what_stops_it_from_starting_is_one_clear_line(spawn, tmp_path):
    port = spawn().url.rpartition(":")[2]
    assert (
        refusal(tmp_path, "--port", port) == f"Port {port} is in use. Choose another with --port."
    )
    assert "spanjury-data is in use by another process" in refusal(tmp_path, "--port", "0")
    assert (
        refusal(tmp_path, "--config", "no.yaml") == "Cannot read no.yaml: No such file or directory"
    )
    (tmp_path / "key.yaml").write_text(
        "evaluators: [{name: j, judge: {model: m, rubric: r, api_key_env: NO_SUCH_KEY}}]"
    )
    assert refusal(tmp_path, "--config", "key.yaml", "--port", "0", "--data", "other") == (
        "evaluator j: the environment variable NO_SUCH_KEY is not set"
    )


def test_it_lists_the_evaluators_of_the_file_and_of_the_app(spawn, tmp_path):
    config = travel.CONFIG.replace("MODEL", "http://127.0.0.1:1")
    app = travel.App(spawn(config + "evaluators: [{name: clean, rule: no_uuid}]"))
    app.draft("Check the date.")
    app.do("judges/q/published")
    app.server.process.terminate()
    app.server.process.wait()
    with start_command(["serve", "--port", "0", "--grpc-port", "0"], tmp_path) as (_, output):
        listed = next(line for line in output if "Evaluators" in line)
    assert listed.split() == ["Evaluators", "clean,", "q"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_stops_it_cleanly(spawn, capfd, stop):
    server = spawn(start=start_interpreter)
    server.send(chat(1))
    with ThreadPoolExecutor(8) as readers:  # each opens a connection to the engine
        list(readers.map(lambda _: server.get("summary"), range(16)))
    server.process.send_signal(stop)
    assert server.process.wait(60) == 0
    assert capfd.readouterr().err == ""


@pytest.mark.long
def test_kill_9_loses_nothing_and_resending_changes_nothing(spawn, model):
    judged, may_answer = [], threading.Event()

    def judge(request):
        may_answer.wait()
        judged.append(request)
        return '{"critique": "Fine.", "score": 1}'

    config = f"""
    sampling: {{rate: 0.1}}
    evaluators:
      - {{name: no_uuid, rule: no_uuid}}
      - {{name: good, rate: 0.2, judge: {{model: m, rubric: r, base_url: "{model(judge)}"}}}}
    """
    spans = [s for n in range(600) for s in (chat(n, 2, parent=1), span(n, error=n % 50 == 0))]
    batches = [request_body(spans[start : start + 20]) for start in range(0, 1_200, 20)]

    first = spawn(config)
    assert first.export(batches[0]).ok
    eventually(lambda: first.get("summary")["scores"].get("good", {}).get("pending"))
    acknowledged = [0]

    def send_until_killed(number):
        try:
            assert first.export(batches[number]).ok
        except requests.ConnectionError:
            return
        acknowledged.append(number)
        if len(acknowledged) >= 40:
            first.process.kill()

    with ThreadPoolExecutor(4) as senders:
        list(senders.map(send_until_killed, range(1, 60)))
    first.process.wait()
    may_answer.set()

    second = spawn(config)
    wanted = {one.trace_id.hex() for n in acknowledged for one in spans[n * 20 : n * 20 + 20]}
    eventually(
        lambda: wanted <= {t["trace_id"] for t in second.all_traces() if t["span_count"] == 2}
    )
    for number in set(range(60)) - set(acknowledged):
        assert second.export(batches[number]).ok
    before = second.settled(600, 1_200)
    assert [before[key] for key in ("traces", "spans", "errors", "input_tokens")] == [
        600,
        1_200,
        12,
        6_000,
    ]
    assert (before["scores"]["no_uuid"]["n"], before["scores"]["good"]["errors"]) == (600, 0)
    scores, calls = second.get("scores", limit=1_000), len(judged)
    second.process.kill()
    second.process.wait()

    third = spawn(config)
    for body in [*batches, request_body(spans[::-1])]:
        assert third.export(body).ok
    third.send(span(600, feature="marker"))  # once it has settled, so has all that came before
    third.settled(601)
    assert third.get("summary", feature="") == before
    assert third.get("scores", feature="", limit=1_000) == scores
    assert len(judged) == calls
