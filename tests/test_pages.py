"""What needs no browser: people, translations, counts and the size of pages."""

import gzip
import re
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext
from django.utils import timezone, translation

from governance.actions import reports
from governance.rules.events import EventType
from governance.rules.states import Role
from stage.projection import GESTURES
from stage.views import sentences, visual_map, vocabulary
from tests.support import catalogue, workers
from tests.support.machine import ROOT

PASSWORD = "correct horse battery"


@pytest.fixture
def ada(court):
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):  # the real one is slow
        court.signed_in().post("/do/person.add", {"username": "Ada", "password": PASSWORD, "roles": "CHANCELLOR"})
        yield Client(HTTP_HOST="localhost")


def sign_in(browser, password=PASSWORD):
    return browser.post("/login/", {"username": "ada", "password": password}).status_code


def test_a_person_can_do_what_their_roles_allow_until_they_are_removed(court, ada):
    assert court.refusal("person.add", username="bob", password="password123") == "INVALID_INPUT"
    assert sign_in(ada) == 302
    assert ada.post("/do/plan", {"title": "By Ada"}).status_code == 200
    [task] = court.get("/api/tasks")["results"]
    assert "UNAUTHORIZED_PRINCIPAL" in ada.post("/do/assign", {"task_id": task["taskId"]}).text
    assert [ada.get(path).status_code for path in ("/settings/tokens", "/admin/")] == [403, 302]
    court.do("person.remove", username="ada")
    assert (ada.get("/").status_code, sign_in(ada)) == (401, 401)
    assert PASSWORD not in str(court.get("/api/events"))


def test_watchers_share_a_redraw_that_is_as_new_as_the_log_and_fits_their_roles(court, ada):
    sign_in(ada)
    court.taken(court.assigned())
    owner, redraw = court.signed_in(), {"headers": {"HX-Request": "true"}}
    with time_machine.travel(timezone.now(), tick=False):
        drawn, other = owner.get("/", **redraw), court.signed_in()
        with CaptureQueriesContext(connection) as asked:
            assert other.get("/", **redraw).text == drawn.text
        assert "governance_task" not in str(asked.captured_queries)
        for_ada = ada.get("/", **redraw).text
        assert ("Settings" in drawn.text, "Settings" in for_ada, ">ada<" in for_ada.lower()) == (True, False, False)
        court.planned("Just now")
        assert "Just now" in owner.get("/", **redraw).text


def test_no_token_can_make_itself_a_person(court, ada):
    for name, username in (("person.add", "eve"), ("person.update", "owner")):
        assert court.refusal(name, username=username, password=PASSWORD) == "UNAUTHORIZED_PRINCIPAL"


def test_guessing_a_password_is_throttled(ada):
    assert [sign_in(ada, "wrong") for _ in range(6)] + [sign_in(ada)] == [401] * 5 + [429] * 2
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert sign_in(ada) == 302


def test_changing_a_password_needs_the_old_one(ada):
    sign_in(ada)
    assert [
        ada.post("/account", {"old": old, "new": "a longer new phrase"}).status_code for old in ("x", PASSWORD)
    ] == [409, 200]
    assert (ada.get("/").status_code, sign_in(Client(HTTP_HOST="localhost"))) == (200, 401)


def test_a_form_leads_nowhere_but_here(court):
    answer = court.signed_in().post("/do/plan", {"title": "x", "next": "https://elsewhere.example/"})
    assert (answer.status_code, answer.get("HX-Redirect")) == (200, None)


def test_every_message_has_its_chinese():
    """If this fails, add the messages to django.po and run `make messages`."""
    with translation.override("zh-hans"):
        missing = {each for each in catalogue.labels() if translation.gettext(each) == each}
        known = translation.trans_real.catalog()._catalog
    missing |= {each for each in catalogue.sentences() if sentences.CONTEXT + each not in known}
    assert missing - catalogue.NOT_FOR_READERS == set()
    assert set(EventType) - vocabulary.LABELS.keys() == set()


