import json
import os
import re

from playwright.sync_api import expect

from tests.conftest import CLEAN
from tests.support.machine import own_agent
from tests.support.model import MockModel
from tests.support.repos import git

expect.set_options(timeout=30_000)


def script(text):
    claim = {"outcome": "COMPLETED", "summary": f"Wrote {text}"}
    return [{"shell": f"echo {text} >> greeting.txt"}, {"tool": "submit_claim", "args": claim}, {"text": "Done."}]


def test_claude_code_takes_a_task_through_rework_to_done(page, make_server, repo, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/claude").symlink_to(own_agent("claude"))
    with MockModel(script("hello")) as model:
        server = make_server(
            {
                "PATH": f"{tmp_path / 'bin'}{os.pathsep}{CLEAN['PATH']}",
                "ANTHROPIC_BASE_URL": model.url,
                "ANTHROPIC_API_KEY": "dummy-key-for-tests",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        ).boot()
        page.goto(server.link)
        page.locator("#new-territory").get_by_label("Name").fill("Project")
        page.get_by_label("Folder on the server").fill(str(repo))
        page.get_by_role("button", name="Add territory").click()
        expect(page.locator("#plan select")).to_contain_text("Project")
        page.get_by_label("Title").fill("Write a greeting")
        page.get_by_role("button", name="Plan").click()
        page.get_by_role("button", name="Assign").click()
        page.get_by_role("button", name="Start").click()
        expect(page.locator(".task")).to_contain_text("Attempt 1 claims COMPLETED: Wrote hello")

        page.get_by_role("button", name="Rework").click()
        expect(page.locator(".task output")).to_contain_text("REASON_REQUIRED")
        model.script, asked_before = script("world"), len(model.requests)
        page.get_by_label("Reason").fill("Greet the whole world")
        page.get_by_role("button", name="Rework").click()
        page.get_by_role("button", name="Start").click()
        expect(page.locator(".task")).to_contain_text("Attempt 2 claims COMPLETED: Wrote world")
        page.get_by_role("button", name="Accept").click()
        expect(page.locator(".task .status")).to_have_text("DONE")

    [task] = server.get("/api/tasks")["results"]
    assert git(repo, "show", f"{task['branch']}:greeting.txt") == "hello\nworld"
    assert "Greet the whole world" not in json.dumps(model.requests[:asked_before])
    assert "Greet the whole world" in json.dumps(model.requests[asked_before:])


def test_polling_shows_changes_as_text_and_keeps_what_is_being_typed(page, server):
    page.goto(server.link)
    page.get_by_label("Description").fill("half a thou")
    server.planned("<img src=x onerror=alert(1)>")
    expect(page.locator(".task h3")).to_have_text("<img src=x onerror=alert(1)>")
    chancellor = page.locator("[data-role=CHANCELLOR]")
    expect(chancellor).to_have_class(re.compile("planning"))
    expect(chancellor).to_have_class(re.compile("idle"), timeout=8000)
    page.keyboard.type("ght")
    expect(page.get_by_label("Description")).to_have_value("half a thought")

    server.stop()
    expect(page.locator("#offline")).to_be_visible()
    server.boot().planned("After the restart")
    expect(page.locator(".task h3").first).to_have_text("After the restart")
    expect(page.locator("#offline")).to_be_hidden()
