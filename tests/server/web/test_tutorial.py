"""The tutorial, followed as it is written: its files, its commands and its buttons."""

import re
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.manual.pages import ROOT, blocks, commands
from tests.manual.running import say
from tests.server.web.test_authoring import click, give_name, read_answer, start_job
from tests.server.web.test_working import ITEM, press
from tests.servers import eventually

pytestmark = pytest.mark.xdist_group("web")

PAGE = "docs/tutorial.md"


@pytest.fixture
def server(serve, model, monkeypatch, tmp_path):
    url = model(runpy.run_path(ROOT / "examples/scripted_model.py")["reply"])
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", "any")
    server = serve(blocks(PAGE, "yaml")[0].replace("https://api.openai.com/v1", url))
    monkeypatch.setenv("SPANJURY_URL", server.url)
    monkeypatch.chdir(tmp_path)
    return server


def choose(page, *links):
    for name in links:
        page.get_by_role("link", name=name, exact=True).first.click()


def read_and_name_the_failure(page):
    page.goto("/")
    choose(page, "Review", "Start reading")
    give_name(page, "ana")
    for _ in range(20):
        events = page.locator(f"{ITEM} .turn.user").inner_text().count(".")
        if is_bad := read_answer(page).count(";") + 1 < events:
            page.keyboard.type("Leaves out events")
            page.keyboard.press("Escape")
        press(page, "0" if is_bad else "1")
    choose(page, "Failure modes")
    for note in page.get_by_role("checkbox", name="Leaves out events").all():
        note.check()
    page.get_by_label("Name of a new mode").fill("Missing events")
    page.get_by_label("Its definition").fill("The summary leaves out an event.")
    click(page, "Make a mode of them")
    expect(page.locator(".mode")).to_contain_text("failures:missing_events")


def make_a_judge(page, rubric):
    choose(page, "Write a judge for it")
    expect(page.get_by_role("textbox", name="Rubric")).to_have_value(re.compile("leaves out an"))
    page.get_by_role("textbox", name="Name", exact=True).fill("complete")
    page.get_by_label("Share of traffic").fill("100%")
    page.get_by_role("textbox", name="Rubric").fill(rubric)
    start_job(page, "Try on labels", "20 answers", "Try it")
    expect(page.locator("[data-state=done]")).to_be_visible()
    click(page, "Publish")
    click(page, "Publish it")
    expect(page.locator("#rubric")).to_contain_text(rubric)


def test_from_a_bad_answer_to_a_promoted_prompt(page, server):
    steps = iter(commands(PAGE)[1:])  # the first starts the server
    _, rubric, _, better, *_ = (text.strip() for text in blocks(PAGE, "text"))
    prompt = Path("prompts/summary.yaml")
    prompt.parent.mkdir()
    prompt.write_text(blocks(PAGE, "yml")[0])
    Path("diary.py").write_text(blocks(PAGE, "python")[0])

    assert [say(next(steps)) for _ in range(3)][-1] == "60 entries summarised"
    server.settled(60, 120)
    assert {"long", "short"} < set(say(next(steps)).split())

    read_and_name_the_failure(page)
    make_a_judge(page, rubric)
    say(next(steps))
    server.settled(260, 520)
    assert re.search(r"metadata.length long \d+ 100.0%", say(next(steps)))

    prompt.write_text(re.sub("Summarise.*fewer.", better, prompt.read_text()))
    say(next(steps))
    assert re.search(r"Cases: \d+ better\. ", say(next(steps)))

    start, traffic, status, promote = steps
    say(start)
    say(traffic)
    server.settled(660, 1320)
    eventually(lambda: "more random labels, or your decision" in say(status))
    say(promote)
    assert server.get("prompts/summary")["labels"] == {"production": 2}