def test_a_chinese_reader_gets_stored_verdicts_and_refusals_in_chinese_and_the_api_does_not(bare_court, repo):
    court = bare_court.furnish(path=repo, checks=[{"name": "unit", "command": "exit 3"}])
    court.evidence(task_id := court.assigned())
    reader = court.signed_in(headers={"Accept-Language": "zh-CN"})
    assert (
        "执行者声称已完成。“unit”未通过，退出码为 3，改动之前也未通过。"
        in reader.get(f"/tasks/{task_id}/review/1").text
    )
    assert "退回须填写理由。" in reader.post("/do/review", {"task_id": task_id, "decision": "REWORK"}).text
    assert "The worker claims success." in reader.get(f"/api/tasks/{task_id}").text


def test_times_are_in_the_readers_zone(court):
    with time_machine.travel(timezone.now().replace(hour=1, minute=2), tick=False):
        task_id, reader = court.planned(), court.signed_in()
        reader.cookies["kingdom_zone"] = "Asia/Shanghai"
        assert ">09:02</time>" in reader.get(f"/tasks/{task_id}").text


def test_every_look_is_different_and_is_in_the_sprite():
    looks = [*visual_map.LOOKS.values(), visual_map.GETTING_READY_TO_REST, visual_map.QUEUED, visual_map.ON_HOLD]
    assert len({(look.scenery, look.prop) for look in looks}) == len(looks)
    assert {pose for role in Role for pose in GESTURES[role].values()} <= visual_map.LOOKS.keys()
    drawn = set(re.findall(r'id="([\w-]+)"', (ROOT / "static" / visual_map.SPRITE).read_text()))
    assert {part for look in looks for part in (look.face, look.scenery, look.prop) if part} <= drawn


def test_the_board_has_true_counts_and_pages_through_a_column(court):
    south = court.territory("South")
    planned = [court.planned(f"Task {number}", territory_id=south) for number in range(25)]
    court.do("task.move", task_id=planned[0], backlog=True)
    court.do("task.update", task_id=planned[1], territory_id=court.territory_id)
    browser, path, seen = court.signed_in(), f"?territory={south}", []
    while path:
        text = browser.get(f"/{path}").text
        assert re.findall(r'class="total">(\d+)', text) == ["1", "23", "0", "0", "0", "0"]
        seen += re.findall(r'data-task="(.+?)"', text)[1:]
        path = (older := re.search(r'href="(\S+)#lane-todo">Older', text)) and older[1].replace("&amp;", "&")
    assert seen == planned[:1:-1]


@pytest.mark.anywhere
def test_a_huge_diff_and_a_huge_transcript_come_in_small_parts(bare_court, repo):
    court = bare_court.furnish(
        workers.shell("seq 20000 > 0-long.txt; for n in $(seq 9999); do echo $n > f$n.py; done"), repo
    )
    task_id, browser = court.in_review(), court.signed_in(headers={"Accept-Encoding": "gzip"})
    execution_id = court.task(task_id)["latestExecution"]["executionId"]
    reports.transcribe(
        execution_id, {100 + number: [["output", f"{number:7}\n" * 4000]] for number in range(3200)}, range(0)
    )

    def read(path):
        text = gzip.decompress(browser.get(path).content).decode()
        assert len(text) < 150_000
        return text

    assert all(read(path) for path in ("/", f"/tasks/{task_id}", f"/tasks/{task_id}/review/1"))
    first = read(f"/tasks/{task_id}/diff")
    assert ("Files changed: 10,000" in first, "More files" in first, "More lines" in first) == (True, True, True)
    assert "<code>300</code>" in read(f"/tasks/{task_id}/diff/lines?line=300")
    end = read(f"/executions/{execution_id}/transcript")
    assert ("   3199" in end, "Earlier" in end) == (True, True)
