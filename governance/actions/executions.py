"""A Supervisor's commands over executions. They record a wish; the runner makes it true."""

from typing import Any

from django.conf import settings

from governance.actions import gate
from governance.actions.entry import Entry, Receipt, Work, action
from governance.actions.tasks import supervised
from governance.bells import Bell
from governance.models import Binding, Execution, Task
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import ExecutionState, Role, TaskStatus
from governance.workspace.confinement.mechanisms import is_available


def _probe(fields: dict[str, Any]) -> dict[str, Any]:
    """Trying the confinement runs a program, so the first start does it before its transaction."""
    is_available(settings.KINGDOM_SITE.confinement)
    return {}


@action(Role.SUPERVISOR, _probe)
def start(entry: Entry, *, task_id: str) -> Receipt:
    task, supervisor = supervised(entry, task_id, "start", "started")
    execution = launch(entry, task, supervisor)
    held = f" It waits, since {execution.worker} is on hold." if execution.worker.held_until else ""
    return Receipt(f"Attempt {execution.attempt_no} is starting.{held}", task, execution)


def launch(entry: Entry, task: Task, supervisor: Binding, *, retry_no: int = 0) -> Execution:
    """Queue the next attempt. A refusal comes before anything is written."""
    clearance = gate.clear(task)
    territory, worker, executor = task.territory, clearance.worker, clearance.executor
    attempts = [latest.attempt_no for latest in (task.latest_claim, task.latest_execution) if latest]
    execution = Execution(
        task=task,
        attempt_no=max(attempts, default=0) + 1,
        worker=worker,
        supervisor=supervisor,
        executor=executor.name,
        permission=clearance.grant.level,
        model=clearance.agent.model,
        retry_no=retry_no,
        folder=None if territory.branch else territory.workspace_path,
    )
    facts = {"attempt_no": execution.attempt_no, "worker_binding_id": worker.pk, "executor": executor.name}
    opened = entry.log(EventType.SESSION_STARTED, supervisor, execution, task_id=task.pk, **facts)
    started = entry.log(EventType.WORKER_EXECUTION_STARTED, supervisor, task, execution_id=execution.pk, **facts)
    changes = {"latest_execution": execution, "worker": worker, "awaits_release": False, "backlog": False}
    if task.status == TaskStatus.ASSIGNED:
        Task.objects.advance(task, TaskStatus.RUNNING, started, **changes)
    else:
        Task.objects.amend(task, started, **changes)
    Execution.objects.open(execution, opened)
    entry.queue(Work.EXECUTION, execution.pk)
    return execution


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
    event = entry.log(
        EventType.SESSION_PAUSED, supervisor, execution, task_id=execution.task_id, effective=queued, reason=reason
    )
    if queued:
        Execution.objects.advance(execution, ExecutionState.PAUSED, event, pause_requested_at=entry.now)
    else:
        Execution.objects.amend(execution, event, pause_requested_at=entry.now)
    return Receipt("The execution is paused." if queued else "The execution is pausing.", execution.task, execution)


@action(Role.SUPERVISOR)
def resume(entry: Entry, *, execution_id: str, reason: str | None = None) -> Receipt:
    execution, supervisor = _live(entry, execution_id)
    if not execution.task.offers.include("execution:resume"):
        raise Refusal(Code.ILLEGAL_EXECUTION_STATE, "The execution is not paused.")
    event = entry.log(EventType.SESSION_RESUMED, supervisor, execution, task_id=execution.task_id, reason=reason)
    if execution.pause_pending:
        Execution.objects.amend(execution, event, pause_requested_at=None)
    elif execution.runner:
        Execution.objects.advance(execution, ExecutionState.RUNNING, event, pause_requested_at=None)
    else:
        Execution.objects.advance(execution, ExecutionState.STARTING, event, pause_requested_at=None)
        entry.queue(Work.EXECUTION, execution.pk)
    return Receipt("The execution is resumed.", execution.task, execution)


@action(Role.SUPERVISOR)
def abort(entry: Entry, *, execution_id: str, reason: str | None = None) -> Receipt:
    execution, supervisor = _live(entry, execution_id)
    event = entry.log(
        EventType.SESSION_STOPPED,
        supervisor,
        execution,
        task_id=execution.task_id,
        attempt_no=execution.attempt_no,
        reason=reason or "aborted",
    )
    Execution.objects.advance(execution, ExecutionState.ABORTED, event, detail=reason or "A Supervisor aborted it.")
    return Receipt("The execution is aborted. The task can be started again.", execution.task, execution)
