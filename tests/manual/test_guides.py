"""The guides that need a server of their own. Those for the demo are run with its tests."""

import json
import re
from pathlib import Path

import pytest
import requests

from tests.evaluators.analysis.rollouts.traffic import call
from tests.manual.pages import blocks, commands
from tests.manual.running import say
from tests.payloads import chat, request_body

pytestmark = pytest.mark.long

JUDGE = """
connections:
  main: {{base_url: "{url}", models: [gpt-4o-mini]}}
evaluators:
  - name: summary_quality
    where: {{origin: real}}
    judge: {{connection: main, model: gpt-4o-mini, rubric: Every event of the diary is there.}}
"""
APP = """
import openai
import spanjury

spanjury.init()


@spanjury.trace(feature="diary")
def summarize(entry, user="ana"):
    {fetching}
    messages = [dict(role="user", content=text)]
    reply = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content


if __name__ == "__main__":
    for day in range(3):
        summarize(f"It was day {{day}}. The soup burned. It snowed.", f"user-{{day}}")
"""


def test_shipping_a_prompt(serve, model, monkeypatch, tmp_path):
    page = "docs/ship-a-prompt.md"

    def reply(request):
        if "response_format" in request:
            is_whole = json.dumps(request).count("It snowed") > 1
            return json.dumps({"critique": "By its last event.", "score": int(is_whole)})
        return "It snowed." if "every event" in json.dumps(request) else "The soup burned."

    server = serve(JUDGE.format(url=(url := model(reply))))
    monkeypatch.chdir(tmp_path)
    for name, value in {"SPANJURY_URL": server.url, "OPENAI_BASE_URL": url}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_API_KEY", "any")
    fetching, test = blocks(page, "python")
    Path("app.py").write_text(APP.format(fetching=fetching.replace("\n", "\n    ")))
    Path("test_app.py").write_text(test)
    for template in ("Summarise this: {{entry}}", "Summarise every event: {{entry}}"):
        version = {"template": template, "model": "gpt-4o-mini"}
        assert call(server, "POST", "prompts/summary/versions", **version).ok
    assert call(server, "PUT", "prompts/summary/labels/production", version=1).ok
    say(["python", "app.py"])
    server.settled(3, 6)

    save, compare, start, status, _, (_, *run_tests), undo = commands(page)
    assert "3 rows" in say(save)
    assert "Cases: 3 better." in say([*compare, "--yes"])
    assert "running: v2 against v1, on 20% of users" in say([*start, "--yes"])
    assert "running" in say(status)
    say(["spanjury", "rollout", "promote", "summary"])
    assert "as they stood when it ended" in say(status)
    assert "3 of 3 passed" in say(run_tests)
    say(undo)
    assert server.get("prompts/summary")["labels"] == {"production": 1}


def test_running_it_for_a_company(spawn, monkeypatch, tmp_path):
    page = "docs/run-for-a-company.md"
    check, _, projects, create_key, back_up, storage = commands(page, "spanjury")
    monkeypatch.setenv("SPANJURY_ADMIN_KEY", "0123456789abcdef" * 3)
    monkeypatch.chdir(tmp_path)
    server = spawn(blocks(page, "yaml")[0])
    monkeypatch.setenv("SPANJURY_URL", server.url)

    assert "valid" in say(check)
    assert {"default", "shop"} < set(say(projects).split())
    bearer = f"Bearer {max(re.findall(r'[A-Za-z0-9_-]+', say(create_key)), key=len)}"
    assert server.export(request_body([chat(1)]), authorization=bearer).ok
    traces = requests.get(
        f"{server.url}/p/shop/api/v1/traces", headers={"Authorization": bearer}, timeout=60
    )
    assert traces.status_code == 403
    assert say(back_up).startswith("Wrote nightly.zip")
    assert "free" in say(storage)
