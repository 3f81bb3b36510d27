"""A person labels answers, reads verdicts and keeps datasets, in Chromium."""

import re

import pytest
import requests
from playwright.sync_api import expect

from tests.server.web import scene

pytestmark = pytest.mark.xdist_group("web")

ITEM = "#labelling:not([aria-busy]) #item > [data-id]"
# Not `page.route`, which pauses every request, and can strand one that starts as the route ends.
FAIL_NEXT_SAVE = """() => {
  const real = fetch;
  window.fetch = (url, options) => {
    if (url.pathname !== "/p/default/api/v1/scores") return real(url, options);
    window.fetch = real;
    return Promise.reject(new TypeError("Failed to fetch"));
  };
}"""

PRESS_AS_THE_NEXT_APPEARS = """() => {
  const item = document.getElementById("item");
  new MutationObserver((_, observer) => {
    if (!item.firstElementChild) return;
    observer.disconnect();
    item.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
  }).observe(item, { childList: true });
}"""


@pytest.fixture
def labelling(page):
    def sit_down(path):
        page.goto(path)
        if page.locator("#who").is_visible():
            page.keyboard.type("ana\n")
        return page.locator(ITEM).get_attribute("data-id")

    return sit_down


def press(page, key):
    """Gives the id of the item that comes next."""
    before = page.locator(ITEM).get_attribute("data-id")
    page.keyboard.press(key)
    if key.isdigit():
        page.keyboard.press("Enter")  # or it would wait for more digits
    return page.locator(f"{ITEM}:not([data-id='{before}'])").get_attribute("data-id")


def labels(shop, trace_id):
    scores = shop.get(f"traces/{trace_id}")["scores"]
    return [(s["value"], s["comment"], s["correction"]) for s in scores if s["source"] == "human"]


def test_label_twenty_by_keyboard_and_see_agreement_change(page, labelling, shop):
    before = shop.get("agreement/helpful")
    labelling("/review/helpful?experiment=wording")
    expect(page.locator(".rubric")).to_have_text("Does the answer solve the problem?")
    assert not re.search("terse|stepwise|gives the steps|customer alone", page.content())
    for number in range(20):
        judge_passed = "Here is how" in page.locator("#item .turn.answer").inner_text()
        press(page, str(int(judge_passed != (number < 4))))  # the first four overrule it

    after = shop.get("agreement/helpful")
    assert after["n"] == before["n"] + 20
    assert len(after["disagreements"]) == len(before["disagreements"]) + 4
    expect(page.locator("#done")).to_have_text("20")
    expect(page.locator("#agreement")).to_contain_text(f"{1 - after['disagreement']:.1%}")
    expect(page.locator("#verdict")).to_contain_text(re.compile("agrees.*(terse|stepwise)", re.S))

    page.get_by_text("See where it differs").click()
    expect(page.locator(".figure").first).to_contain_text(f"{after['disagreement']:.1%}")
    expect(page.get_by_role("heading", name="Kappa", exact=True)).to_be_visible()  # of two values
    expect(page.locator(".case")).to_have_count(len(after["disagreements"]))
    passes = after["matrix"]["counts"][1][1]
    page.locator(".matrix a[href*='people=1&judge=1']").click()
    expect(page.locator(".case", has_text="It gives the steps.")).to_have_count(passes)


def test_correct_an_output_and_add_it_to_a_dataset(page, labelling, shop):
    trace_id = labelling("/review/helpful?experiment=wording")
    page.keyboard.press("F2")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text("Open Orders, 然后 ✔")
    page.keyboard.press("Escape")
    page.keyboard.type("skips 1 step")
    page.keyboard.press("Escape")
    press(page, "0")
    assert labels(shop, trace_id) == [(0, "skips 1 step", "Open Orders, 然后 ✔")]

    expect(page.locator("#verdict")).to_contain_text("The one before")
    page.get_by_role("button", name="Add to a dataset").click()
    expect(page.locator("#add")).to_be_visible()
    page.keyboard.type("fixes\n")
    page.get_by_role("link", name="Added 1 row to fixes").click()
    expect(page.locator(".rows td").nth(2)).to_have_text("Open Orders, 然后 ✔")


