"""A Supervisor's commands over executions. They record a wish; the runner makes it true."""

from datetime import datetime
from typing import Any

from django.conf import settings

from governance.actions import occurrences
from governance.actions.entry import Entry, Receipt, Work, action
from governance.actions.runs import Run, fold
from governance.actions.tasks import supervised
from governance.bells import Bell
from governance.models import Binding, Execution, Task
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import ExecutionState, Role
from governance.workspace.confinement.mechanisms import is_available


def _probe(fields: dict[str, Any]) -> dict[str, Any]:
    """Trying the confinement runs a program, so the first start does it before its transaction."""
    is_available(settings.KINGDOM_SITE.confinement)
    return {}


@action(Role.SUPERVISOR, _probe)
def start(entry: Entry, *, task_id: str, due_at: datetime | None = None) -> Receipt:
    """Starting a template runs a fresh copy of it. `due_at` is given by the scheduler."""
    task, supervisor = supervised(entry, task_id, "start", "started")
    if task.schedule:
        task = occurrences.bring_about(entry, task, supervisor, due_at)
    execution = Run(entry, task, supervisor).start()
    message = f"Attempt {execution.attempt_no} is starting."
    if group := execution.run_group:
        message += f" Its run has {group.size} tasks."
    if task.awaits_dependencies:
        message += " It waits for its dependencies."
    elif execution.worker.held_until:
        message += f" It waits, since {execution.worker} is on hold."
    return Receipt(message, task, execution)


def _live(entry: Entry, execution_id: str) -> tuple[Execution, Binding]:
    execution = Execution.objects.require(execution_id)
    supervisor = entry.acting(Role.SUPERVISOR, execution.task.territory)
    if not execution.is_live:
        raise Refusal(Code.ILLEGAL_EXECUTION_STATE, f"The execution has ended as {execution.state}.")
    entry.ring(Bell.RUNNERS)
    return execution, supervisor


@action(Role.SUPERVISOR)
def pause(entry: Entry, *, execution_id: str, reason: str | None = None) -> Receipt:
    execution, supervisor = _live(entry, execution_id)
    if not execution.task.offers.include("execution:pause"):
        raise Refusal(Code.ILLEGAL_EXECUTION_STATE, "The execution is paused or pausing already.")
    queued = execution.runner is None
    for each in Execution.objects.team_of(execution):
        event = entry.log(
            EventType.SESSION_PAUSED, supervisor, each, task_id=each.task_id, effective=queued, reason=reason
        )
        if queued:
            Execution.objects.advance(each, ExecutionState.PAUSED, event, pause_requested_at=entry.now)
        else:
            Execution.objects.amend(each, event, pause_requested_at=entry.now)
    return Receipt("The execution is paused." if queued else "The execution is pausing.", execution.task, execution)


@action(Role.SUPERVISOR)
def resume(entry: Entry, *, execution_id: str, reason: str | None = None) -> Receipt:
    execution, supervisor = _live(entry, execution_id)
    if not execution.task.offers.include("execution:resume"):
        raise Refusal(Code.ILLEGAL_EXECUTION_STATE, "The execution is not paused.")
    for each in Execution.objects.team_of(execution):
        event = entry.log(EventType.SESSION_RESUMED, supervisor, each, task_id=each.task_id, reason=reason)
        if each.pause_pending:
            Execution.objects.amend(each, event, pause_requested_at=None)
        elif each.runner:
            Execution.objects.advance(each, ExecutionState.RUNNING, event, pause_requested_at=None)
        else:
            Execution.objects.advance(each, ExecutionState.STARTING, event, pause_requested_at=None)
            entry.queue(Work.EXECUTION, each.pk)
    return Receipt("The execution is resumed.", execution.task, execution)


def _stop(entry: Entry, execution: Execution, supervisor: Binding, reason: str, detail: str) -> None:
    """A Lead takes its team with it."""
    for each in [execution] if execution.lead_id else Execution.objects.team_of(execution):
        facts = {"task_id": each.task_id, "attempt_no": each.attempt_no, "reason": reason}
        event = entry.log(EventType.SESSION_STOPPED, supervisor, each, **facts)
        Execution.objects.advance(each, ExecutionState.ABORTED, event, detail=detail)
    fold(entry, execution)


@action(Role.SUPERVISOR)
def abort(entry: Entry, *, execution_id: str, reason: str | None = None) -> Receipt:
    execution, supervisor = _live(entry, execution_id)
    _stop(entry, execution, supervisor, reason or "aborted", reason or "A Supervisor aborted it.")
    task = Task.objects.require(execution.task_id) if execution.run_group_id else execution.task
    return Receipt("The execution is aborted. The task can be started again.", task, execution)


@action(Role.SUPERVISOR)
def settle(entry: Entry, *, task_id: str, reason: str | None = None) -> Receipt:
    """Stop all that runs in a task's subtree, or waits there to start again."""
    task = Task.objects.require(task_id)
    supervisor, tree = entry.acting(Role.SUPERVISOR, task.territory), task.subtree()
    live = [member.live_execution.pk for member in tree if member.live_execution]
    if not (restless := [member for member in tree if member.awaits_release]) and not live:
        return Receipt("Nothing runs there.", task)
    for member in dict.fromkeys([task, *restless]):
        event = entry.log(EventType.TASK_SETTLED, supervisor, member, by=entry.caller.name, reason=reason)
        Task.objects.amend(member, event, awaits_release=False)
    detail = f"It was settled by {entry.caller.name}. {reason or ''}".strip()
    for execution_id in reversed(live):  # teammates before their Lead
        _stop(entry, Execution.objects.require(execution_id), supervisor, "settled", detail)
    entry.ring(Bell.RUNNERS)
    return Receipt(f"Executions aborted: {len(live)}.", Task.objects.require(task_id))
