"""Setting a schedule, and what happens when its time comes."""

from datetime import datetime
from typing import Any

from django.conf import settings

from governance.actions import executions, gate, planning
from governance.actions.entry import Entry, Receipt, action, entering
from governance.actions.tasks import supervised
from governance.models import Occurrence, Task
from governance.rules import cron
from governance.rules.callers import SCHEDULER
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Firing, Role, TaskStatus
from governance.rules.text import timestamp


@action(Role.SUPERVISOR)
def set_schedule(entry: Entry, /, *, task_id: str, **given: Any) -> Receipt:
    """What is left out stays as it was. A null `cron` removes the schedule."""
    task, supervisor = supervised(entry, task_id, "schedule.set", "scheduled")
    schedule: dict[str, Any] | None = None
    next_run_at = None
    if not (task.schedule or "cron" in given):
        raise Refusal(Code.INVALID_INPUT, "cron: is required, since the task has no schedule yet.")
    if given.get("cron", True):
        schedule = {"enabled": True, "despite_review": False} | (task.schedule or {}) | given
        schedule["time_zone"] = schedule.get("time_zone") or settings.TIME_ZONE
        if schedule["enabled"]:
            next_run_at = _next_time(task, schedule, entry.now)
    if schedule == task.schedule:
        return Receipt("The schedule is unchanged.", task)
    tree = task.subtree()
    if not task.schedule:
        planning.require_fit_for_a_template(tree, task)
    event = entry.log(EventType.SCHEDULE_SET, supervisor, task, **(schedule or {"cron": None}))
    changes = {"schedule": schedule, "next_run_at": next_run_at, "in_template": schedule is not None}
    Task.objects.amend(task, event, hitch=task.hitch if task.awaits_dependencies else None, **changes)
    planning.mark_as_template(entry, tree, supervisor, schedule is not None)
    if next_run_at:
        but = " Assign the template a Worker, or its occurrences cannot start." if gate.lacks_a_worker(task) else ""
        return Receipt(f"The next occurrence is at {timestamp(next_run_at)}.{but}", task)
    return Receipt("The schedule is switched off." if schedule else "The schedule is removed.", task)


def _next_time(task: Task, schedule: dict[str, Any], now: datetime) -> datetime:
    if task.next_run_at and task.schedule and all(schedule[key] == task.schedule[key] for key in ("cron", "time_zone")):
        return task.next_run_at  # it may be due this moment
    try:
        if found := cron.next_time(schedule["cron"], schedule["time_zone"], now):
            return found
    except ValueError as flaw:  # an import keeps a malformed rule, switched off
        raise Refusal(Code.INVALID_INPUT, f"cron: {flaw}.") from None
    raise Refusal(Code.INVALID_INPUT, f"cron: has no time in the next {cron.HORIZON.days:,} days.")


def fire(task_id: str, watched_since: datetime) -> None:
    """Deal with a schedule if it is still due. A time before `watched_since` was missed, and is never made up."""
    with entering(SCHEDULER) as entry:
        template = Task.objects.filter(pk=task_id, next_run_at__lte=entry.now).first()
        if not (template and template.schedule and (due_at := template.next_run_at)):
            return
        rule = template.schedule["cron"], template.schedule["time_zone"]
        passed_over = cron.next_time(*rule, due_at)
        following = passed_over if passed_over and passed_over > entry.now else cron.next_time(*rule, entry.now)
        if template.occurrences.filter(due_at=due_at).exists():  # the clock was set back
            entry.log(EventType.TASK_UPDATED, None, template, changed=["next_run_at"])
        elif due_at < watched_since:
            message = "Kingdom was not running then. Every time until this record was missed."
            _record(entry, template, due_at, "MISSED", message)
        else:
            _occur(entry, template, due_at)
            if passed_over and passed_over != following and not template.occurrences.filter(due_at=passed_over):
                message = "Kingdom was still starting earlier occurrences. Every time until this record was missed."
                _record(entry, Task.objects.get(pk=task_id), passed_over, "MISSED", message)
        Task.objects.amend(Task.objects.get(pk=task_id), entry.events[-1], next_run_at=following)


def _occur(entry: Entry, template: Task, due_at: datetime) -> None:
    assert template.schedule
    last = template.last_copy_id and Task.objects.shown().filter(pk=template.last_copy_id).first()
    tree = last.subtree() if last else []
    if any(task.live_execution or task.awaits_release for task in tree):
        message = "The last occurrence is still running."
        return _record(entry, template, due_at, "STILL_RUNNING", message)
    unjudged = any(task.status == TaskStatus.REVIEW and not task.archived_at for task in tree)
    if unjudged and not template.schedule["despite_review"]:
        message = "The last occurrence still awaits review."
        return _record(entry, template, due_at, "AWAITS_REVIEW", message)
    try:
        with entry.tentatively():
            entry.authorise(executions.start.role)
            executions.start.within(entry, task_id=template.pk, due_at=due_at)
    except Refusal as refusal:
        skips = refusal.code in (Code.PERMISSION_UNCONFIRMED, Code.LIMIT_SPENT)
        _record(entry, template, due_at, refusal.code, refusal.message, Firing.SKIPPED if skips else Firing.FAILED)
        Task.objects.amend(template, entry.events[-1], hitch=f"An occurrence could not start. {refusal.message}")
    return None


def _record(
    entry: Entry, template: Task, due_at: datetime, code: str, reason: str, outcome: Firing = Firing.SKIPPED
) -> None:
    kind = EventType.SCHEDULE_SKIPPED if outcome is Firing.SKIPPED else EventType.SCHEDULE_FAILED
    event = entry.log(kind, None, template, due_at=timestamp(due_at), code=code, reason=reason)
    Occurrence.objects.record(template, due_at, outcome, event, code=code, reason=reason)
