"""A Supervisor's verdict on a claim: the one door to DONE."""

from collections.abc import Iterable

from governance.actions import dependencies, permissions
from governance.actions.entry import Entry, Receipt, Work, action
from governance.actions.tasks import supervised
from governance.models import Binding, Claim, Review, Task
from governance.models.statements import Prepared
from governance.rules.errors import Code, Refusal
from governance.rules.events import VERDICT_EVENTS
from governance.rules.evidence.facts import Verdict
from governance.rules.states import Decision, Landing, Outcome, Role, TaskStatus


def _claim_of(task: Task) -> Claim:
    assert task.latest_claim  # a trigger lets only a claim put a task in REVIEW
    return task.latest_claim


@action(Role.SUPERVISOR)
def review(
    entry: Entry, *, task_id: str, decision: Decision, reason: str | None = None, attempt_no: int | None = None
) -> Receipt:
    """A verdict on a Lead is also one on the teammates that are in review."""
    task, supervisor = supervised(entry, task_id, f"review:{decision.lower()}", "reviewed")
    claim = _claim_of(task)
    if attempt_no not in (None, claim.attempt_no):
        raise Refusal(Code.STALE_REVIEW, f"The claim under review is attempt {claim.attempt_no}, not {attempt_no}.")
    team = [member for member in task.team if member.status == TaskStatus.REVIEW]
    if any(entry.caller.seat_id == _claim_of(member).worker_id for member in team):
        raise Refusal(Code.SELF_REVIEW, "Nobody judges a claim that they made.")
    if decision is not Decision.ACCEPT and not reason:
        raise Refusal(Code.REASON_REQUIRED, f"{decision} needs a reason.")
    if decision is Decision.ACCEPT:
        _require_leave_to_accept(entry, team, reason)
    for member in team:
        _judge(entry, member, supervisor, decision, reason)
    if decision is Decision.REWORK:
        permissions.rearm_after_rework(entry, task, supervisor)
    else:
        dependencies.follow(entry, task)
    said = f"The verdict is {decision}, and the task is {task.status}."
    if decision is Decision.REWORK:
        said += " It waits to be started again."
    elif task.landing == Landing.PENDING:
        said += " Its work is queued to land."
    return Receipt(said, task)


def _judge(entry: Entry, task: Task, supervisor: Binding, decision: Decision, reason: str | None) -> None:
    claim = _claim_of(task)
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


@Prepared
def _subtasks_not_done(task_ids: list[str]) -> Iterable[tuple[str, str, str]]:
    children = Task.objects.filter(parent__in=task_ids, archived_at=None).exclude(status=TaskStatus.DONE)
    return children.values_list("pk", "status", "title")


def _require_leave_to_accept(entry: Entry, team: list[Task], reason: str | None) -> None:
    evidence = _claim_of(team[0]).evidence
    members = [each.pk for each in team]
    left = [row for row in _subtasks_not_done(members) if row[0] not in members]
    if unfinished := next((title for _, status, title in left if status != TaskStatus.FAILED), None):
        raise Refusal(Code.SUBTASKS_OPEN, f"The subtask “{unfinished}” is not finished. Finish or archive it first.")
    if evidence.verdict == Verdict.PENDING:
        raise Refusal(Code.EVIDENCE_PENDING, "The checks are still running. Wait for their verdict.")
    if evidence.is_doubtful:
        problem = f"The claim is {evidence.verdict}"
    elif left:
        problem = f"The subtask “{left[0][2]}” failed"
    elif short := next((each for each in team[1:] if _claim_of(each).outcome != Outcome.COMPLETED), None):
        problem = f"The teammate “{short}” did not complete its part"
    else:
        return
    seat = entry.find_seat(Role.SUPERVISOR, entry.caller.seat_id)
    if entry.caller.is_automatic or (seat and seat.runtime_type):
        raise Refusal(Code.OVERRIDE_FORBIDDEN, f"{problem}, and an agent cannot override that.")
    if not reason:
        raise Refusal(Code.REASON_REQUIRED, f"{problem}, so accepting it needs a reason.")


@action(Role.SUPERVISOR)
def accept_tree(entry: Entry, *, task_id: str, reason: str | None = None, revision: int | None = None) -> Receipt:
    """Accept every claim in a subtree, from the bottom up, or none. It never overrides evidence."""
    root, _ = supervised(entry, task_id, "task.accept_tree", "accepted")
    tree = root.subtree(archived_at=None)
    waiting = [task for task in tree if task.status == TaskStatus.REVIEW and not task.lead_id]
    for task in waiting:
        claim = _claim_of(task)
        if revision is not None and task.changed_seq > revision:
            raise Refusal(Code.STALE_REVIEW, f"“{task}” has changed since it was shown. Read it again.")
        if claim.evidence.is_doubtful or claim.outcome != Outcome.COMPLETED:
            how = claim.evidence.verdict if claim.evidence.is_doubtful else claim.outcome
            raise Refusal(Code.OVERRIDE_FORBIDDEN, f"The claim of “{task}” is {how}. Review that one on its own.")
    for task in sorted(waiting, key=lambda task: -len([*task.lineage()])):
        receipt = review.within(entry, task_id=task.pk, decision=Decision.ACCEPT, reason=reason)
    return Receipt(f"Claims accepted: {len(waiting)}.", receipt.task)
