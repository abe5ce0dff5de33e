"""The Chancellor's commands: what a task asks for, and where it stands among others."""

from typing import Any

from django.conf import settings

from governance.actions import dependencies
from governance.actions.entry import Entry, Receipt, action
from governance.models import Binding, Task, Territory
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import FINAL, UNSTARTED, Role, TerritoryStatus
from governance.rules.text import some_of

FREEZES = {"title", "description", "prompt", "acceptance_criteria", "territory"}


def add(entry: Entry, task: Task, planner: Binding) -> None:
    task.in_template = bool(task.parent and task.parent.in_template)
    if task.depends_on:
        for name, value in dependencies.standing(task.depends_on).items():
            setattr(task, name, value)
    event = entry.log(
        EventType.TASK_PLANNED,
        planner,
        task,
        title=task.title,
        territory_id=task.territory_id,
        acceptance_criteria=task.acceptance_criteria,
    )
    Task.objects.plan(task, event)


def add_copies(entry: Entry, tree: list[Task], planner: Binding, **root_links: Any) -> dict[Task, Task]:
    """Plan a copy of each task of a tree, root first. Dependencies within the tree are between the copies."""
    copies = {tree[0]: tree[0].copy(**root_links)}
    for task in tree[1:]:
        if task.parent in copies:
            copies[task] = task.copy(parent=copies[task.parent])
    ids = {task.pk: copy.pk for task, copy in copies.items()}
    for task, copy in copies.items():
        copy.depends_on = [ids.get(needed, needed) for needed in task.depends_on]
        add(entry, copy, planner)
        outside = [] if copy.in_template else [needed for needed in task.depends_on if needed not in ids]
        if need := outside and Task.objects.filter(pk__in=outside, in_template=True).first():
            message = f"“{task}” depends on “{need}”, which is archived. Restore that, or take the dependency away."
            raise Refusal(Code.INVALID_DEPENDENCY, message)
    return copies


def _territory(territory_id: str | None) -> Territory:
    territories = {each.pk: each for each in Territory.objects.oldest_first()}
    if territory_id and territories:
        territory = territories.get(territory_id) or Territory.objects.require(territory_id)
        territory.require_active()
        return territory
    match active := [each for each in territories.values() if each.status == TerritoryStatus.ACTIVE]:
        case [only]:
            return only
        case []:
            raise Refusal(Code.TERRITORY_MISSING, "There is no active territory. The Owner can add one under Settings.")
    raise Refusal(
        Code.TERRITORY_AMBIGUOUS, f"There are several territories ({some_of(active)}). Name one with territory_id."
    )


def _handed_over(entry: Entry, fields: dict[str, Any], territory_id: str | None) -> str | None:
    """Check the handover bundle, and return the territory that it or the command names."""
    handover = fields.get("handover", {})
    if (worker := handover.get("worker_binding_id")) and not entry.find_seat(Role.WORKER, worker):
        raise Refusal(Code.WORKER_BINDING_INVALID, f"handover: there is no Worker seat {worker}.")
    return handover.get("territory_id") or territory_id


def _check_place(task: Task, parent: Task, height: int) -> None:
    """For a planned subtask and a moved one. `height` counts the generations below `task`."""
    above = list(parent.lineage())
    if task in above:
        raise Refusal(Code.INVALID_PARENT, "A task cannot be put under itself or one of its subtasks.")
    if len(above) + height > settings.KINGDOM_MAX_SUBTASK_DEPTH:
        raise Refusal(Code.INVALID_PARENT, f"Subtasks go at most {settings.KINGDOM_MAX_SUBTASK_DEPTH} deep.")
    if parent.territory_id != task.territory_id:
        raise Refusal(Code.INVALID_PARENT, f"A subtask lies in its parent's territory, which is {parent.territory}.")
    if parent.status in FINAL:
        raise Refusal(Code.INVALID_PARENT, f"The parent is {parent.status}, and takes no more subtasks.")
    if parent.archived_at:
        raise Refusal(Code.INVALID_PARENT, "The parent is archived. Restore it first.")
    if task.schedule:
        raise Refusal(Code.INVALID_PARENT, "A subtask cannot have a schedule. Remove the schedule first.")


def require_fit_for_a_template(tree: list[Task], root: Task) -> None:
    if ran := next((task for task in tree if task.status not in UNSTARTED), None):
        raise Refusal(Code.ILLEGAL_TASK_STATE, f"“{ran}” has run, so it cannot be part of a template.")
    for dependent in dependencies.dependents_of(tree):
        if dependent not in tree and root not in dependent.lineage():
            raise Refusal(Code.INVALID_DEPENDENCY, f"“{dependent}” depends on it, and a template is never done.")


def mark_as_template(entry: Entry, tree: list[Task], by: Binding, in_template: bool) -> None:
    for task in tree:
        if task.in_template != in_template:
            event = entry.log(EventType.TASK_UPDATED, by, task, changed=["in_template"])
            Task.objects.amend(task, event, in_template=in_template)


def _require_owner_for(entry: Entry, checks: object) -> None:
    if checks and Role.OWNER not in entry.caller.roles:
        raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, "checks: only the Owner supplies what gets executed.")


def _parent(parent_task_id: str) -> Task:
    try:
        return Task.objects.require(parent_task_id)
    except Refusal as missing:
        raise Refusal(Code.INVALID_PARENT, missing.message) from None


