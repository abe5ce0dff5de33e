"""Giving a task a Worker, and ruling on it."""

from governance.actions import gate, permissions, planning
from governance.actions.entry import Entry, Receipt, Work, action
from governance.models import Binding, Evidence, Review, Task
from governance.rules.errors import Code, Refusal
from governance.rules.events import VERDICT_EVENTS, EventType
from governance.rules.evidence.facts import Verdict
from governance.rules.states import Decision, Landing, Role, TaskStatus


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
    match entry.seats(Role.WORKER):
        case [only]:
            return only
        case []:
            raise Refusal(Code.WORKER_BINDING_INVALID, "There is no Worker. The Owner must bind one.")
    raise Refusal(Code.WORKER_AMBIGUOUS, "There are several Workers. Name one with worker_binding_id.")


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
    return Receipt(f"The task is assigned to {worker}.", task)


@action(Role.SUPERVISOR)
def reassign(entry: Entry, *, task_id: str, worker_binding_id: str | None = None, reason: str | None = None) -> Receipt:
    task, supervisor = supervised(entry, task_id, "task.reassign", "reassigned")
    worker = worker_for(entry, worker_binding_id)
    if worker.pk != task.worker_id:
        event = entry.log(
            EventType.TASK_REASSIGNED,
            supervisor,
            task,
            worker_binding_id=worker.pk,
            worker_role_name=worker.role_name,
            previous_worker_binding_id=task.worker_id,
            reason=reason,
        )
        handover = {key: value for key, value in task.handover.items() if key != "worker_binding_id"}
        Task.objects.amend(task, event, worker=worker, handover=handover, awaits_release=False)
    return Receipt(f"The task is assigned to {worker}.", task)


@action(Role.SUPERVISOR)
def review(
    entry: Entry, *, task_id: str, decision: Decision, reason: str | None = None, attempt_no: int | None = None
) -> Receipt:
    task, supervisor = supervised(entry, task_id, f"review:{decision.lower()}", "reviewed")
    claim = task.latest_claim
    assert claim  # a trigger lets only a claim put a task in REVIEW
    if attempt_no not in (None, claim.attempt_no):
        raise Refusal(Code.STALE_REVIEW, f"The claim under review is attempt {claim.attempt_no}, not {attempt_no}.")
    if entry.caller.seat_id == claim.worker_id:
        raise Refusal(Code.SELF_REVIEW, "Nobody judges a claim that they made.")
    if decision is not Decision.ACCEPT and not reason:
        raise Refusal(Code.REASON_REQUIRED, f"{decision} needs a reason.")
    if decision is Decision.ACCEPT:
        _require_leave_to_accept(entry, claim.evidence, reason)
    event = entry.log(
        VERDICT_EVENTS[decision],
        supervisor,
        task,
        decision=decision,
        reason=reason,
        reviewer_binding_id=supervisor.pk,
        reviewed_attempt_no=claim.attempt_no,
        claimed_outcome=claim.outcome,
        worker_binding_id=claim.worker_id,
        evidence=claim.evidence.verdict,
        override=decision is Decision.ACCEPT and claim.evidence.is_doubtful,
    )
    Task.objects.judge(
        task, Review.objects.record(claim, supervisor, decision, reason, event, automatic=entry.caller.is_automatic)
    )
    if decision is Decision.ACCEPT and task.branch and claim.commit:
        Task.objects.set_landing(task, event, Landing.PENDING if task.territory.landing == "merge" else Landing.KEPT)
        entry.queue(Work.LANDING, task.territory_id)
    if decision is Decision.REWORK:
        permissions.rearm_after_rework(entry, task, supervisor)
    return Receipt(f"The verdict is {decision}, and the task is {task.status}.", task)


def _require_leave_to_accept(entry: Entry, evidence: Evidence, reason: str | None) -> None:
    if evidence.verdict == Verdict.PENDING:
        raise Refusal(Code.EVIDENCE_PENDING, "The checks are still running. Wait for their verdict.")
    if evidence.is_doubtful:
        seat = entry.find_seat(Role.SUPERVISOR, entry.caller.seat_id)
        if entry.caller.is_automatic or (seat and seat.runtime_type):
            raise Refusal(
                Code.OVERRIDE_FORBIDDEN, f"The claim is {evidence.verdict}, and an agent cannot override that."
            )
        if not reason:
            raise Refusal(Code.REASON_REQUIRED, f"The claim is {evidence.verdict}, so accepting it needs a reason.")


@action(Role.SUPERVISOR)
def abandon(entry: Entry, *, task_id: str, reason: str | None = None) -> Receipt:
    task, supervisor = supervised(entry, task_id, "task.abandon", "abandoned")
    Task.objects.advance(task, TaskStatus.FAILED, entry.log(EventType.TASK_ABANDONED, supervisor, task, reason=reason))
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
    """DONE and FAILED are final, so running again makes a linked copy."""
    original, supervisor = supervised(entry, task_id, "task.rerun", "run again")
    original.territory.require_active()
    if from_branch and not original.branch:
        raise Refusal(Code.INVALID_INPUT, "from_branch: the task has no branch to continue from.")
    worker = worker_for(entry, worker_binding_id or original.worker_id)
    copy = original.copy(
        rerun_of=original,
        follow_up_of=original.follow_up_of,
        rerun_reason=reason,
        start_point=original.branch if from_branch else None,
    )
    event = entry.log(EventType.TASK_RERUN, supervisor, original, copy_task_id=copy.pk, reason=reason)
    Task.objects.amend(original, event)
    planning.add(entry, copy, supervisor)
    hand_to(entry, copy, worker, supervisor)
    return Receipt(f"A copy of the task is assigned to {worker}.", copy)
