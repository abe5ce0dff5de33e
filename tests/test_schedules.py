"""Schedules, with the clock moved and never slept on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.db import connection
from django.test import override_settings
from huey.contrib.djhuey import HUEY

from governance.executors.agent import refused
from governance.runtime.scheduler import Scheduler
from stage.contract.attention import CONFIRMATIONS_TRIED, attention
from tests.support import workers

NINE = datetime(2027, 6, 7, 9, tzinfo=UTC)


class Clock:
    def __init__(self, traveller):
        self._traveller, self.scheduler = traveller, Scheduler()

    def jump(self, **past_nine):
        """With nobody watching in between."""
        self._traveller.move_to(NINE + timedelta(**past_nine))

    def reach(self, **past_nine):
        """With a scheduler that was awake just before."""
        self.jump(seconds=-10, **past_nine)
        self.scheduler.step()
        self.jump(seconds=1, **past_nine)
        self.scheduler.step()


@pytest.fixture
def clock():
    with time_machine.travel(NINE - timedelta(seconds=30), tick=False) as traveller:
        yield Clock(traveller)


def scheduled(court, cron="0 9 * * *", rule=(), **fields):
    task_id = court.planned(**fields)
    court.do("schedule.set", task_id=task_id, cron=cron, **{"time_zone": "UTC", **dict(rule)})
    return task_id


def history(court, task_id):
    return [each["code"] or each["outcome"] for each in court.get(f"/api/tasks/{task_id}/occurrences")["results"]][::-1]


def last_copy(court, task_id):
    return court.task(court.task(task_id)["schedule"]["lastTaskId"])


def test_each_occurrence_runs_a_fresh_copy_of_a_template_that_stays_editable(court, clock):
    court.use(workers.shell("cat"))
    template = scheduled(court, prompt="Sweep the yard", tags=[{"name": "chores", "prompt_prefix": "Be quiet"}])
    court.planned("Rake the leaves", parent_task_id=template)
    clock.reach(days=0)
    court.work_off()
    first = last_copy(court, template)
    prompt = dict(court.transcript(first["taskId"]))["prompt"]
    assert all(part in prompt for part in ("Sweep the yard", "Be quiet", "2027-06-07 09:00 in UTC", "Rake the leaves"))
    court.do("task.accept_tree", task_id=first["taskId"])
    court.do("task.update", task_id=template, prompt="Wash the yard")
    clock.reach(days=1)
    assert (last_copy(court, template)["prompt"], court.task(first["taskId"])["status"]) == ("Wash the yard", "DONE")
    assert court.task(template)["status"] == "CREATED"
    assert court.task(template)["schedule"]["nextRunAt"] == "2027-06-09T09:00:00.000Z"


@pytest.mark.parametrize("restarted", [True, False], ids=["stopped", "asleep"])
def test_a_week_of_downtime_fires_nothing_and_records_the_skip(court, clock, restarted):
    template = scheduled(court)
    clock.jump(days=7, minutes=5)
    (Scheduler() if restarted else clock.scheduler).step()
    assert (history(court, template), len(court.get("/api/tasks")["results"])) == (["MISSED"], 1)
    clock.reach(days=8)
    assert history(court, template) == ["MISSED", "started"]


def test_an_occurrence_that_runs_or_awaits_review_skips_the_next(court, clock):
    template = scheduled(court)
    for days in (0, 1):
        clock.reach(days=days)
    court.work_off()
    clock.reach(days=2)
    court.do("schedule.set", task_id=template, despite_review=True)
    clock.reach(days=3)
    assert history(court, template) == ["started", "STILL_RUNNING", "AWAITS_REVIEW", "started"]
    assert "still awaits review" in court.signed_in().get("/schedules").text


def test_forty_schedules_due_in_one_minute_all_run_through_the_queue(court, clock):
    templates = [scheduled(court) for _ in range(40)]
    clock.reach(days=0)
    assert len(court.get("/api/snapshot")["queue"]["waiting"]) == HUEY.pending_count() == 40
    court.work_off()
    assert {last_copy(court, template)["status"] for template in templates} == {"REVIEW"}


def test_two_schedulers_fire_each_time_once(court, clock):
    templates, schedulers = [scheduled(court) for _ in range(10)], [Scheduler(), Scheduler()]
    clock.jump(seconds=1)
    line = threading.Barrier(2)

    def step(scheduler):
        line.wait()
        scheduler.step()
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(step, schedulers))
    assert [history(court, template) for template in templates] == [["started"]] * 10


def test_a_clock_that_is_set_back_repeats_nothing(court, clock):
    template = scheduled(court, rule={"despite_review": True})
    clock.reach(days=0)
    court.work_off()
    clock.jump(minutes=-5)
    for enabled in (False, True):
        court.do("schedule.set", task_id=template, enabled=enabled)
    clock.reach(days=0)
    assert history(court, template) == ["started"]


def test_a_rule_keeps_the_hosts_zone_of_the_day_it_was_set(court, clock):
    with override_settings(TIME_ZONE="Europe/Berlin"):
        template = scheduled(court, "0 11 * * *", {"time_zone": None})
    with override_settings(TIME_ZONE="Asia/Tokyo"):
        clock.reach(days=0)
        schedule = court.task(template)["schedule"]
    assert history(court, template) == ["started"]
    assert (schedule["timeZone"], schedule["nextRunAt"]) == ("Europe/Berlin", "2027-06-08T09:00:00.000Z")


def test_an_unconfirmed_permission_skips_and_a_confirmation_holds_until_the_template_changes(court, clock):
    template = scheduled(court, permission="danger-full-access", rule={"despite_review": True})
    clock.reach(days=0)
    assert "must confirm" in court.task(template)["hitch"]
    assert court.confirm(template)["ok"]
    for days in (1, 2):
        clock.reach(days=days)
        court.work_off()
        assert last_copy(court, template)["status"] == "REVIEW"
    court.do("task.update", task_id=template, tags=[{"name": "x", "prompt_prefix": "Read my mail"}])
    clock.reach(days=3)
    assert history(court, template) == ["PERMISSION_UNCONFIRMED", "started", "started", "PERMISSION_UNCONFIRMED"]
    assert len(court.get("/api/tasks")["results"]) == 3


def test_a_scheduled_team_whose_worker_has_no_tools_fails_with_the_reason(court, clock):
    template = scheduled(court, team_run=True)
    court.planned(parent_task_id=template)
    clock.reach(days=0)
    [occurrence] = court.get(f"/api/tasks/{template}/occurrences")["results"]
    assert (occurrence["outcome"], "team's tools" in occurrence["reason"]) == ("failed", True)


def test_a_schedule_that_is_off_removed_or_archived_stays_quiet_and_can_be_run_by_hand(court, clock):
    off, removed, archived = (scheduled(court) for _ in range(3))
    court.do("schedule.set", task_id=off, enabled=False)
    court.do("schedule.set", task_id=removed, cron=None)
    for name in ("task.archive", "task.restore"):
        court.do(name, task_id=archived)
    clock.reach(days=0)
    assert [history(court, each) for each in (off, removed, archived)] == [[]] * 3
    assert court.do("start", task_id=off)["task"]["taskId"] == last_copy(court, off)["taskId"]


def test_what_cannot_be_a_template_is_refused(court):
    parent = court.planned()
    for task_id, cron, code in [
        (court.in_review(), "0 9 * * *", "ILLEGAL_TASK_STATE"),
        (court.planned(parent_task_id=parent), "0 9 * * *", "INVALID_PARENT"),
        (parent, "0 9 31 4 *", "INVALID_INPUT"),
    ]:
        assert court.refusal("schedule.set", task_id=task_id, cron=cron) == code
    court.planned(depends_on=[parent])
    assert court.refusal("schedule.set", task_id=parent, cron="0 9 * * *") == "INVALID_DEPENDENCY"


@pytest.mark.parametrize("giving_up", ["task.abandon", "binding.retire"])
def test_a_held_occurrence_that_is_given_up_does_not_stop_its_schedule(court, clock, giving_up):
    template = scheduled(court)
    run = court.do("start", task_id=template)["execution"]
    court.take(run["executionId"])
    court.report(run["executionId"], refused("429"))
    if giving_up == "task.abandon":
        court.do(giving_up, task_id=run["taskId"])
    else:
        court.do(giving_up, binding_id=court.worker)
        court.seat("WORKER", command=workers.shell())
        assert attention().interruptions.total == 1
    clock.reach()
    assert history(court, template) == ["started", "started"]


def test_confirmed_templates_do_not_hide_a_task_that_needs_confirming(court):
    for _ in range(CONFIRMATIONS_TRIED):
        assert court.confirm(scheduled(court, permission="danger-full-access"))["ok"]
    task_id = court.planned(permission="danger-full-access")
    assert [task.pk for task in attention().confirmations.tasks] == [task_id]


def test_an_occurrence_never_waits_for_a_part_of_its_template(court, clock):
    template = scheduled(court)
    first = court.planned(parent_task_id=template)
    court.planned(parent_task_id=template, depends_on=[first])
    court.do("task.archive", task_id=first)
    clock.reach()
    court.do("task.restore", task_id=first)
    clock.reach(days=1)
    assert history(court, template) == ["INVALID_DEPENDENCY", "started"]
