"""Limits, holds and the queue."""

import time
from datetime import timedelta

import psutil
import pytest
import time_machine
from django.utils import timezone

from governance.actions import holds, reports
from governance.executors.agent import refused
from governance.models import Execution
from governance.rules.limits import Usage
from tests.support import workers
from tests.support.machine import eventually, processes_with


@pytest.mark.parametrize(
    ("limits", "script", "cause"),
    [
        ({"seconds": 1}, "while :; do echo busy; sleep 0.1; done", "1 seconds is"),
        ({"silence_seconds": 1}, "sleep 99", "silence"),
    ],
)
def test_a_spent_limit_interrupts_and_leaves_no_process(server, word, limits, script, cause):
    server.use(workers.bare(f"{workers.lingering(word)}; {script}"))
    task = server.attempt(server.assigned(limits=limits))
    assert (task["status"], task["latestExecution"]["state"], processes_with(word)) == ("RUNNING", "ABORTED", [])
    assert cause in task["latestExecution"]["detail"]


def test_time_spent_paused_is_free(server):
    server.use(workers.shell("echo begun; sleep 1; sleep 0.1"))
    execution_id = server.start(task_id := server.assigned(limits={"seconds": 3}))
    server.await_state(task_id, "RUNNING")
    server.do("execution.pause", execution_id=execution_id)
    server.await_state(task_id, "PAUSED")
    time.sleep(3.5)
    server.do("execution.resume", execution_id=execution_id)
    assert server.await_state(task_id, "COMPLETED")["usage"]["seconds"] < 3


def test_a_task_cannot_loosen_its_territorys_limits(server):
    server.do("territory.update", territory_id=server.territory_id, limits={"seconds": 0.5})
    server.use(workers.shell("sleep 20"))
    assert "0.5 seconds" in server.attempt(server.assigned(limits={"seconds": 999}))["latestExecution"]["detail"]


@pytest.mark.parametrize(
    "limit", [{"daily_tokens": 100}, {"daily_cost_usd": 2}, {"daily_turns": 3}, {"daily_seconds": 60}]
)
def test_a_spent_day_refuses_starts_until_the_next(court, limit):
    court.do("territory.update", territory_id=court.territory_id, limits=limit)
    half = Usage(30, 20, 1, 2, 30)
    for _ in range(2):
        reports.progress(Execution.objects.require(court.taken(court.assigned())), half, half, None, None)
    task_id = court.assigned()
    assert court.refusal("start", task_id=task_id) == "LIMIT_SPENT"
    with time_machine.travel(timezone.now() + timedelta(days=1)):
        court.start(task_id)


def waiting(court):
    return [each["waitsFor"] for each in court.get("/api/snapshot")["queue"]["waiting"]]


def test_a_held_workers_queue_waits_until_a_click(court):
    court.report(court.taken(interrupted := court.assigned()), refused("429"))
    court.runner.run(queued := court.start(court.assigned()))
    assert waiting(court) == ["hold"]
    court.do("binding.release", binding_id=court.worker)
    assert waiting(court) == ["slot", "slot"]
    assert court.task(interrupted)["latestExecution"]["attemptNo"] == 2
    assert court.take(queued)


def test_a_hold_ends_by_itself_and_the_task_is_retried_three_times(court):
    task_id = court.assigned()
    execution_id = court.start(task_id)
    with time_machine.travel(timezone.now(), tick=False) as clock:
        for minutes in (5, 20, 80, 320):
            assert court.take(execution_id)
            court.report(execution_id, refused("401"))
            clock.shift(timedelta(minutes=minutes, seconds=-1))
            holds.release_the_due()
            assert court.detail(task_id)["assignedBinding"]["hold"]
            clock.shift(2)
            holds.release_the_due()
            execution_id = court.task(task_id)["latestExecution"]["executionId"]
    detail = court.detail(task_id)
    assert ([run["state"] for run in detail["executions"]], detail["assignedBinding"]["hold"]) == (
        ["ABORTED"] * 4,
        None,
    )


def test_a_release_restarts_nothing_that_was_aborted_or_given_up(court):
    aborted, abandoned = court.assigned(), court.assigned()
    for execution_id in [court.taken(aborted), court.taken(abandoned)]:
        court.report(execution_id, refused("429"))
    court.do("execution.abort", execution_id=court.start(aborted))
    court.do("task.abandon", task_id=abandoned)
    court.do("binding.release", binding_id=court.worker)
    assert waiting(court) == []


def test_no_more_run_at_once_than_the_limit(make_server):
    server = make_server({"KINGDOM_CONCURRENCY": "2"}, founded=True)
    server.boot().furnish(workers.bare("sleep 99"))
    first, *_ = [server.start(server.assigned()) for _ in range(4)]
    eventually(lambda: waiting(server) == ["slot", "slot"])
    server.do("execution.abort", execution_id=first)
    eventually(lambda: waiting(server) == ["slot"])
    assert server.get("/api/snapshot")["queue"]["running"] == 2


@pytest.mark.parametrize("runtime", ["command", "claude"])
@pytest.mark.parametrize(
    "flood", ["yes 'one more line of a very long log, which goes on and on and on, and on'", "tr '\\0' x < /dev/zero"]
)
@pytest.mark.anywhere
@pytest.mark.thorough("tr")
def test_a_gigabyte_of_output_leaves_memory_flat(server, runtime, flood):
    server.in_review()
    [consumer] = psutil.Process(server.process.pid).children()
    server.use(
        workers.shell(f"echo the beginning; {flood} | head -c 1000000000; echo; echo the end"), runtime_type=runtime
    )
    before = peak = consumer.memory_info().rss
    execution_id = server.start(task_id := server.assigned(goal_run=False))
    while not server.task(task_id)["latestExecution"]["endedAt"]:
        peak = max(peak, consumer.memory_info().rss)
        time.sleep(0.05)

    assert peak - before < 150e6
    assert server.task(task_id)["status"] == ("REVIEW" if runtime == "command" else "FAILED")
    assert len(str(server.get(f"/api/executions/{execution_id}/transcript"))) < 300_000
    text = "".join(text for _, text in server.transcript(task_id))
    assert len(text) < 11e6
    assert text.index("the beginning") < text.index("characters are left out") < text.index("the end")
