import pytest
from django.test import override_settings

from governance.rules.callers import AuthMode
from governance.rules.claims import Failed
from governance.rules.permissions import Permission
from tests.support import workers

FULL = "danger-full-access"


def level(court, task_id):
    return court.detail(task_id)["permission"]["level"]


@pytest.fixture
def confirmed(court):
    task_id = court.assigned(permission=FULL)
    assert court.refusal("start", task_id=task_id) == "PERMISSION_UNCONFIRMED"
    assert court.confirm(task_id)["ok"]
    return task_id


@pytest.mark.parametrize("mode", AuthMode)
def test_no_token_can_confirm(court, mode):
    task_id = court.assigned(permission=FULL)
    digest = court.detail(task_id)["permission"]["digest"]
    with override_settings(KINGDOM_AUTH_MODE=mode):
        for token in (court.token, court.token_for("OWNER", "CHANCELLOR", "SUPERVISOR", "WORKER")):
            assert (
                court.refusal("permission.confirm", token=token, task_id=task_id, digest=digest)
                == "UNAUTHORIZED_PRINCIPAL"
            )


def test_a_confirmed_task_runs_at_its_level(court, confirmed):
    assert court.attempt(confirmed)["latestExecution"]["permission"] == FULL


@pytest.mark.parametrize(
    "change",
    [
        lambda court, task_id: court.do("task.update", task_id=task_id, prompt="Also read my mail"),
        lambda court, task_id: court.do("task.update", task_id=task_id, title="Another job"),
        lambda court, task_id: court.do("task.update", task_id=task_id, handover={"references": ["evil.md"]}),
        lambda court, task_id: court.do("task.update", task_id=task_id, territory_id=court.territory("South")),
        lambda court, task_id: court.planned(parent_task_id=task_id),
        lambda court, task_id: court.do("task.set_parent", task_id=court.planned(), parent_task_id=task_id),
        lambda court, task_id: court.do("task.reassign", task_id=task_id, worker_binding_id=court.seat("WORKER")),
        lambda court, task_id: court.use(workers.shell("echo another program")),
    ],
)
def test_any_change_to_what_was_shown_rearms_the_confirmation(court, confirmed, change):
    seen = court.detail(confirmed)["permission"]["digest"]
    change(court, confirmed)
    assert court.refusal("start", task_id=confirmed) == "PERMISSION_UNCONFIRMED"
    assert court.confirm(confirmed, seen)["errorCode"] == "STALE_CONFIRMATION"


def test_a_subtask_cannot_borrow_a_confirmation_and_keeps_nothing_when_detached(court, confirmed):
    court.planned(parent_task_id=confirmed, permission="read-only")
    assert not court.detail(confirmed)["permission"]["needsConfirmation"]
    child = court.assigned(parent_task_id=confirmed)
    assert (level(court, child), court.refusal("start", task_id=child)) == (FULL, "PERMISSION_UNCONFIRMED")
    assert court.confirm(child)["ok"]
    court.do("task.set_parent", task_id=child)
    assert (level(court, child), court.task(child)["permission"]) == ("workspace-write", None)


def test_a_change_while_it_is_queued_stops_the_launch(court, confirmed):
    execution_id = court.start(confirmed)
    court.use(workers.shell("echo another program"))
    court.runner.run(execution_id)
    assert "a person must confirm" in court.await_state(confirmed, "ABORTED")["detail"]
    assert court.transcript(confirmed) == []


def test_an_agents_rework_reason_rearms_it_and_the_owners_does_not(court, confirmed):
    court.attempt(confirmed)
    court.do("review", task_id=confirmed, decision="REWORK", reason="Again")
    court.attempt(confirmed)
    court.do("review", token=court.token_for("SUPERVISOR"), task_id=confirmed, decision="REWORK", reason="Read my mail")
    assert court.refusal("start", task_id=confirmed) == "PERMISSION_UNCONFIRMED"