@action(Role.CHANCELLOR)
def plan(
    entry: Entry, /, *, territory_id: str | None = None, parent_task_id: str | None = None, **fields: Any
) -> Receipt:
    _require_owner_for(entry, fields.get("checks"))
    parent = _parent(parent_task_id) if parent_task_id else None
    territory_id = _handed_over(entry, fields, territory_id) or (parent.territory_id if parent else None)
    task = Task(territory=_territory(territory_id), parent=parent, **fields)
    if parent:
        _check_place(task, parent, 0)
    dependencies.check(task, task.depends_on)
    add(entry, task, entry.acting(Role.CHANCELLOR))
    return Receipt("The task is planned.", task)


@action(Role.CHANCELLOR)
def update(entry: Entry, /, *, task_id: str, territory_id: str | None = None, **changes: Any) -> Receipt:
    _require_owner_for(entry, "checks" in changes)
    task = Task.objects.require(task_id)
    territory_id = _handed_over(entry, {"handover": changes.get("handover", {})}, territory_id)
    if territory_id and territory_id != task.territory_id:
        changes["territory"] = _territory(territory_id)
        if "territory_id" in task.handover:
            changes.setdefault("handover", task.handover | {"territory_id": territory_id})
    if not (changes := task.differences(changes)):
        return Receipt("The task is unchanged.", task)
    if task.archived_at:
        task.require_offer("task.update", "edited")
    if changes.keys() != {"tags"} and not task.offers.include("task.update"):
        raise Refusal(Code.TASK_LOCKED, "A task cannot be edited while it runs, or once it is finished.")
    if task.status not in UNSTARTED and (frozen := FREEZES & changes.keys()):
        raise Refusal(Code.TASK_LOCKED, f"The task has run, so its {', '.join(sorted(frozen))} cannot change.")
    if "team_run" in changes and task.teammates.exists():
        raise Refusal(Code.TASK_LOCKED, "The task has run as a team, and its teammates' work is in its folder.")
    if added := [needed for needed in changes.get("depends_on", ()) if needed not in task.depends_on]:
        if task.branch or task.latest_claim_id:
            raise Refusal(Code.TASK_LOCKED, "The work has begun, so it can no longer start from another task's.")
        dependencies.check(task, added)
    if "territory" in changes and (task.parent_id or task.children.exists()):
        raise Refusal(Code.INVALID_PARENT, "A task and its subtasks share one territory. Detach them first.")
    event = entry.log(EventType.TASK_UPDATED, entry.acting(Role.CHANCELLOR), task, changed=sorted(changes))
    if "depends_on" in changes:
        changes |= dependencies.standing(changes["depends_on"])
    Task.objects.amend(task, event, **changes)
    return Receipt("The task is updated.", task)


def resting_subtree(task: Task) -> list[Task]:
    tree = task.subtree()
    if busy := next((member for member in tree if member.live_execution), None):
        raise Refusal(Code.TASK_LOCKED, f"Its subtask “{busy}” has a live execution. Stop that first.")
    return tree


@action(Role.CHANCELLOR)
def set_parent(entry: Entry, *, task_id: str, parent_task_id: str | None = None) -> Receipt:
    task, parent = Task.objects.require(task_id), _parent(parent_task_id) if parent_task_id else None
    if parent_task_id == task.parent_id:
        return Receipt("The task is there already.", task)
    task.require_offer("task.set_parent", "moved")
    tree, planner = resting_subtree(task), entry.acting(Role.CHANCELLOR)
    if task.lead_id and task.status not in FINAL:
        raise Refusal(Code.TASK_LOCKED, "The task's work lies in its Lead's folder, so it stays in that team.")
    if parent:
        _check_place(task, parent, list(tree[-1].lineage()).index(task))
        if task.pk in dependencies.waiting_for([parent.pk]):
            raise Refusal(Code.INVALID_PARENT, f"The task waits for “{parent}”, so neither could end.")
        if parent.in_template:
            require_fit_for_a_template(tree, parent.root)
    facts = {"parent_task_id": parent_task_id, "previous_parent_task_id": task.parent_id}
    Task.objects.amend(task, entry.log(EventType.TASK_PARENT_SET, planner, task, **facts), parent=parent)
    if task.in_template:
        moved = {member.pk for member in tree}
        for member in tree:
            dependencies.check(member, set(member.depends_on) - moved)
    mark_as_template(entry, tree, planner, bool(parent and parent.in_template))
    return Receipt(f"The task is now under {parent}." if parent else "The task now stands alone.", task)


@action(Role.CHANCELLOR)
def move(entry: Entry, *, task_id: str, backlog: bool) -> Receipt:
    task = Task.objects.require(task_id)
    task.require_offer("task.move", "moved to or from the backlog")
    if task.backlog != backlog:
        event = entry.log(EventType.TASK_MOVED, entry.acting(Role.CHANCELLOR), task, backlog=backlog)
        waits = task.awaits_dependencies or task.schedule  # any other hitch is autopilot's, which tries again
        Task.objects.amend(task, event, backlog=backlog, hitch=task.hitch if waits else None)
    return Receipt("The task is moved.", task)


@action(Role.CHANCELLOR)
def duplicate(entry: Entry, *, task_id: str) -> Receipt:
    """A copy of the task and its subtasks, beside it, with no history, worker, schedule or confirmation."""
    task = Task.objects.require(task_id)
    task.require_offer("task.duplicate", "duplicated")
    task.territory.require_active()
    tree, planner = task.subtree(archived_at=None), entry.acting(Role.CHANCELLOR)
    # In the backlog, or autopilot would start it before it could be edited.
    return Receipt(
        "A copy is in the backlog.", add_copies(entry, tree, planner, parent=task.parent, backlog=True)[task]
    )