def test_skip_undo_and_a_failed_save(page, labelling, shop):
    first = labelling("/review/helpful?experiment=wording")
    press(page, "ArrowRight")
    assert press(page, "ArrowLeft") == first
    page.keyboard.type("worth keeping")
    page.keyboard.press("Escape")
    page.evaluate(FAIL_NEXT_SAVE)
    page.keyboard.type("1\n")
    expect(page.locator("#problem")).to_contain_text("Not saved")

    press(page, "1")
    assert labels(shop, first) == [(1, "worth keeping", None)]
    page.reload()
    assert press(page, "ArrowLeft") == first
    assert labels(shop, first) == []
    expect(page.get_by_label("Comment")).to_have_value("worth keeping")


def test_no_slip_of_the_hand_labels_an_unseen_answer_or_loses_text(page, labelling, shop):
    first = labelling("/review/helpful?experiment=wording")
    page.keyboard.type("10")
    expect(page.locator("#problem")).to_contain_text("10 is not on the scale")
    page.keyboard.type("1 sure guess, 0 use")  # with what were the keys for skip and undo
    expect(page.get_by_label("Comment")).to_have_value("1 sure guess, 0 use")
    page.keyboard.press("Escape")
    second = press(page, "ArrowRight")
    assert labels(shop, first) == [(None, "1 sure guess, 0 use", None)]

    page.wait_for_timeout(500)
    page.get_by_role("button", name="Pass").dblclick(delay=60)
    third = page.locator(f"{ITEM}:not([data-id='{second}'])").get_attribute("data-id")
    assert (labels(shop, second), labels(shop, third)) == ([(1, None, None)], [])
    expect(page.locator("#needed")).to_contain_text(re.compile(r"\d+ more labels until the corr"))

    page.wait_for_timeout(500)
    page.evaluate(PRESS_AS_THE_NEXT_APPEARS)
    page.keyboard.press("1")
    expect(page.locator("#problem")).to_contain_text("before you could have read this answer")
    fourth = page.locator(ITEM).get_attribute("data-id")
    assert (labels(shop, third), labels(shop, fourth)) == ([(1, None, None)], [])


def test_write_and_edit_notes_on_a_trace_and_on_a_span(page, labelling, shop):
    trace_id = labelling("/review/good?feature=support")
    page.keyboard.type("Ignores the <b>deadline</b>")
    page.keyboard.press("Escape")
    press(page, "0")
    page.goto("/traces?since=all&q=ignores+the")
    page.locator(f"[data-id='{trace_id}'] [data-main]").click()
    expect(page.locator(".score", has_text="<b>deadline</b>")).to_contain_text("human · ana")
    expect(page.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_label("Your note")).to_have_value("Ignores the <b>deadline</b>")
    page.get_by_label("Your note").fill("")
    page.get_by_role("button", name="Good").click()
    expect(page.get_by_role("button", name="Good")).to_have_attribute("aria-pressed", "true")

    page.locator("#spans summary").first.click()
    form = page.locator("#spans [data-note]")
    form.get_by_label("Your note").fill("Slow")
    form.get_by_text("Another label").click()
    form.get_by_label("Name").fill("intent")
    form.get_by_label("Value or category").fill("refund")
    form.get_by_role("button", name="Save").click()
    expect(page.locator(".score", has_text="refund")).to_contain_text("one span")
    given = [s for s in shop.get(f"traces/{trace_id}")["scores"] if s["source"] == "human"]
    found = {(s["name"], s["status"], bool(s["span_id"])) for s in given if s["name"] != "helpful"}
    assert found == {
        ("good", "passed", False),
        ("intent", "scored", True),
        ("note", "scored", True),
    }


def test_hostile_text_stays_inert_through_review(page, labelling, shop):
    labelling("/review/helpful?origin=synthetic")
    page.keyboard.press("F2")
    expect(page.locator("[name=correction]")).to_have_value(scene.HOSTILE_TEXT)
    page.get_by_role("button", name="Pass").press("Enter")
    expect(page.locator("#finished")).to_be_visible()
    expect(page.locator("#verdict .text")).to_have_text(scene.HOSTILE_TEXT)
    assert labels(shop, scene.HOSTILE) == [(1, None, None)]
    assert page.evaluate("window.hacked") is None
    page.goto("/evaluators/helpful?origin=synthetic")
    expect(page.locator(".opinion .text")).to_have_text(scene.HOSTILE_TEXT)
    assert page.evaluate("window.hacked") is None


