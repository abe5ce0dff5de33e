"""Giving a task a Worker, giving it up, and running it again."""

from governance.actions import dependencies, gate, planning
from governance.actions.entry import Entry, Receipt, action, entering
from governance.models import Binding, Task
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import FINAL, Role, TaskStatus
from governance.rules.text import some_of


def supervised(entry: Entry, task_id: str, offer: str, verb: str) -> tuple[Task, Binding]:
    """A task to which `offer` may be done now, and the Supervisor seat that does it."""
    task = Task.objects.require(task_id)
    supervisor = entry.acting(Role.SUPERVISOR, task.territory)
    task.require_offer(offer, verb)
    return task, supervisor


def worker_for(entry: Entry, worker_id: str | None) -> Binding:
    if worker_id:
        if worker := entry.find_seat(Role.WORKER, worker_id):
            return worker
        raise Refusal(Code.WORKER_BINDING_INVALID, f"There is no Worker seat {worker_id}.")
    match workers := entry.seats(Role.WORKER):
        case [only]:
            return only
        case []:
            raise Refusal(
                Code.WORKER_BINDING_INVALID, "There is no Worker. The Owner can seat one under Settings, Seats."
            )
    raise Refusal(
        Code.WORKER_AMBIGUOUS, f"There are several Workers ({some_of(workers)}). Name one with worker_binding_id."
    )


def hand_to(entry: Entry, task: Task, worker: Binding, supervisor: Binding) -> None:
    event = entry.log(
        EventType.TASK_ASSIGNED, supervisor, task, worker_binding_id=worker.pk, worker_role_name=worker.role_name
    )
    Task.objects.advance(task, TaskStatus.ASSIGNED, event, worker=worker)


@action(Role.SUPERVISOR)
def assign(entry: Entry, *, task_id: str, worker_binding_id: str | None = None) -> Receipt:
    task, supervisor = supervised(entry, task_id, "assign", "assigned")
    pinned = gate.worker_of(task)
    worker = worker_for(entry, worker_binding_id or (pinned.pk if pinned else None))
    hand_to(entry, task, worker, supervisor)
    if (runs_it := gate.worker_of(task)) != worker:
        return Receipt(f"The task is assigned to {worker}, but its handover gives it to {runs_it}.", task)
    return Receipt(f"The task is assigned to {worker}.", task)


@action(Role.SUPERVISOR)
def reassign(entry: Entry, *, task_id: str, worker_binding_id: str | None = None, reason: str | None = None) -> Receipt:
    task, supervisor = supervised(entry, task_id, "task.reassign", "reassigned")
    worker = worker_for(entry, worker_binding_id)
    if not worker == task.worker == gate.worker_of(task):
        event = entry.log(
            EventType.TASK_REASSIGNED,
            supervisor,
            task,
            worker_binding_id=worker.pk,
            worker_role_name=worker.role_name,
            previous_worker_binding_id=task.worker_id,
            reason=reason,
        )
        Task.objects.amend(task, event, worker=worker, handover=task.handover_to(worker), awaits_release=False)
    return Receipt(f"The task is assigned to {worker}.", task)


@action(Role.SUPERVISOR)
def abandon(entry: Entry, *, task_id: str, reason: str | None = None) -> Receipt:
    task, supervisor = supervised(entry, task_id, "task.abandon", "abandoned")
    Task.objects.advance(task, TaskStatus.FAILED, entry.log(EventType.TASK_ABANDONED, supervisor, task, reason=reason))
    dependencies.follow(entry, task)
    return Receipt("The task is abandoned. Its files are kept.", task)


@action(Role.SUPERVISOR)
def rerun(
    entry: Entry,
    *,
    task_id: str,
    worker_binding_id: str | None = None,
    reason: str | None = None,
    from_branch: bool = False,
) -> Receipt:
    """DONE and FAILED are final, so running again makes a linked copy, which takes the original's place."""
    original, supervisor = supervised(entry, task_id, "task.rerun", "run again")
    original.territory.require_active()
    if from_branch and not original.branch:
        raise Refusal(Code.INVALID_INPUT, "from_branch: the task has no branch to continue from.")
    worker = worker_for(entry, worker_binding_id or original.worker_id)
    # The subtasks that shared its fate run again with it. Accepted work under a failed parent is not done twice.
    tree = [each for each in original.subtree(archived_at=None) if each.status == original.status or each.lead_id]
    copies = planning.add_copies(
        entry,
        tree,
        supervisor,
        parent=original.parent,
        rerun_of=original,
        handover=original.handover_to(worker),
        follow_up_of=original.follow_up_of,
        rerun_reason=reason,
        start_point=original.branch if from_branch else None,
    )
    copy = copies[original]
    hand_to(entry, copy, worker, supervisor)
    for subtask, its_copy in list(copies.items())[1:]:
        if subtask.worker and subtask.worker_id != original.worker_id:
            hand_to(entry, its_copy, subtask.worker, supervisor)
    facts = {"copy_task_id": copy.pk, "reason": reason, "previous_parent_task_id": original.parent_id}
    Task.objects.amend(original, entry.log(EventType.TASK_RERUN, supervisor, original, **facts), parent=None)
    dependencies.take_over(entry, copies)
    dependencies.mind_the_original(entry, copy)
    return Receipt(f"A copy of the task is assigned to {worker}.", copy)


def put_before_a_person(caller: Caller, task_id: str, hitch: str) -> None:
    with entering(caller) as entry:
        task = Task.objects.require(task_id)
        if task.hitch != hitch and task.status not in FINAL and not task.live_execution:
            Task.objects.amend(task, entry.log(EventType.TASK_UPDATED, None, task, changed=["hitch"]), hitch=hitch)
