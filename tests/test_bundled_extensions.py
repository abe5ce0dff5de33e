"""The two bundled extensions, with the real host and scripted outside services."""

import hashlib
import hmac
import json
import time
from datetime import UTC, datetime

import pytest
import time_machine
from django.test import override_settings

from governance import extensions
from governance.rules.claims import Failed
from stage.extensions.service import Service
from tests.support import workers
from tests.support.github import MockGitHub, Recorder

pytestmark = pytest.mark.anywhere


def switched_on(court, name, **settings):
    """Returns a function that runs one round of it, and gives its fault."""
    court.do("extension.update", extension_id=name, enabled=True, settings=settings)
    service = Service(name, extensions.load(name))

    def run():
        service.catch_up()
        return service.call("poll").get("fault")

    return run


@pytest.fixture
def github(court):
    with MockGitHub() as mock:
        mock.sync = switched_on(court, "github", repository="acme/app", token=mock.TOKEN, api=mock.url)
        yield mock


def tasks(court):
    return {task["title"]: task for task in court.get("/api/tasks?limit=1000")["results"]}


def test_both_are_off_until_the_owner_switches_them_on(court):
    assert "GitHub issues" in court.signed_in().get("/settings/extensions").text
    assert [each["enabled"] for each in court.get("/api/extensions")["results"]] == [False, False]
    refusal = court.refusal(
        "extension.update", token=court.token_for("CHANCELLOR"), extension_id="github", enabled=True
    )
    assert refusal == "UNAUTHORIZED_PRINCIPAL"


def test_labelled_issues_of_every_page_become_backlog_tasks_once(court, github):
    for number in range(1, 104):
        github.put(number)
    github.put(1, labels=["question"])
    github.put(2, pull_request={})
    assert github.sync() is None
    assert (len(found := tasks(court)), {task["backlog"] for task in found.values()}) == (101, {True})
    assert "#103" in court.signed_in().get(f"/tasks/{found['Issue 103']['taskId']}").text

    court.do("task.delete", task_id=found["Issue 3"]["taskId"])
    court.do("task.move", task_id=found["Issue 4"]["taskId"], backlog=False)
    court.do("task.update", task_id=found["Issue 5"]["taskId"], description="Mine")
    court.do("task.update", task_id=found["Issue 7"]["taskId"], acceptance_criteria="Mine")
    for number in (3, 4, 5, 6, 7):
        github.put(number, title=f"Edited {number}")
    github.sync()
    assert [title for title in tasks(court) if "Edited" in title] == ["Edited 6"]
    asked = len(github.requests)
    assert (github.sync(), len(github.requests), len(tasks(court))) == (None, asked + 1, 100)


def test_the_outcome_is_written_back_once_and_holds_none_of_the_agents_words(court, github, repo):
    court.do("territory.update", territory_id=court.territory_id, workspace_path=str(repo))
    court.use(workers.shell("touch fixed", summary="The password is hunter2"))
    github.put(1)
    github.sync()
    court.do("assign", task_id=(task_id := tasks(court)["Issue 1"]["taskId"]))
    court.report(court.taken(task_id), Failed("It crashed."))
    github.loses_an_answer = True
    assert "502" in github.sync()
    court.attempt(copy := court.do("task.rerun", task_id=task_id)["task"]["taskId"])
    court.do("review", task_id=copy, decision="ACCEPT")
    assert (github.sync(), github.issues[1]["state"]) == (None, "open")
    court.do_chores()
    github.sync()
    failed, accepted = (comment["body"] for comment in github.issues[1]["said"])
    assert ("failed" in failed, court.task(copy)["landing"]["commit"] in accepted) == (True, True)
    assert (github.issues[1]["state"], "hunter2" in accepted) == ("closed", False)


def test_kept_work_closes_its_issue_when_it_lands_even_if_another_issue_cannot_be_taken(court, github, repo):
    court.do("territory.update", territory_id=court.territory_id, workspace_path=str(repo), landing="branch")
    court.use(workers.shell("touch fixed"))
    github.put(1)
    github.sync()
    court.do("assign", task_id=(task_id := tasks(court)["Issue 1"]["taskId"]))
    court.attempt(task_id)
    court.do("review", task_id=task_id, decision="ACCEPT")
    assert (github.sync(), github.sync(), len(github.issues[1]["said"])) == (None, None, 1)
    court.do("task.land", task_id=task_id)
    court.do_chores()
    court.territory("South")
    github.put(2)
    assert "several territories" in github.sync()
    assert (github.issues[1]["state"], "It landed as" in github.issues[1]["said"][1]["body"]) == ("closed", True)


