"""The commands on the examples' pages and in the manual, run as they are written."""

import itertools
import json
import runpy
import shutil
from pathlib import Path

import openpyxl
import pytest
import requests

from spanjury import shutdown
from spanjury_evaluators.datasets.files import read_rows
from tests.evaluators.judge.test_judging_in_parts import by_schema
from tests.manual.pages import ROOT, blocks, commands, example
from tests.manual.running import run
from tests.projects import read_json_lines, spanjury

SCRIPTED_URL = "http://127.0.0.1:8765/v1"


@pytest.fixture
def open_example(tmp_path, monkeypatch, model):
    """Goes to a copy of it, in which the scripted model has a free port."""

    def open_(name):
        url = model(runpy.run_path(ROOT / "examples/scripted_model.py")["reply"])
        folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
        for file in folder.glob("*.*"):
            if file.is_file():
                file.write_text(file.read_text().replace(SCRIPTED_URL, url))
        monkeypatch.chdir(folder)
        return commands(folder / "README.md")

    return open_


def test_the_real_estate_assistant(open_example, serve, monkeypatch):
    steps = open_example("real_estate")
    server = serve(Path("spanjury.yaml").read_text())
    monkeypatch.setenv("SPANJURY_URL", server.url)
    printed = ""
    for words in steps:
        status, said = run(words)
        assert status == 0, said
        printed += said
        if words == ["python", "assistant.py"]:
            server.settled(68)

    assert "PASSED finds_it_again, at least 90% pass: 30 of 30" in printed
    assert "PASSED listing_count, all pass: 4 of 4" in printed
    counts = [server.get("summary", origin=o)["traces"] for o in ("real", "test", "synthetic")]
    assert counts == [4, 4, 60]
    assert "its input is in the dataset searches" in printed
    assert "no_ids" in printed.partition("Left out")[2]
    answers = [
        json.loads(row["messages"][-1]["content"]) for row in read_json_lines(Path("train.jsonl"))
    ]
    assert sorted(a["text"] for a in answers) == [
        "31 Beech Close is for sale at 385,000.",
        "I found 2.",
    ]


def test_the_diary_summariser(run_tests, open_example, serve, monkeypatch, request):
    def run_here(words):
        if "=" in words[0]:
            monkeypatch.setenv(*words.pop(0).split("="))
        if words[0] != "pytest":
            return run(words)
        result = run_tests(*words[1:])
        return result.ret, result.stdout.str()

    steps = open_example("diary")
    monkeypatch.setenv("SPANJURY_URL", serve().url)
    request.addfinalizer(shutdown)
    statuses, (commit, release, brief, comparison) = zip(*map(run_here, steps), strict=True)
    assert statuses == (0, 0, 1, 0)
    assert "Left out summary_quality" in commit
    assert "PASSED summary_quality, no score below 4: 5 of 5" in release
    assert "ru.txt: summary_quality gave 3, below 4: (Simulated) It leaves out: Купила" in brief
    assert "4 worse, 1 same" in comparison


def test_the_code_dialogues(open_example):
    [(status, said)] = map(run, open_example("code_dialogues"))
    rows = openpyxl.load_workbook("report.xlsx")["Rows"].values
    invalid = [name for name, _, verdict, *_ in rows if verdict == "invalid"]
    assert (status, invalid) == (0, ["colon", "late_fault", "terse"])
    assert "Disagreement 12.5%" in " ".join(said.split())


def test_the_page_on_testing(run_tests, serve, model, monkeypatch):
    page = "docs/testing.md"
    monkeypatch.setenv("SPANJURY_URL", serve().url)
    Path("spanjury.yaml").write_text(example("testing", "helpful", model(by_schema(lambda _: 4))))
    Path("questions.csv").write_text(blocks(page, "csv")[0])
    Path("test_app.py").write_text(blocks(page, "python")[0])
    Path("app.py").write_text('def answer(question): return "Lima, or N\'Djamena"')
    commit, release, *reports = commands(page)
    assert run_tests(*commit[1:]).stdout.str().count("  PASSED") == 2
    assert run_tests(*release[1:]).stdout.str().count("  PASSED") == 3
    listed, compared = (run(words)[1] for words in reports)
    assert ("3 of 3" in listed, compared.count("Cases:  2 same")) == (True, 2)


def test_the_page_on_scoring_a_file(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    url = model(by_schema(lambda answer: 1 if "reverse" in answer else 5))
    Path("spanjury.yaml").write_text(example("batch", "code", url))
    Path("dialogues.jsonl").write_text(blocks("docs/batch.md", "jsonl")[0])
    [command] = commands("docs/batch.md")
    status, said = run([*command, "--yes"])
    assert (status, "Disagreement 0.0%" in " ".join(said.split())) == (0, True)


def test_the_page_on_a_gate_from_any_language(tmp_path, monkeypatch, model, serve):
    monkeypatch.chdir(tmp_path)
    server = serve()
    Path("spanjury.yaml").write_text(example("gate", "helpful", model(by_schema(lambda _: 4))))
    Path("answers.jsonl").write_text(blocks("docs/gate.md", "jsonl")[0])
    [command] = commands("docs/gate.md")
    assert json.loads(spanjury(*command[1:]).stdout)["passed"] == 2
    [posted] = blocks("docs/gate.md", "json")
    requests.post(f"{server.url}/api/v1/runs", posted, timeout=60).raise_for_status()
    [gate] = server.get("runs/latest")["gates"]
    assert gate["sentence"] == "helpful, no score below 4: 1 of 2 passed"


def test_the_page_on_synthetic_cases(tmp_path, monkeypatch, model):
    numbers = itertools.count()

    def script(request):
        cases = [
            {"input": f"No. {next(numbers)}", "expected": "", "bedrooms": 2} for _ in range(10)
        ]
        if "link" in str(request):
            cases = [{"link": case["input"], "steps": [case, case]} for case in cases]
        return json.dumps({"cases": cases})

    monkeypatch.chdir(tmp_path)
    Path("search.json").write_text(blocks("docs/synthetic-cases.md", "json")[0])
    url = model(script)
    for words in commands("docs/synthetic-cases.md"):
        assert run([*words, "--base-url", url])[0] == 0
        assert len(list(read_rows(Path(words[-1])))) == 20
