"""Subtask trees and their run groups."""

import signal

import pytest
from django.test import override_settings

from governance.actions import runs
from governance.actions.entry import entering
from governance.models import Execution
from governance.rules.callers import HOST
from governance.rules.claims import Failed
from tests.support import workers
from tests.support.machine import eventually


def tree(court, children=2, **fields):
    root = court.assigned("Root", **fields)
    return root, [court.planned(f"Child {number}", parent_task_id=root) for number in range(children)]


def end(court, task_id, *ending):
    execution_id = court.task(task_id)["latestExecution"]["executionId"]
    assert court.take(execution_id)
    court.report(execution_id, *ending)


def test_a_tree_larger_than_the_limit_finishes_and_is_accepted_bottom_up(make_server, repo):
    server = make_server({"KINGDOM_CONCURRENCY": "2", "KINGDOM_MAX_SUBTASK_DEPTH": "2"}, founded=True)
    root, children = tree(server.boot().furnish(workers.shell("touch $KINGDOM_TASK_ID"), repo), 5)
    grandchild = server.planned(parent_task_id=children[0])
    server.start(root)
    group = eventually(lambda: (group := server.task(root)["runGroup"])["endedAt"] and group)
    assert (group["state"], group["size"]) == ("completed", 7)
    assert server.refusal("review", task_id=root, decision="ACCEPT") == "SUBTASKS_OPEN"
    accepted = [event["targetId"] for event in server.do("task.accept_tree", task_id=root)["emittedEvents"]]
    assert accepted == [grandchild, *children, root]
    eventually(lambda: all((repo / task_id).exists() for task_id in accepted))


def test_a_run_leaves_out_members_that_are_live_in_review_finished_or_archived(court):
    root, [live, in_review, done, archived, fresh] = tree(court, 5)
    for task_id in (live, in_review, done):
        court.do("assign", task_id=task_id)
        court.start(task_id)
    for task_id in (in_review, done):
        end(court, task_id)
    court.do("review", task_id=done, decision="ACCEPT")
    court.do("task.archive", task_id=archived)
    events = court.do("start", task_id=root)["emittedEvents"]
    assert [event["targetId"] for event in events if event["type"] == "WORKER_EXECUTION_STARTED"] == [root, fresh]


def test_a_failed_member_fails_the_group_and_running_it_again_takes_its_place(court):
    root, [good, bad] = tree(court)
    court.start(root)
    end(court, bad, Failed("It crashed."))
    end(court, root)
    assert court.task(root)["runGroup"]["state"] == "running"
    end(court, good)
    group = court.task(root)["runGroup"]
    assert (group["state"], group["detail"]) == ("failed", "“Child 1” failed. It crashed.")
    court.do("review", task_id=good, decision="ACCEPT")
    assert court.refusal("review", task_id=root, decision="ACCEPT") == "REASON_REQUIRED"
    copy = court.do("task.rerun", task_id=bad)["task"]
    assert (copy["parentTaskId"], court.task(bad)["parentTaskId"]) == (root, None)
    assert court.refusal("review", task_id=root, decision="ACCEPT", reason="Anyway") == "SUBTASKS_OPEN"


def test_folding_a_group_again_changes_nothing(court):
    root, [child] = tree(court, 1)
    execution_id = court.start(root)
    for task_id in (root, child):
        end(court, task_id)
    before = court.detail(root)
    with entering(HOST) as entry:
        runs.fold(entry, Execution.objects.require(execution_id))
    assert (before["task"]["runGroup"]["state"], court.detail(root)) == ("completed", before)


def test_a_group_ends_after_kingdom_is_killed_in_mid_run(make_server):
    server = make_server({"KINGDOM_CONCURRENCY": "1"}, founded=True)
    root, children = tree(server.boot().furnish(workers.shell("grep -q '^Root' && sleep 600 || true")))
    server.start(root)
    server.await_state(root, "RUNNING")
    server.stop(signal.SIGKILL)
    server.boot()
    assert eventually(lambda: (group := server.task(root)["runGroup"])["endedAt"] and group)["state"] == "interrupted"
    assert [server.task(child)["status"] for child in children] == ["REVIEW"] * 2


def test_a_live_member_stays_put_until_its_tree_is_settled(court):
    root, [child, _] = tree(court)
    court.start(root)
    for name in ("task.set_parent", "task.archive", "task.delete"):
        assert court.refusal(name, task_id=child) == "TASK_LOCKED"
    end(court, root)
    assert court.refusal("task.archive", task_id=root) == "TASK_LOCKED"
    court.do("task.settle", task_id=root, reason="Enough")
    run = court.task(child)["latestExecution"]
    assert (run["state"], "settled by token owner" in run["detail"]) == ("ABORTED", True)
    assert court.task(root)["runGroup"]["state"] == "interrupted"
    court.do("task.set_parent", task_id=child)


def test_a_child_inherits_at_launch_and_keeps_nothing_once_detached(court):
    second = court.seat("WORKER", command=workers.shell())
    root, [stays, leaves] = tree(court, worker=second, permission="danger-full-access")
    assert court.refusal("start", task_id=root) == "PERMISSION_UNCONFIRMED"
    court.confirm(root)
    court.do("task.set_parent", task_id=leaves)
    assert court.refusal("start", task_id=root) == "PERMISSION_UNCONFIRMED"
    court.confirm(root)
    court.start(root)
    run = court.task(stays)["latestExecution"]
    assert (run["permission"], run["workerBindingId"]) == ("danger-full-access", second)
    court.do("assign", task_id=leaves, worker_binding_id=second)
    assert court.do("start", task_id=leaves)["execution"]["permission"] == "workspace-write"


def test_one_member_that_cannot_start_refuses_the_whole_run_by_name(court):
    root, _ = tree(court)
    court.planned("The bold one", parent_task_id=root, permission="danger-full-access")
    assert court.refusal("start", task_id=root) == "PERMISSION_UNCONFIRMED"
    assert "“The bold one”" in court.ask("start", task_id=root)["message"]


def test_accepting_a_tree_is_all_or_nothing_and_only_what_was_shown(court):
    root, [first, second] = tree(court)
    court.start(root)
    for task_id in (root, first):
        end(court, task_id)
    shown = court.revision()
    assert court.refusal("task.accept_tree", task_id=root) == "SUBTASKS_OPEN"
    end(court, second)
    assert court.refusal("task.accept_tree", task_id=root, revision=shown) == "STALE_REVIEW"


@pytest.mark.parametrize("limit", [1, 3])
def test_one_rule_holds_the_depth_for_planning_and_moving(court, limit):
    with override_settings(KINGDOM_MAX_SUBTASK_DEPTH=limit):
        chain = [court.planned()]
        for _ in range(limit):
            chain.append(court.planned(parent_task_id=chain[-1]))
        assert court.refusal("plan", title="x", parent_task_id=chain[-1]) == "INVALID_PARENT"
        for parent in (court.planned(), chain[-1], chain[0], "nothing"):
            assert court.refusal("task.set_parent", task_id=chain[0], parent_task_id=parent) == "INVALID_PARENT"
