"""Which tasks wait for which. A task waits for its dependencies to land, and a parent for its subtasks."""

from collections.abc import Collection, Iterable
from typing import Any

from governance.actions.entry import Entry, Work
from governance.models import Dependency, Task
from governance.models.statements import Prepared
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import FINAL, Landing, TaskStatus

_waiting = Prepared(lambda task_ids: Dependency.objects.filter(needs__in=task_ids).values_list("task"))


def waiting_for(task_ids: Iterable[str]) -> set[str]:
    """These tasks, and all that cannot be done before one of them is."""
    found = set(front := set(task_ids))
    while front:
        parents = Task.objects.filter(pk__in=front, parent__isnull=False).values_list("parent", flat=True)
        dependents = Dependency.objects.filter(needs__in=front).values_list("task", flat=True)
        front = {*parents, *dependents} - found
        found |= front
    return found


def check(task: Task, needed: Collection[str]) -> None:
    """Refuse dependencies that could never be met. The task may be one that is not stored yet."""
    if not needed:
        return
    found = Task.objects.in_bulk(needed)
    if missing := next((each for each in needed if each not in found), None):
        raise Refusal(Code.INVALID_DEPENDENCY, f"depends_on: there is no task {missing}.")
    waiting = waiting_for(filter(None, [task.pk, task.parent_id]))
    for need in found.values():
        if need.pk in waiting:
            raise Refusal(Code.INVALID_DEPENDENCY, f"depends_on: “{need}” waits for this task, so neither could end.")
        if need.in_template and need.root.pk != task.root.pk:
            raise Refusal(Code.INVALID_DEPENDENCY, f"depends_on: “{need}” is a template, and is never done.")


def is_met(need: Task) -> bool:
    return need.status == TaskStatus.DONE and (need.lead or need).landing not in (Landing.PENDING, Landing.BLOCKED)


def standing(needed: Collection[str]) -> dict[str, Any]:
    """The columns of a task that follow from its dependencies. One that is not stored yet is not met."""
    needs = list(Task.objects.filter(pk__in=needed).order_by("created_seq"))
    unmet = [need for need in needs if not is_met(need)]
    message = None
    if failed := next((need for need in unmet if need.status == TaskStatus.FAILED), None):
        message = f"It depends on “{failed}”, which failed. Run that again, or take the dependency away."
    elif shelved := next((need for need in unmet if need.archived_at and need.landing != Landing.PENDING), None):
        message = f"It depends on “{shelved}”, which is archived. Restore that, or take the dependency away."
    return {"awaits_dependencies": bool(unmet) or len(needs) < len(needed), "hitch": message}


def dependents_of(tasks: Iterable[Task]) -> list[Task]:
    waiting = [task_id for (task_id,) in _waiting([task.pk for task in tasks])]
    return list(Task.objects.shown().filter(pk__in=waiting)) if waiting else []


def _has_launched(task: Task) -> bool:
    return bool(task.latest_claim_id or task.branch or (task.live_execution and task.live_execution.runner))


def rewire(entry: Entry, task: Task, needed: list[str]) -> None:
    """Bring a task up to date with its dependencies, and let it launch if it was waiting for them."""
    now = standing(needed)
    if task.status in FINAL or (_has_launched(task) and not task.awaits_dependencies):
        now = {"awaits_dependencies": False, "hitch": None}
    if changes := task.differences({"depends_on": needed, **now}):
        facts = {"depends_on": needed, "met": not now["awaits_dependencies"], "reason": now["hitch"]}
        Task.objects.amend(task, entry.log(EventType.DEPENDENCIES_CHANGED, None, task, **facts), **changes)
        if not task.awaits_dependencies and (queued := task.live_execution):
            entry.queue(Work.EXECUTION, queued.pk)


def follow(entry: Entry, *tasks: Task) -> None:
    """Call it when tasks have ended, landed, or gone into or out of the archive."""
    for dependent in dependents_of(member for task in tasks for member in task.team):
        rewire(entry, dependent, dependent.depends_on)
    for task in tasks:
        mind_the_original(entry, task)


def mind_the_original(entry: Entry, task: Task) -> None:
    """A blocked landing needs a person again once no follow-up is seeing to it."""
    if task.follow_up_of_id and (original := Task.objects.filter(pk=task.follow_up_of_id).first()):
        seen_to = original.follow_ups.filter(archived_at=None).exclude(status=TaskStatus.FAILED).exists()
        if original.followed_up != seen_to:
            event = entry.log(EventType.TASK_UPDATED, None, original, changed=["followed_up"])
            Task.objects.amend(original, event, followed_up=seen_to)


def still_needs(dependent: Task, need: Task) -> bool:
    """Work that was only kept on its branch is reached through the dependency, until the dependent has begun."""
    if dependent.status in FINAL:
        return False
    if (need.lead or need).landing == Landing.KEPT and not dependent.branch:
        return True
    return dependent.awaits_dependencies and not is_met(need)


def take_over(entry: Entry, successors: dict[Task, Task]) -> None:
    """What waited for an original now waits for its successor, unless it has already begun without."""
    ids = {original.pk: successor.pk for original, successor in successors.items()}
    for dependent in dependents_of(successors):
        if dependent.status not in FINAL and dependent.pk not in ids and not _has_launched(dependent):
            rewire(entry, dependent, list(dict.fromkeys(ids.get(each, each) for each in dependent.depends_on)))
