"""A Supervisor's commands over executions. They record a wish; the runner makes it true."""

from pathlib import Path

from governance.actions.entry import Entry, Receipt, action
from governance.actions.tasks import supervised
from governance.bells import Bell
from governance.executors.registry import executor_for
from governance.models import Binding, Execution, Task
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import ExecutionState, Role, TaskStatus


@action(Role.SUPERVISOR)
def start(entry: Entry, *, task_id: str) -> Receipt:
    task, supervisor = supervised(entry, task_id, "start", "started")
    territory = task.territory
    territory.require_active()
    worker = entry.find_seat(Role.WORKER, task.worker_id)
    if worker is None:
        raise Refusal(Code.WORKER_BINDING_INVALID, "The task's Worker is retired. Reassign the task first.")
    executor = executor_for(worker.agent)
    if territory.workspace_path and not Path(territory.workspace_path).is_dir():
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, f"The territory's folder {territory.workspace_path} is gone.")

    attempts = [latest.attempt_no for latest in (task.latest_claim, task.latest_execution) if latest]
    execution = Execution(
        task=task,
        attempt_no=max(attempts, default=0) + 1,
        worker=worker,
        supervisor=supervisor,
        executor=executor.name,
        folder=None if territory.branch else territory.workspace_path,
    )
    facts = {"attempt_no": execution.attempt_no, "worker_binding_id": worker.pk, "executor": executor.name}
    opened = entry.log(EventType.SESSION_STARTED, supervisor, execution, task_id=task.pk, **facts)
    started = entry.log(EventType.WORKER_EXECUTION_STARTED, supervisor, task, execution_id=execution.pk, **facts)
    if task.status == TaskStatus.ASSIGNED:
        Task.objects.advance(task, TaskStatus.RUNNING, started, latest_execution=execution)
    else:
        Task.objects.amend(task, started, latest_execution=execution)
    Execution.objects.open(execution, opened)
    entry.queue(execution)
    return Receipt(f"Attempt {execution.attempt_no} is starting.", task, execution)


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
        entry.queue(execution)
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
