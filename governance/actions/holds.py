"""A Worker whose provider refuses service is put on hold, so that its queue waits and does not burn down."""

from django.utils import timezone

from governance.actions.entry import Entry, Receipt, Work, action, entering
from governance.actions.runs import Run
from governance.models import Binding, Execution, Task
from governance.rules import limits
from governance.rules.callers import HOST
from governance.rules.errors import Refusal
from governance.rules.events import EventType
from governance.rules.states import Role
from governance.rules.text import timestamp


def put_on_hold(entry: Entry, execution: Execution, cause: str) -> None:
    worker = Binding.objects.get(pk=execution.worker_id)
    until = max(entry.now + limits.hold_time(execution.retry_no), worker.held_until or entry.now)
    again = execution.retry_no < limits.RETRIES and not execution.lead_id  # a teammate comes back with its Lead
    event = entry.log(
        EventType.WORKER_HELD,
        None,
        worker,
        task_id=execution.task_id,
        until=timestamp(until),
        reason=cause,
        retries=again,
    )
    Binding.objects.amend(worker, held_until=until, hold_reason=cause)
    Task.objects.amend(execution.task, event, awaits_release=again)


def call_off_restart(entry: Entry, task: Task, reason: str) -> None:
    Task.objects.amend(task, entry.log(EventType.TASK_NOT_RESTARTED, None, task, reason=reason), awaits_release=False)


def _lift(entry: Entry, worker: Binding, by: Binding | None) -> None:
    entry.log(EventType.WORKER_RELEASED, by, worker)
    Binding.objects.amend(worker, held_until=None, hold_reason=None)
    for execution in Execution.objects.ready().filter(worker=worker):
        entry.queue(Work.EXECUTION, execution.pk)
    for task in map(Task.objects.require, list(Task.objects.awaiting_release_of(worker).values_list("pk", flat=True))):
        last = task.latest_execution
        assert last
        try:
            with entry.tentatively():
                Run(entry, task, entry.acting(Role.SUPERVISOR, task.territory), last.retry_no + 1).start()
        except Refusal as refusal:
            call_off_restart(entry, Task.objects.require(task.pk), refusal.message)


@action(Role.SUPERVISOR)
def release(entry: Entry, *, binding_id: str) -> Receipt:
    worker = Binding.objects.require(binding_id)
    if worker.held_until:
        _lift(entry, worker, entry.acting(Role.SUPERVISOR))
    return Receipt(f"{worker} takes work again.", binding=worker)


def release_the_due() -> None:
    due = Binding.objects.filter(held_until__lte=timezone.now(), retired_at=None)
    if due.exists():
        with entering(HOST) as entry:
            for worker in due if entry.seats(Role.SUPERVISOR) else ():
                _lift(entry, worker, None)
