"""The Chancellor's commands: what a task asks for, and where it stands among others."""

from typing import Any

from django.conf import settings

from governance.actions.entry import Entry, Receipt, action
from governance.models import Binding, Task, Territory
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import FINAL, Role, TerritoryStatus

FREEZES = {"title", "description", "prompt", "acceptance_criteria", "territory"}


def add(entry: Entry, task: Task, planner: Binding) -> None:
    event = entry.log(
        EventType.TASK_PLANNED,
        planner,
        task,
        title=task.title,
        territory_id=task.territory_id,
        acceptance_criteria=task.acceptance_criteria,
    )
    Task.objects.plan(task, event)


def _territory(territory_id: str | None) -> Territory:
    if territory_id and Territory.objects.exists():
        territory = Territory.objects.require(territory_id)
        territory.require_active()
        return territory
    match list(Territory.objects.filter(status=TerritoryStatus.ACTIVE)[:2]):
        case [only]:
            return only
        case []:
            raise Refusal(Code.TERRITORY_MISSING, "There is no active territory. The Owner must create one.")
    raise Refusal(Code.TERRITORY_AMBIGUOUS, "There are several territories. Name one with territory_id.")


def _handed_over(entry: Entry, fields: dict[str, Any], territory_id: str | None) -> str | None:
    """Check the handover bundle, and return the territory that it or the command names."""
    handover = fields.get("handover", {})
    if (worker := handover.get("worker_binding_id")) and not entry.find_seat(Role.WORKER, worker):
        raise Refusal(Code.WORKER_BINDING_INVALID, f"handover: there is no Worker seat {worker}.")
    return handover.get("territory_id") or territory_id


def _check_place(task: Task, parent: Task, height: int) -> None:
    """The one rule for a new subtask and a moved one. `height` counts the generations below `task`."""
    above = list(parent.lineage())
    if task in above:
        raise Refusal(Code.INVALID_PARENT, "A task cannot be put under itself or one of its subtasks.")
    if len(above) + height > settings.KINGDOM_MAX_SUBTASK_DEPTH:
        raise Refusal(Code.INVALID_PARENT, f"Subtasks go at most {settings.KINGDOM_MAX_SUBTASK_DEPTH} deep.")
    if parent.territory_id != task.territory_id:
        raise Refusal(Code.INVALID_PARENT, f"A subtask lies in its parent's territory, which is {parent.territory}.")
    if parent.status in FINAL:
        raise Refusal(Code.INVALID_PARENT, f"The parent is {parent.status}, and takes no more subtasks.")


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
    add(entry, task, entry.acting(Role.CHANCELLOR))
    return Receipt("The task is planned.", task)


@action(Role.CHANCELLOR)
def update(entry: Entry, /, *, task_id: str, territory_id: str | None = None, **changes: Any) -> Receipt:
    _require_owner_for(entry, "checks" in changes)
    task = Task.objects.require(task_id)
    territory_id = _handed_over(entry, {"handover": changes.get("handover", {})}, territory_id)
    if territory_id and territory_id != task.territory_id:
        changes["territory"] = _territory(territory_id)
    if not (changes := task.differences(changes)):
        return Receipt("The task is unchanged.", task)
    if not task.offers.include("task.update"):
        raise Refusal(Code.TASK_LOCKED, "A task cannot be edited while it runs, or once it is finished.")
    if task.latest_execution_id and (frozen := FREEZES & changes.keys()):
        raise Refusal(Code.TASK_LOCKED, f"The task has run, so its {', '.join(sorted(frozen))} cannot change.")
    if "territory" in changes and (task.parent_id or task.children.exists()):
        raise Refusal(Code.INVALID_PARENT, "A task and its subtasks share one territory. Detach them first.")
    event = entry.log(EventType.TASK_UPDATED, entry.acting(Role.CHANCELLOR), task, changed=sorted(changes))
    Task.objects.amend(task, event, **changes)
    return Receipt("The task is updated.", task)


@action(Role.CHANCELLOR)
def set_parent(entry: Entry, *, task_id: str, parent_task_id: str | None = None) -> Receipt:
    task, parent = Task.objects.require(task_id), _parent(parent_task_id) if parent_task_id else None
    if parent_task_id == task.parent_id:
        return Receipt("The task is there already.", task)
    tree = task.subtree()
    if any(member.live_execution for member in tree):
        raise Refusal(Code.TASK_LOCKED, "A task cannot be moved while it or one of its subtasks runs.")
    if parent:
        _check_place(task, parent, list(tree[-1].lineage()).index(task))
    facts = {"parent_task_id": parent_task_id, "previous_parent_task_id": task.parent_id}
    Task.objects.amend(
        task, entry.log(EventType.TASK_PARENT_SET, entry.acting(Role.CHANCELLOR), task, **facts), parent=parent
    )
    return Receipt(f"The task is now under {parent}." if parent else "The task now stands alone.", task)


@action(Role.CHANCELLOR)
def move(entry: Entry, *, task_id: str, backlog: bool) -> Receipt:
    task = Task.objects.require(task_id)
    task.require_offer("task.move", "moved to or from the backlog")
    if task.backlog != backlog:
        event = entry.log(EventType.TASK_MOVED, entry.acting(Role.CHANCELLOR), task, backlog=backlog)
        Task.objects.amend(task, event, backlog=backlog)
    return Receipt("The task is moved.", task)