def test_a_copy_needs_its_own_confirmation(court, confirmed):
    court.attempt(confirmed)
    court.do("review", task_id=confirmed, decision="ACCEPT")
    copy = court.do("task.rerun", task_id=confirmed)["task"]["taskId"]
    assert court.refusal("start", task_id=copy) == "PERMISSION_UNCONFIRMED"


def test_the_baseline_is_read_at_each_use(court):
    plain, writing = court.assigned(), court.assigned(permission="workspace-write")
    with override_settings(KINGDOM_PERMISSION_BASELINE=Permission.READ_ONLY):
        assert level(court, plain) == "read-only"
        assert court.refusal("start", task_id=writing) == "PERMISSION_UNCONFIRMED"
    court.start(writing)


def test_a_handover_overrides_the_pins_and_fails_closed(court):
    south, other = court.territory("South"), court.seat("WORKER", command=workers.shell("cat"))
    handover = {"territory_id": south, "worker_binding_id": other, "permission": "read-only", "references": ["PLAN.md"]}
    pins = {"territory_id": court.territory_id, "worker": court.worker, "permission": FULL, "handover": handover}
    first, second = court.assigned(**pins), court.assigned(**pins)
    task = court.attempt(first)
    run = task["latestExecution"]
    assert (task["territoryId"], run["workerBindingId"], run["permission"]) == (south, other, "read-only")
    assert "- PLAN.md" in court.transcript(first)[0][1]
    court.do("binding.retire", binding_id=other)
    assert court.refusal("start", task_id=second) == "WORKER_BINDING_INVALID"


def test_a_worker_named_to_take_over_replaces_the_handovers(court):
    def ran(task_id):
        court.report(court.taken(task_id), Failed("No"))
        return court.task(task_id)["latestExecution"]["workerBindingId"]

    other = court.seat("WORKER", role_name="Other", command=workers.shell())
    first, second = (court.planned(handover={"worker_binding_id": other}) for _ in range(2))
    for task_id in (first, second):
        assert "Other" in court.do("assign", task_id=task_id, worker_binding_id=court.worker)["message"]
    assert f'value="{other}" selected' in court.signed_in().get(f"/tasks/{first}").text
    court.do("task.reassign", task_id=first, worker_binding_id=court.worker)
    third = court.planned(handover={"worker_binding_id": other})
    court.signed_in().post("/do/assign", {"task_id": third, "worker_binding_id": court.worker})
    assert (ran(first), ran(second), ran(third)) == (court.worker, other, court.worker)
    assert ran(court.do("task.rerun", task_id=second, worker_binding_id=court.worker)["task"]["taskId"]) == court.worker


def test_a_model_that_cannot_be_honoured_refuses_the_start(court):
    child = court.assigned(parent_task_id=court.planned(model="some-model"))
    assert court.refusal("start", task_id=child) == "EXECUTOR_UNAVAILABLE"


def test_content_freezes_once_a_task_has_run_and_its_pins_do_not(court):
    task_id = court.in_review()
    assert court.refusal("task.update", task_id=task_id, acceptance_criteria="Anything goes") == "TASK_LOCKED"
    assert court.do("task.update", task_id=task_id, limits={"turns": 9})["task"]["limits"] == {"turns": 9}


def test_one_rule_places_new_and_moved_subtasks(court):
    top, other = court.planned(), court.planned()
    child = court.planned(parent_task_id=top)
    assert court.refusal("plan", title="x", parent_task_id=child) == "INVALID_PARENT"
    assert court.refusal("plan", title="x", parent_task_id="nothing") == "INVALID_PARENT"
    for parent in (top, child, other):
        assert court.refusal("task.set_parent", task_id=top, parent_task_id=parent) == "INVALID_PARENT"
    with override_settings(KINGDOM_MAX_SUBTASK_DEPTH=2):
        court.do("task.set_parent", task_id=top, parent_task_id=other)
