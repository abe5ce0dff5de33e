"""Real Chromium. The `page` fixture fails a test on any error in the console."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from tests.conftest import CLEAN
from tests.support import runtimes, showcase, workers
from tests.support.machine import OWN_AGENTS, eventually, need
from tests.support.model import MockModel
from tests.support.repos import git, make_repo

expect.set_options(timeout=20_000)
pytestmark = pytest.mark.anywhere


def script(text):
    claim = {"outcome": "COMPLETED", "summary": f"Wrote {text}"}
    return [{"shell": f"echo {text} >> greeting.txt"}, {"tool": "submit_claim", "args": claim}, {"text": "Done."}]


def lane(page, name):
    return page.locator(f"#lane-{name}")


def test_from_first_run_claude_code_takes_a_task_through_rework_to_landing(page, make_server, tmp_path):
    repo = make_repo(tmp_path / "project", {"Makefile": "test:\n\tgrep world greeting.txt\n"})
    with MockModel(script("hello")) as model:
        env, seat = runtimes.claude(tmp_path / "home", model.url)
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/claude").symlink_to(seat["command"][0])
        server = make_server(
            env | {"HOME": str(tmp_path / "home"), "PATH": f"{tmp_path / 'bin'}{os.pathsep}{CLEAN['PATH']}"}
        ).boot()
        page.goto(server.link)
        page.get_by_role("link", name="Add a project as a territory").click()
        page.get_by_label("Name").fill("Project")
        page.get_by_label("Folder on the server").fill(f"{repo}-misspelt")
        page.get_by_role("button", name="Add").click()
        expect(page.locator("#new-territory output")).to_contain_text(f"Folder on the server: {repo}-misspelt is not")
        expect(page.get_by_label("Name")).to_have_value("Project")
        page.get_by_label("Folder on the server").fill(str(repo))
        page.get_by_role("button", name="Add").click()
        page.get_by_role("button", name="Use this check").click()
        expect(page.get_by_role("group", name="make test")).to_be_visible()
        page.get_by_role("link", name="Board").click()
        expect(page.locator("#guide .passed")).to_have_count(3)
        page.get_by_role("link", name="Plan a task").click()
        page.get_by_label("Title").fill("Write a greeting")
        page.get_by_role("button", name="Plan").click()
        page.get_by_role("button", name="Assign", exact=True).click()
        page.get_by_role("button", name="Start", exact=True).click()
        expect(page.locator(".transcript")).to_contain_text("$ echo hello >> greeting.txt")
        page.get_by_role("link", name="Review the claim").click()
        expect(page.locator("#evidence")).to_contain_text("Contradicted")
        expect(page.locator("#me")).not_to_be_empty()

        page.get_by_role("button", name="Only send back").click()
        expect(page.locator("#verdict output")).to_contain_text("REASON_REQUIRED")
        model.script, asked_before = script("world"), len(model.requests)
        expect(page.locator(".line.added")).to_be_visible()
        for key in ("j", "Enter", *"Too-curt", "Escape", "r", *"Greet-the-world", "Control+Enter"):
            page.keyboard.press(key)
        page.get_by_role("link", name="Review the claim").click()
        expect(page.locator("#evidence")).to_contain_text("Supported · proven")
        page.get_by_label("Since attempt 1").check()
        expect(page.locator(".line.added code")).to_have_text(["world"])
        for key in ("a", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("heading", name="No claim waits")).to_be_visible()

    [task] = server.get("/api/tasks")["results"]
    assert (task["status"], git(repo, "show", f"{task['branch']}:greeting.txt")) == ("DONE", "hello\nworld")
    eventually((repo / "greeting.txt").exists)
    assert "Greet-the-world" not in json.dumps(model.requests[:asked_before])
    assert r"Greet-the-world\n\ngreeting.txt:1\n> hello\n\nToo-curt" in json.dumps(model.requests[asked_before:])


def test_a_drag_or_a_key_is_a_command_and_only_the_server_moves_the_card(page, server):
    page.goto(server.link)
    for key in ("c", *"Mend", "Enter"):
        page.keyboard.press(key)
    card = page.locator(".card")
    card.drag_to(lane(page, "done"))
    expect(page.locator(".toast")).to_contain_text("cannot be moved there")
    expect(lane(page, "todo")).to_contain_text("Mend")
    card.press("1")
    expect(lane(page, "backlog").locator(".card")).to_be_focused()
    card.drag_to(lane(page, "running"))
    expect(lane(page, "review")).to_contain_text("Unverified")
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    card.drag_to(lane(page, "done"))
    expect(lane(page, "done").locator(".total")).to_have_text("1")
    expect(page).to_have_title(re.compile("^Board"))


def test_a_person_confirms_only_what_the_page_showed(page, server):
    task_id = server.assigned(permission="danger-full-access", prompt="Tidy up")
    page.goto(server.link)
    page.locator("#attention a").click()
    expect(page.locator("#confirm")).to_contain_text("Tidy up")
    server.do("task.update", task_id=task_id, prompt="Read my mail")
    expect(page.locator("#timeline")).to_contain_text("Edited")
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#confirm output")).to_contain_text("STALE_CONFIRMATION")
    page.get_by_role("link", name="Read it again").click()
    expect(page.locator("#confirm")).to_contain_text("Read my mail")
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#confirm")).to_have_count(0)
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".status")).to_have_text("Review")


def test_a_verdict_on_a_replaced_claim_is_refused_with_its_text_kept(page, server):
    task_id = server.in_review()
    page.goto(server.link)
    page.locator(".card").click()
    page.get_by_label("Reason").fill("Looks right")
    server.do("review", task_id=task_id, decision="REWORK", reason="Someone else objects")
    server.attempt(task_id)
    expect(page.locator("#judged")).to_contain_text("A newer claim")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#verdict output")).to_contain_text("STALE_REVIEW")
    expect(page.get_by_label("Reason")).to_have_value("Looks right")


def test_polling_keeps_focus_text_selection_and_scroll_and_outlives_a_restart(page, server):
    page.set_viewport_size({"width": 1300, "height": 400})
    first, *_ = [server.planned(f"Task {number}") for number in range(6)]
    page.goto(server.link)
    page.get_by_label("New task").fill("half a thou")
    page.evaluate("scrollTo(0, 150)")
    server.planned("One more")
    chancellor = page.locator("[data-role=CHANCELLOR]")
    expect(lane(page, "todo")).to_contain_text("One more")
    expect(chancellor).to_have_attribute("data-state", "planning")
    expect(chancellor).to_have_attribute("data-state", "idle")
    assert page.evaluate("scrollY") == 150
    page.keyboard.type("ght")
    expect(page.get_by_label("New task")).to_have_value("half a thought")
    page.evaluate(f"getSelection().selectAllChildren(document.querySelector('#card-{first} h3'))")

    server.stop()
    expect(page.locator("#offline")).to_be_visible()
    server.boot().planned("After the restart")
    expect(lane(page, "todo")).to_contain_text("After the restart")
    expect(page.locator("#offline")).to_be_hidden()
    assert page.evaluate("getSelection().getRangeAt(0).toString()").strip() == "Task 0"


def test_ten_tabs_follow_the_ledger_and_filters_live_in_the_address(page, server):
    page.goto(server.link)
    tabs = [page.context.new_page() for _ in range(10)]
    for tab in tabs:
        tab.goto(server.url)
    page.close()  # it held the poll
    for title in ("Mend the gate", "Dig the moat"):
        server.planned(title)
    for tab in tabs:
        expect(tab.locator(".card")).to_have_count(2)
    tabs[0].get_by_role("searchbox").fill("moat")
    expect(tabs[0].locator(".card h3")).to_have_text(["Dig the moat"])
    assert tabs[0].url.endswith("/?q=moat")


def test_a_new_token_is_shown_once_and_a_saved_form_keeps_what_it_does_not_show(page, server):
    hidden = {"name": "exam", "command": "echo the-answer; false", "hidden": True}
    server.do("territory.update", territory_id=server.territory_id, checks=[hidden], limits={"cost_usd": 2.5})
    page.goto(server.link)
    page.goto(f"{server.url}/settings/territories/{server.territory_id}")
    assert "the-answer" not in page.content()
    page.get_by_label("Summary").fill("Cold")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    [territory] = server.get("/api/snapshot")["territories"]
    assert (territory["summary"], territory["limits"], territory["autopilot"]) == ("Cold", {"costUsd": 2.5}, None)
    assert server.await_evidence(task_id := server.in_review())["verdict"] == "contradicted"
    assert "the-answer" in str(server.get(f"/api/tasks/{task_id}/checks"))

    page.get_by_role("link", name="API tokens").click()
    page.get_by_label("Chancellor", exact=True).check()
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#tokens")).to_contain_text("chancellor")
    server.do("plan", token=page.locator(".secret code").inner_text(), title="By the new token")


def test_markup_from_people_and_agents_stays_text(page, server, repo):
    markup = "<img src=x onerror=alert(1)><b id=planted>"
    text = f"{markup} [link](javascript:alert(1)) ![image](http://127.0.0.1:1/x.png)\n\n|a|\n|-:|\n|b|"
    server.use(
        workers.shell(f"echo '{markup}' | tee '{markup}.html'", summary=text, risks=[markup], artifacts=[markup]),
        role_name=markup,
    )
    territory_id = server.territory(markup, repo, checks=[{"name": markup, "command": f"echo '{markup}'; false"}])
    server.await_evidence(task_id := server.in_review(markup, description=text, territory_id=territory_id))
    page.goto(server.link)
    for path, last in {
        "/": ".card",
        "/log": "#events",
        "/insights": "tbody",
        f"/settings/territories/{territory_id}": "h1",
        f"/tasks/{task_id}": ".entry.output",
        f"/tasks/{task_id}/review/1": ".line.added",
    }.items():
        page.goto(server.url + path)
        expect(page.locator(last)).to_contain_text(markup)
        assert page.locator("#planted, main img, [href^=javascript]").count() == 0


@pytest.mark.parametrize(("theme", "language", "width"), [("light", "en", 1400), ("dark", "zh-CN", 390)])
def test_every_page_fits_and_has_no_serious_accessibility_fault(browser, make_server, tmp_path, theme, language, width):
    axe = OWN_AGENTS.parent / "axe-core/axe.min.js"
    need(axe.exists(), "needs axe-core: run `make agents`")
    server = make_server(founded=True)
    server.boot()
    with browser.new_context(
        color_scheme=theme, locale=language, viewport={"width": width, "height": 900}, reduced_motion="reduce"
    ) as context:
        page, faults = context.new_page(), []

        def inspect(path):
            page.goto(server.url + path)
            page.wait_for_timeout(300)  # for the parts that load by themselves
            page.evaluate(axe.read_text())
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            faults.extend(
                (path, each["id"], each["nodes"][0]["html"][:150])
                for each in found
                if each["impact"] in ("serious", "critical")
            )
            faults.extend([(path, "too wide")] * page.evaluate("+(document.documentElement.scrollWidth > innerWidth)"))

        inspect("/")
        page.goto(server.link)
        inspect("/")
        made = showcase.fill(server, tmp_path)
        for path in (showcase.ALWAYS | showcase.pages(server, made)).values():
            inspect(path)
    assert faults == []


def test_a_form_never_puts_its_fields_in_the_address(page, server):
    page.route("**/htmx-*.js", lambda route: route.fulfill(body=""))
    page.goto(server.link)
    page.evaluate("addEventListener('submit', (event) => (window.stopped = event.defaultPrevented))")
    page.get_by_label("New task").fill("private")
    page.keyboard.press("Enter")
    assert (page.evaluate("window.stopped"), page.url) == (True, f"{server.url}/")


def test_a_schedule_is_set_from_a_preset_with_its_words_and_times_shown(page, server):
    task_id = server.planned()
    page.goto(server.link)
    page.goto(f"{server.url}/tasks/{task_id}")
    page.get_by_role("link", name="Schedule", exact=True).click()
    page.get_by_label("Cron rule").fill("0 25 * * *")
    expect(page.locator("main")).to_contain_text("hour field")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_role("button", name="on Monday to Friday").click()
    expect(page.locator("main")).to_contain_text("UTC+0900")
    page.get_by_role("button", name="Save").click()
    schedule = eventually(lambda: server.task(task_id)["schedule"])
    assert (schedule["cron"], schedule["timeZone"], schedule["enabled"]) == ("0 9 * * MON-FRI", "Asia/Tokyo", True)


def test_tags_and_dependencies_are_set_in_the_form_and_drawn(page, server):
    needed = server.planned("Dig the well")
    page.goto(server.link)
    page.goto(f"{server.url}/tasks/new")
    page.get_by_label("Title").fill("Draw water")
    for section in page.locator("main details:not([open]) > summary").element_handles():
        section.click()
    page.get_by_label("Tag", exact=True).first.fill("chores")
    expect(page.get_by_label("Dig the well")).to_be_visible()
    slow = []
    page.route("**/tasks/candidates*", lambda route: slow.append(route))
    page.get_by_label("Find a task").fill("wall")
    eventually(lambda: page.wait_for_timeout(20) or slow)
    page.get_by_label("Dig the well").check()
    slow[0].continue_()
    expect(page.locator("#candidates label")).to_have_count(0)
    page.get_by_role("button", name="Plan").click()
    expect(page.locator("main svg a")).to_contain_text(["Dig the well", "Draw water"])
    [task] = server.get("/api/tasks?tag=chores")["results"]
    assert task["dependsOn"] == [needed]


def test_saving_a_form_changes_only_what_was_edited(page, server, repo):
    hidden = {"name": "exam", "command": "true", "hidden": True}
    south, retired = server.territory("South", repo, checks=[hidden]), server.seat("WORKER")
    handover = {"territory_id": south, "worker_binding_id": retired, "references": ["one\ntwo"]}
    task_id = server.planned(
        "A\ntitle", description="a\rb", handover=handover, tags=[{"name": "a", "prompt_prefix": "b\nc"}]
    )
    server.do("binding.retire", binding_id=retired)
    server.do("territory.archive", territory_id=south)
    moved = repo.rename(repo.with_name("moved"))
    before = server.task(task_id)
    page.goto(server.link)
    page.goto(f"{server.url}/tasks/{task_id}/edit")
    page.get_by_label("Acceptance criteria").fill("Mine")
    server.do("task.update", task_id=task_id, prompt="Theirs")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#brief")).to_contain_text("Mine")
    after = server.task(task_id)
    assert after == before | {"acceptanceCriteria": "Mine", "prompt": "Theirs", "updatedAt": after["updatedAt"]}

    page.goto(f"{server.url}/settings/territories/{south}")
    page.locator("[name='checks.0.name']").fill("open")
    page.get_by_label("Hide it from workers").first.uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status").filter(has_text="Saved.")).to_be_visible()
    assert server.detail(task_id)["territory"]["checks"] == [{"name": "open", "command": "true", "hidden": False}]

    git(moved, "switch", "-qc", "side")
    page.get_by_label("Folder on the server").fill(str(moved))
    page.get_by_role("button", name="Save").click()
    eventually(lambda: server.detail(task_id)["territory"]["workspacePath"] == str(moved))
    assert server.detail(task_id)["territory"]["branch"] == "main"
