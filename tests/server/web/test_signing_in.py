import json
import re

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect

from spanjury_server.access.keys import Keys
from tests.payloads import chat, request_body, trace_id
from tests.servers import eventually

pytestmark = pytest.mark.xdist_group("web")


def test_sign_in_label_under_the_keys_name_and_sign_out(browser, serve):
    keys = Keys.from_environment(
        {"SPANJURY_REVIEW_KEY_ANA": "anas-key", "SPANJURY_INGEST_KEY": "the-apps"}
    )
    server = serve(keys=keys)
    empty = requests.get(f"{server.url}/traces", headers={"Authorization": "Bearer anas-key"})
    assert "SPANJURY_API_KEY" in empty.text
    server.export(request_body([chat(1)]), authorization="Bearer the-apps")
    eventually(lambda: server.services.db.query("SELECT 1 FROM traces"))
    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        assert page.goto("/review/good").status == 401
        page.get_by_label("Your key").fill("a guess")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("This server has no such key.")
        page.get_by_label("Your key").fill("anas-key")
        page.keyboard.press("Enter")
        page.get_by_role("dialog").get_by_label("Your name,").fill("Bo")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Because.").first).to_be_visible()
        cookies = context.cookies()
        context.clear_cookies()
        page.keyboard.type("1\n")
        expect(page.locator("#problem")).to_contain_text("Sign in again in another tab")
        context.add_cookies(cookies)
        with page.expect_response("**/api/v1/scores"):
            page.keyboard.type("1\n")
        [label] = context.request.get(f"/api/v1/traces/{trace_id(1)}").json()["scores"]
        assert (label["source"], label["author"]) == ("human", "ana/Bo")
        page.goto("/traces")
        # Playwright turns the back-forward cache off, so the page is sent that cache's events.
        send_event = "name => dispatchEvent(new PageTransitionEvent(name, {persisted: true}))"
        page.evaluate(send_event, "pagehide")
        assert "Because." not in page.content()
        with page.expect_navigation():
            page.evaluate(send_event, "pageshow")
        page.get_by_role("button", name="Sign out ana").click()
        expect(page.get_by_label("Your key")).to_be_visible()
        assert page.go_back().status == 401
        expect(page.get_by_text("Because.")).to_have_count(0)
        context.add_cookies(cookies)
        assert context.request.get("/api/v1/summary").status == 401


def test_a_read_key_is_offered_only_what_it_may_use(browser, serve, model):
    keys = Keys.from_environment({"SPANJURY_READ_KEY": "look", "SPANJURY_ADMIN_KEY": "all"})
    judge = {"model": "m", "rubric": "r", "base_url": model(lambda _: '{"score": 1}')}
    server = serve(f"evaluators: [{{name: good, judge: {json.dumps(judge)}}}]", keys=keys)
    admin = {"Authorization": "Bearer all"}
    server.export(request_body([chat(1, user="ana"), chat(2)]), **admin)
    requests.post(f"{server.url}/api/v1/datasets/cases/rows", '{"input": "Hi"}', headers=admin)
    eventually(lambda: len(server.services.db.query("SELECT 1 FROM traces FINAL")) == 2)
    writes = "[data-add], [href^='/review'], dialog:not(#keys) button:not([data-closes])"
    pages = f"/ /traces/{trace_id(1)} /explore /evaluators /evaluators/good /datasets /traces"
    for path in pages.split():
        assert re.search(
            '<dialog id="(?!keys)|/review', requests.get(server.url + path, headers=admin).text
        )
    with browser.new_context(
        base_url=server.url, extra_http_headers={"Authorization": "Bearer look"}
    ) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        for path in pages.split():
            assert page.goto(path).ok
            assert page.locator(f"{writes}, [data-opens]").count() == 0, path

        page.goto("/traces?user=ana&since=all&sort=cost")
        page.get_by_text("Export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Traces CSV").click()
        assert download.value.suggested_filename == "traces.csv"
        assert [*pd.read_csv(download.value.path())["trace_id"]] == [trace_id(1)]

        page.goto("/datasets/cases")
        page.get_by_role("button", name="Hi").click()
        expect(page.get_by_label("Input")).not_to_be_editable()
        assert (page.locator(writes).count(), errors) == (0, [])


def test_an_admin_makes_a_key_sees_it_once_and_revokes_it(browser, serve):
    server = serve(keys=Keys.from_environment({"SPANJURY_ADMIN_KEY": "all"}))
    admin = {"Authorization": "Bearer all"}
    with browser.new_context(base_url=server.url, extra_http_headers=admin) as context:
        page = context.new_page()
        page.goto("/keys")
        page.get_by_role("button", name="New key").click()
        page.get_by_label("Name, which").fill("<i>ci")
        page.get_by_role("combobox", name="Role").select_option("read")
        page.get_by_role("button", name="Make the key").click()
        expect(page.locator("#secret")).to_contain_text("sk-spanjury-")
        key = page.locator("#secret").inner_text()

        def read_status():
            headers = {"Authorization": f"Bearer {key}"}
            return requests.get(f"{server.url}/api/v1/datasets", headers=headers).status_code

        assert read_status() == 200
        page.get_by_role("button", name="Done").click()
        page.get_by_role("button", name="Revoke <i>ci").click()
        assert key not in page.content()
        page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("No key has been made here")).to_be_visible()
        assert read_status() == 401
        page.get_by_role("link", name="Audit log").click()
        expect(page.get_by_role("row").nth(1)).to_contain_text("revoke key <i>ci (read,")


def test_a_tab_writes_nothing_to_the_project_that_another_tab_signed_in_to(browser, serve):
    server = serve("projects: {shop: {}}")
    server.set_keys(SPANJURY_ADMIN_KEY="admins")
    admin = {"Authorization": "Bearer admins"}
    wanted = {"name": "ana", "role": "edit", "project": "shop"}
    made = requests.post(f"{server.url}/api/v1/keys", json=wanted, headers=admin).json()
    with browser.new_context(base_url=server.url) as context:
        first, second = context.new_page(), context.new_page()
        for page, key in ((first, "admins"), (second, made["key"])):
            page.goto("/sign-in")
            page.get_by_label("Your key").fill(key)
            page.keyboard.press("Enter")
            page.get_by_role("link", name="Prompts").click()
            page.get_by_role("link", name="New prompt").click()
            page.wait_for_load_state()
        first.get_by_label("Name").fill("greeting")
        first.get_by_label("Template").fill("Hello")
        with first.expect_response("**/versions") as saving:
            first.get_by_role("button", name="Save as a new version").click()
        assert saving.value.status == 403
        assert context.request.get("/p/shop/api/v1/prompts").json()["items"] == []