def test_each_kind_of_rate_limit_is_waited_out(court, github):
    with time_machine.travel(time.time(), tick=False) as clock:
        for mishap, seconds in [
            (lambda: (403, {"Retry-After": 30}, {}), 30),
            (lambda: (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 500}, {}), 499),
            (lambda: (429, {}, {"message": "You have exceeded a secondary rate limit"}), 60),
        ]:
            github.mishaps = [mishap()]
            github.sync()
            clock.shift(seconds - 1)
            asked = len(github.requests)
            assert ("asked for a pause" in github.sync(), len(github.requests)) == (True, asked)
            clock.shift(3)
            assert github.sync() is None


def test_the_token_goes_to_no_other_address_and_is_never_shown(court, github):
    with Recorder() as other:
        github.mishaps = [(200, {"Link": f'<{other.url}/next>; rel="next"'}, [])]
        assert ("another address" in github.sync(), other.requests) == (True, [])
    github.mishaps = [(401, {}, {"message": f"Bad credentials: {github.TOKEN}"})]
    reply = court.ask("extension.action", extension_id="github", action="sync")
    shown = (
        str([reply, court.get("/api/extensions"), court.get("/api/events")])
        + court.signed_in().get("/settings/extensions").text
    )
    assert ("answered 401" in reply["message"], github.TOKEN in shown) == (True, False)


def test_a_need_is_sent_once_to_each_address_signed_and_again_only_where_it_failed(court):
    with Recorder() as hook, Recorder() as chat:
        apprise = chat.url.replace("http", "json", 1)
        poll = switched_on(court, "notifications", webhook=hook.url, signing_secret="s3cret", apprise=apprise)
        fleeting, task_id = court.in_review("Gone in a moment"), court.in_review("Call @everyone")
        poll()
        court.do("review", task_id=fleeting, decision="ACCEPT")
        hook.mishaps = [(500, {}, {})]
        assert "The webhook: it answered 500" in poll()
        time.sleep(2.1)
        assert (poll(), poll()) == (None, None)
    [message], [_, delivery] = [json.loads(each.raw)["message"] for each in chat.requests], hook.requests
    assert (task_id in message, "@everyone" in message, fleeting in message) == (True, False, False)
    stamp, signature = (part.partition("=")[2] for part in delivery.headers["X-Kingdom-Signature"].split(","))
    assert signature == hmac.new(b"s3cret", f"{stamp}.".encode() + delivery.raw, hashlib.sha256).hexdigest()
    assert [(need["kind"], need["taskId"]) for need in json.loads(delivery.raw)["needs"]] == [("review", task_id)]


def test_a_need_that_comes_back_is_sent_again(court):
    with Recorder() as hook:
        poll = switched_on(court, "notifications", webhook=hook.url, signing_secret="s")
        task_id = court.assigned(permission="danger-full-access")
        for step in (poll, lambda: court.confirm(task_id), lambda: court.do("task.update", task_id=task_id, title="B")):
            step()
            assert (poll(), poll()) == (None, None)
    assert len(hook.requests) == 2


@override_settings(TIME_ZONE="UTC")
def test_the_digest_comes_once_a_day_at_its_hour_unless_the_day_was_empty(court):
    with Recorder() as hook, time_machine.travel(datetime(2027, 6, 7, 12, tzinfo=UTC), tick=False) as clock:
        poll, sent = switched_on(court, "notifications", webhook=hook.url, signing_secret="s", digest_hour="8"), []
        poll()
        court.do("review", task_id=court.in_review(), decision="ACCEPT")
        for hours in (19, 1, 1, 24):
            clock.shift(hours * 3600)
            poll()
            sent.append(len(hook.requests))
    assert (sent, json.loads(hook.requests[0].raw)["text"]) == ([0, 1, 1, 1], "1 accepted, 0 failed, 0 waiting.")
