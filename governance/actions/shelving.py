"""Taking tasks off the board, and bringing them back."""

from governance.actions import dependencies, planning
from governance.actions.entry import Entry, Receipt, action
from governance.models import Binding, CheckRun, Evidence, Task, TeamMessage, TranscriptPart
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role


@action(Role.CHANCELLOR)
def archive(entry: Entry, *, task_id: str) -> Receipt:
    task = Task.objects.require(task_id)
    task.require_offer("task.archive", "archived")
    tree = [member for member in planning.resting_subtree(task) if not member.archived_at]
    for member in tree:
        Task.objects.amend(
            member,
            entry.log(EventType.TASK_ARCHIVED, entry.acting(Role.CHANCELLOR), member, with_task_id=task.pk),
            archived_at=entry.now,
            awaits_release=False,
            schedule=member.schedule and member.schedule | {"enabled": False},
            next_run_at=None,
        )
    dependencies.follow(entry, *tree)
    return Receipt("The task is archived, with its subtasks.", task)


def bring_back(entry: Entry, task: Task, by: Binding | None) -> None:
    shelved = [member for member in (*task.lineage(), *task.subtree()[1:]) if member.archived_at]
    for member in shelved:
        Task.objects.amend(
            member, entry.log(EventType.TASK_RESTORED, by, member, with_task_id=task.pk), archived_at=None
        )
    dependencies.follow(entry, *shelved)


@action(Role.CHANCELLOR)
def restore(entry: Entry, *, task_id: str) -> Receipt:
    """With its subtasks and its ancestors. A schedule stays switched off."""
    task = Task.objects.require(task_id)
    task.require_offer("task.restore", "restored")
    bring_back(entry, task, entry.acting(Role.CHANCELLOR))
    return Receipt("The task is back on the board.", task)


@action(Role.CHANCELLOR)
def delete(entry: Entry, *, task_id: str) -> Receipt:
    """Its text and all that its attempts printed go. Its events, claims, verdicts and branch stay."""
    task = Task.objects.require(task_id)
    task.require_offer("task.delete", "deleted")
    if task.children.exists():
        raise Refusal(Code.TASK_LOCKED, "The task has subtasks. Delete or detach them first, or archive it.")
    if task.latest_claim_id and Evidence.objects.pending().filter(claim__task=task).exists():
        raise Refusal(Code.EVIDENCE_PENDING, "The checks are still running. Wait for their verdict.")
    for dependent in dependencies.dependents_of([task]):
        if dependencies.still_needs(dependent, task):
            raise Refusal(Code.TASK_LOCKED, f"“{dependent}” waits for this task. Take that dependency away first.")
        dependencies.rewire(entry, dependent, [needed for needed in dependent.depends_on if needed != task.pk])
    event = entry.log(EventType.TASK_DELETED, entry.acting(Role.CHANCELLOR), task, title=task.title)
    erased = ("description", "prompt", "acceptance_criteria", "rerun_reason", "schedule", "next_run_at", "hitch")
    Task.objects.amend(task, event, deleted_at=entry.now, tags=[], depends_on=[], handover={}, **dict.fromkeys(erased))
    dependencies.mind_the_original(entry, task)
    TranscriptPart.objects.filter(execution__task=task).delete()
    TeamMessage.objects.filter(lead__task=task).delete()
    CheckRun.objects.filter(claim__task=task).delete()
    return Receipt("The task is deleted. Its events stay in the log.")
