"""Tags, the archive, deleting, duplicating and idempotency keys."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import time_machine
from django.test import override_settings
from django.utils import timezone

from governance.models import KeptReply, TranscriptPart
from tests.support import workers


def listed(court, query=""):
    return [task["taskId"] for task in court.get(f"/api/tasks?{query}")["results"]]


def keyed(court, key, name="plan", token=None, **body):
    headers = court.headers(token) | {"Idempotency-Key": key}
    return court.request("POST", f"/api/commands/{name}", json.dumps(body), headers)[1]


def test_tags_find_tasks_in_any_case_and_stay_editable_when_the_text_is_frozen(court):
    tagged, done = court.planned(tags=["Bug", {"name": "界面", "prompt_prefix": "Keep it plain"}]), court.in_review()
    assert court.task(tagged)["tags"] == [{"name": "Bug"}, {"name": "界面", "promptPrefix": "Keep it plain"}]
    assert court.refusal("task.update", task_id=done, title="Another") == "TASK_LOCKED"
    court.do("review", task_id=done, decision="ACCEPT")
    court.do("task.update", task_id=done, tags=["bug"])
    assert listed(court, "tag=BUG") == [tagged, done]
    court.do("task.update", task_id=tagged, tags=[])
    assert listed(court, "tag=bug") == [done]
    for tags in (["a", "A"], list("abcdefghi"), ["x" * 33], [" "]):
        assert court.refusal("plan", title="x", tags=tags) == "INVALID_INPUT"


@override_settings(KINGDOM_MAX_SUBTASK_DEPTH=2)
def test_the_archive_takes_a_subtree_and_gives_back_a_branch_of_it(court):
    root = court.assigned()
    child, sibling = court.planned(parent_task_id=root), court.planned(parent_task_id=root)
    grandchild = court.planned(parent_task_id=child)
    court.do("task.archive", task_id=root)
    assert (listed(court), listed(court, "archived=true")) == ([], [root, child, sibling, grandchild])
    for name, fields in {"start": {}, "task.update": {"title": "x"}, "task.move": {"backlog": True}}.items():
        assert court.refusal(name, task_id=root, **fields) == "TASK_LOCKED"
    court.do("task.restore", task_id=child)
    assert (listed(court), court.task(root)["status"]) == ([root, child, grandchild], "ASSIGNED")


def test_deleting_erases_the_text_and_the_transcripts_and_leaves_the_events(court):
    court.use(workers.shell("echo printed"))
    task_id = court.in_review(prompt="A private matter")
    child = court.planned(parent_task_id=task_id)
    assert (court.refusal("task.delete", task_id=task_id), len(court.get("/api/snapshot")["tasks"])) == (
        "TASK_LOCKED",
        2,
    )
    before = court.get("/api/events")["events"]
    for each in (child, task_id):
        court.do("task.delete", task_id=each)
    assert court.get("/api/events")["events"][: len(before)] == before
    assert (court.get("/api/snapshot")["tasks"], listed(court, "archived=any")) == ([], [])
    assert court.refusal("review", task_id=task_id, decision="ACCEPT") == "TASK_NOT_FOUND"
    assert not TranscriptPart.objects.exists()
    browser = court.signed_in()
    for path in ("/", "/log", "/insights", "/admin/governance/claim/", "/admin/governance/execution/"):
        assert browser.get(path).status_code == 200


def test_a_duplicate_has_the_tree_and_none_of_the_history(court):
    root = court.assigned(permission="danger-full-access", tags=["bug"])
    first = court.planned("First", parent_task_id=root)
    court.planned("Second", parent_task_id=root, depends_on=[first])
    court.confirm(root)
    court.start(root)
    copy = court.do("task.duplicate", task_id=root)["task"]
    assert (copy["status"], copy["backlog"], copy["latestExecution"]) == ("CREATED", True, None)
    assert court.detail(copy["taskId"])["permission"]["needsConfirmation"]
    first_copy, second_copy = listed(court, f"parent_id={copy['taskId']}")
    assert court.task(second_copy)["dependsOn"] == [first_copy]


def test_a_repeated_key_gives_the_first_reply_and_does_nothing(court):
    first = keyed(court, "one", title="Once")
    court.do("assign", task_id=first["task"]["taskId"])
    assert (keyed(court, "one", title="Once"), len(listed(court))) == (first, 1)
    assert keyed(court, "one", title="Twice")["errorCode"] == "IDEMPOTENCY_KEY_REUSED"
    assert keyed(court, "one", token=court.token_for("CHANCELLOR"), title="Once")["task"] != first["task"]
    assert not keyed(court, "two", "assign", task_id="nothing")["ok"]
    assert keyed(court, "two", title="A refusal is not remembered")["ok"]
    secret = keyed(court, "three", "token.create", roles=["WORKER"])["token"]
    assert secret not in str(list(KeptReply.objects.values()))
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        assert keyed(court, "one", title="Twice")["ok"]


def test_racing_retries_plan_one_task(server):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: keyed(server, "same", title="Once"), range(8)))
    assert [reply["task"]["taskId"] for reply in replies] == listed(server) * 8