def test_read_an_experiments_verdict(page, shop):
    sentence = shop.get("experiments/wording")["sentence"]
    assert sentence.startswith("stepwise")
    page.goto("/experiments")
    page.get_by_text(sentence).click()
    expect(page.locator(".sentence")).to_have_text(sentence)
    expect(page.locator(".verdict")).to_contain_text("provisional")
    expect(page.locator(".intervals circle")).to_have_count(3)
    expect(page.locator(".chart .band")).to_have_count(1)
    expect(page.locator(".example")).to_have_count(6)
    page.locator(".chart a").last.click()
    page.wait_for_url(re.compile(r"/traces\?(?!.*difference).*until="))
    page.go_back()
    page.locator("[data-filter=metric] summary").click()
    page.get_by_role("link", name="no_uuid").click()
    expect(page.locator(".sentence")).to_contain_text("no_uuid")


def test_choose_the_control_by_keyboard(page, shop):
    page.goto("/experiments/wording")
    menu = page.locator("[data-filter=control]")
    menu.locator("summary").press("Enter")
    expect(menu.locator(".option")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    expect(menu.locator(".option").first).to_be_focused()
    page.keyboard.press("ArrowDown")
    chosen = menu.locator(".option:focus > span").inner_text()
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(f"control={chosen}"))


def test_upload_edit_download_and_delete_a_dataset(page, shop, problems):
    for number, passes in ((1, 10), (2, 7)):
        run = scene.pytest_run(number, passes)
        requests.post(f"{shop.url}/api/v1/runs", json=run).raise_for_status()
    page.goto("/datasets")
    page.get_by_role("button", name="Upload a file").click()
    content = "質問, 本文;Expected Output\n①の首都;リマ\n".encode("cp932")
    file = {"name": "cases.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("[type=file]").set_input_files(file)
    problem = page.locator("#upload [role=alert]")
    expect(problem).to_contain_text("is not utf-8 text")
    page.get_by_role("button", name="Upload", exact=True).click()
    expect(page.locator("#upload [aria-busy]")).to_have_count(0)
    assert "422" in problems.pop()
    assert "--" not in problem.inner_text()
    page.get_by_label("Encoding").select_option("shift_jis")
    page.get_by_label("Input column").select_option("質問,_本文")
    expect(page.locator("#upload td")).to_have_text(["①の首都", "–", "リマ"])
    page.get_by_role("button", name="Upload", exact=True).click()
    page.wait_for_url("/datasets/cases")

    page.keyboard.type("j\n")
    page.locator("#edit").get_by_label("Expected").fill("\nLima")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toast")).to_have_text("Saved")
    [row] = shop.get("datasets/cases/rows")["items"]
    assert (row["input"], row["expected"]) == ("①の首都", "\nLima")
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Excel").click()
    assert download.value.suggested_filename == "cases.xlsx"

    expect(page.locator(".runs circle")).to_have_count(2)
    page.get_by_role("button", name="Delete").first.click()
    page.locator("#delete").get_by_role("button", name="Delete").click()
    page.wait_for_url("/datasets")
    assert shop.request("datasets/cases/rows").status_code == 404
    page.get_by_role("row").filter(has_text="scored by right").locator("[data-main]").click()
    for cases in (".case:not(.failing)", ".case.failing"):
        expect(page.locator(cases, has_text=scene.HOSTILE_TEXT)).to_have_count(3)


def test_add_a_whole_filter_to_a_dataset(page, shop):
    page.goto("/traces?feature=support&since=all&score=no_uuid&score_status=failed")
    page.keyboard.press("a")
    page.get_by_label("Dataset, new").fill("errors")
    page.keyboard.press("Enter")
    wanted = len(shop.all_traces(feature="support", score="no_uuid", score_status="failed"))
    expect(page.locator("#toast")).to_have_text(f"Added {wanted} rows to errors")
