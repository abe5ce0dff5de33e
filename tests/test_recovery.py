"""Real servers, killed at awkward moments."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count

import psutil
import pytest
import time_machine
from django.db import OperationalError, connection
from django.utils import timezone
from huey.contrib.djhuey import HUEY

from governance.actions import reports
from governance.doorbell import DoorbellHuey
from governance.runtime import endurance
from governance.runtime.runner import Runner
from tests.support import workers
from tests.support.machine import eventually, processes_with
from tests.support.repos import git
from tests.support.services import free_port


@pytest.fixture
def hanging(server, repo, word):
    """A task whose first attempt hangs, with a detached grandchild."""
    script = (
        f'echo "$KINGDOM_ATTEMPT" >> log; if [ "$KINGDOM_ATTEMPT" = 1 ]; then {workers.lingering(word)}; sleep 99; fi'
    )
    server.use([*workers.shell(script), word])
    task_id = server.assigned(territory_id=server.territory("Repo", repo))
    server.start(task_id)
    eventually(lambda: any(process.info["cmdline"][2].startswith("while") for process in processes_with(word)))
    return task_id


def consumer_of(server):
    [consumer] = psutil.Process(server.process.pid).children()
    return consumer


@pytest.mark.parametrize("victims", ["server", "server and consumer", "consumer", "politely"])
def test_when_kingdom_dies_its_worker_dies_and_the_task_can_go_on(server, repo, hanging, word, victims):
    consumer = consumer_of(server)
    if "consumer" in victims:
        consumer.kill()
    if victims != "consumer":
        server.stop(signal.SIGTERM if victims == "politely" else signal.SIGKILL)
    eventually(lambda: not processes_with(word))
    if victims != "consumer":
        eventually(lambda: not consumer.is_running() or consumer.status() == "zombie")
        server.boot()
        assert server.task(hanging)["latestExecution"]["state"] == "ABORTED"

    server.await_state(hanging, "ABORTED")
    assert server.task(hanging)["status"] == "RUNNING"
    [stop] = [event for event in server.get("/api/events")["events"] if event["type"] == "SESSION_STOPPED"]
    assert (stop["payload"]["reason"], stop["payload"]["previous_state"]) == ("reclaimed-on-load", "RUNNING")
    task = server.attempt(hanging)
    assert (task["status"], task["latestClaim"]["attemptNo"]) == ("REVIEW", 2)
    assert git(repo, "show", f"{task['branch']}:log") == "1\n2"


def test_a_detached_grandchild_stops_on_pause_and_is_gone_after_an_abort(server, hanging, word):
    def stopped():
        return {process.info["status"] == "stopped" for process in processes_with(word)}

    execution_id = server.task(hanging)["latestExecution"]["executionId"]
    asked = server.do("execution.pause", execution_id=execution_id)["execution"]
    assert (asked["state"], asked["pausePending"]) == ("RUNNING", True)
    assert server.await_state(hanging, "PAUSED")["pausePending"] is False
    assert stopped() == {True}

    server.do("execution.resume", execution_id=execution_id)
    eventually(lambda: stopped() == {False})
    server.do("execution.pause", execution_id=execution_id)
    server.await_state(hanging, "PAUSED")
    server.do("execution.abort", execution_id=execution_id)
    eventually(lambda: not processes_with(word))
    assert server.attempt(hanging)["status"] == "REVIEW"


def test_no_process_outlives_a_normal_end(court, word):
    court.use(workers.shell(f"{workers.lingering(word)}; sleep 99 &"))
    court.in_review()
    assert processes_with(word) == []


def test_only_a_dead_runners_execution_is_reclaimed_however_long_the_machine_has_slept(court):
    queued, ours, orphan = tasks = [court.assigned() for _ in range(3)]
    court.start(queued)
    court.taken(ours)
    dead = Runner()
    dead.lease.refresh()
    assert reports.take(court.start(orphan), dead.id)
    os.close(dead.lease._life)
    with time_machine.travel(timezone.now() + timedelta(hours=9)):
        court.runner.beat()
        court.runner.sweep()
    assert [court.task(task_id)["latestExecution"]["state"] for task_id in tasks] == ["STARTING", "RUNNING", "ABORTED"]
    assert [each["runnerId"] for each in court.get("/api/runners")["results"]] == [court.runner.id]


def test_a_lost_message_is_rung_again_and_a_repeated_one_does_nothing(court):
    execution_id = court.start(task_id := court.assigned())
    HUEY.flush()
    court.runner.sweep()
    assert [message.args for message in HUEY.pending()] == [(execution_id,)]
    court.runner.run(execution_id)
    before = court.detail(task_id)
    court.runner.run(execution_id)
    assert court.detail(task_id) == before


def test_more_work_than_slots_is_queued_and_all_gets_done(server, repo):
    territory_id = server.territory("Repo", repo)
    tasks = [server.assigned(territory_id=territory_id) for _ in range(12)]
    with ThreadPoolExecutor(12) as pool:
        assert [task["status"] for task in pool.map(server.attempt, tasks)] == ["REVIEW"] * 12


def test_many_waiting_callers_hold_no_thread_and_all_hear_of_a_change(server):
    revision = server.revision()
    assert server.get(f"/api/events?since={revision}&wait=0.1")["events"] == []
    with ThreadPoolExecutor(40) as pool:
        waits = [pool.submit(server.get, f"/api/events?since={revision}&wait=100") for _ in range(40)]
        eventually(lambda: len(psutil.Process(server.process.pid).net_connections()) > 40)
        assert not any(wait.done() for wait in waits)
        server.planned()
        assert {wait.result(30)["events"][0]["type"] for wait in waits} == {"TASK_PLANNED"}


@pytest.mark.anywhere
def test_an_attempt_outlives_a_loss_of_the_database_at_any_of_its_statements(bare_court, repo, monkeypatch):
    court = bare_court.furnish(workers.shell("touch made"), repo, checks=[{"name": "unit", "command": "true"}])
    monkeypatch.setattr(endurance, "REST_SECONDS", 0)
    for unlucky in count():
        execution_id, statements = court.start(task_id := court.assigned()), count()

        def fail_once(execute, *statement, unlucky=unlucky, statements=statements):
            if next(statements) == unlucky:
                raise OperationalError("the connection is lost")
            return execute(*statement)

        with connection.execute_wrapper(fail_once), suppress(OperationalError):
            court.runner.run(execution_id)
        court.runner.run(execution_id)  # as a sweep would, if it was never taken
        run = court.task(task_id)["latestExecution"]
        assert run["state"] == "COMPLETED", (unlucky, run["detail"])
        if next(statements) <= unlucky:
            break
    assert unlucky > 20


@pytest.mark.anywhere
def test_a_message_that_was_taken_is_seen_through_although_its_queue_is_gone():
    huey, done = DoorbellHuey("lost", url=f"redis://127.0.0.1:{free_port()}", results=False), []
    huey.execute(huey.task(name="note")(lambda: done.append(True)).s())
    assert done
