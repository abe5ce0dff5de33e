"""dsh-task-board's eight tools. A workspace is a territory, a mode is a Worker, and a status is a column."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import transaction

from governance.actions.gate import Grant
from governance.models import Binding, Event, Execution, LaneCount, Task, reading
from governance.models.statements import Prepared
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.permissions import Permission
from governance.rules.states import FINAL, Lane, Role, TaskStatus
from stage.contract import shapes
from stage.contract.commands import COMMANDS, assign_and_start
from stage.contract.fields import Fields, Many, Name, Named, Switch, Text, Whole, Word
from stage.contract.shapes import Shape
from stage.tools.base import Declined, Tool, schema_of, without_blanks

RENAMED = {
    "workspaceId": "territory_id",
    "parentId": "parent_task_id",
    "taskId": "task_id",
    "goalRun": "goal_run",
    "reuseSession": "reuse_session",
    "teamRun": "team_run",
    "timeZone": "time_zone",
    "promptPrefix": "prompt_prefix",
}
MANAGED = {
    "move-todo": ("task.move", {"backlog": False}),
    "move-backlog": ("task.move", {"backlog": True}),
    **{name: (f"task.{name}", {}) for name in ("archive", "restore", "delete", "settle")},
}
CODES = {Code.TASK_NOT_FOUND: "task-not-found", Code.PERMISSION_UNCONFIRMED: "confirmation-required"}
AS_THEY_ARE = ("title", "createdAt", "updatedAt", "model", "tags", "schedule", "archivedAt", "landing")
SHOWN = 10


class OnTask(Fields):
    taskId = Name(required=True)


class Listing(Fields):
    status = Word(Lane)
    parentId = Name()
    rootsOnly = Switch()
    includeArchived = Switch()
    tag = Name()
    query = Name()
    limit = Whole(1, 200)


class Tag(Named):
    name = Name(required=True)
    promptPrefix = Name()


class Rule(Fields):
    enabled = Switch()
    cron = Name()
    timeZone = Name()


class Content(Fields):
    description = Text()
    prompt = Text()
    workspaceId = Name()
    mode = Name()
    permission = Word(Permission)
    model = Name()
    goalRun = Switch()
    reuseSession = Switch()
    teamRun = Switch()
    tags = Many(Tag())


class Create(Content):
    title = Name(required=True)
    parentId = Name()
    schedule = Rule(required=False)


class Update(OnTask, Content):
    title = Name(nullable=False)


class SetParent(OnTask):
    parentId = Name()


class Run(OnTask):
    rerun = Switch()


class Manage(OnTask):
    action = Word(list(MANAGED), required=True)


class Schedule(OnTask, Rule):
    pass


def _in_kingdoms_words(value: Any) -> Any:
    if isinstance(value, dict):
        return {RENAMED.get(key, key): _in_kingdoms_words(each) for key, each in value.items()}
    return [*map(_in_kingdoms_words, value)] if isinstance(value, list) else value


_subtasks_of = Prepared(lambda task_id: Task.objects.filter(parent=task_id).values_list("pk"))


def _summary(task: Task) -> Shape:
    whole, run = shapes.task(task), task.latest_execution
    return without_blanks(
        {
            "id": task.pk,
            "status": Lane.of(task.status, backlog=task.backlog),
            "description": (task.description or "")[:200],
            **{key: whole[key] for key in AS_THEY_ARE},
            **{key: True for key in ("reuseSession", "teamRun") if whole[key]},
            "permission": task.pinned_permission,
            "goalRun": None if task.goal_run else False,
            "workspaceId": task.territory_id,
            "mode": task.handover.get("worker_binding_id") or task.worker_id,
            "parentId": task.parent_id,
            "subtaskCount": _subtasks_of.count(task.pk) or None,
            "executionCount": run.attempt_no if run else 0,
            "permissionPending": Grant.of(task).can_be_confirmed or None,
            "latestExecution": run and _execution(run),
        }
    )


def _execution(run: Execution) -> Shape:
    whole = shapes.execution(run)
    times = {key: whole[key] for key in ("state", "sessionId", "startedAt", "endedAt", "runGroupId")}
    return without_blanks({"id": run.pk, **times, "error": run.detail})


def _detail(task: Task) -> Shape:
    parent, claim = task.parent, task.latest_claim
    return _summary(task) | without_blanks(
        {
            "description": task.description,
            "prompt": task.prompt,
            "depth": len([*task.lineage()]) - 1,
            "parent": parent and {"id": parent.pk, "title": parent.title, "status": parent.lane},
            "handover": shapes.camel(task.handover),
            "subtasks": [*map(_summary, Task.objects.shown().filter(parent=task)[:50])],
            "executions": [*map(_execution, task.executions.order_by("-attempt_no")[:SHOWN])][::-1],
            "latestClaim": claim and shapes.claim(claim),
        }
    )


def _do(caller: Caller, name: str, /, **body: Any) -> Task:
    return COMMANDS[name].run(caller, body).task or Task(pk=body["task_id"])


def _list(caller: Caller, limit: int | None = None, **asked: Any) -> Shape:
    found = Task.objects.matching(
        words=asked.get("query"),
        tags=filter(None, [asked.get("tag")]),
        parent=asked.get("parent_task_id"),
        parent__isnull=asked.get("rootsOnly") or None,
        archived_at__isnull=None if asked.get("includeArchived") else True,
    )
    if lane := asked.get("status"):
        statuses = [
            status for status in TaskStatus if lane in (Lane.of(status, backlog=each) for each in (True, False))
        ]
        found = found.filter(status__in=statuses)
        found = found.filter(backlog=lane == Lane.BACKLOG) if lane in (Lane.BACKLOG, Lane.TODO) else found
    tasks = [*map(_summary, Task.objects.listed([*found.reverse().values_list("pk", flat=True)[: limit or 50]]))]
    board: Shape = {
        "revision": Event.objects.revision(),
        "timeZone": settings.TIME_ZONE,
        "maxSubtaskDepth": settings.KINGDOM_MAX_SUBTASK_DEPTH,
        "sessionDefaultPermission": settings.KINGDOM_PERMISSION_BASELINE,
        "runningSessions": Execution.objects.held().count(),
        "armedSchedules": Task.objects.filter(next_run_at__isnull=False).count(),
        "counts": LaneCount.objects.of(),
    }
    total = found.count() if any(asked.values()) else sum(board["counts"][each] for each in Lane)
    return {"board": board, "total": total, "count": len(tasks), "tasks": tasks}


def _get(caller: Caller, task_id: str) -> Shape:
    return {"task": _detail(Task.objects.require(task_id))}


def _pinning(fields: Shape, handover: Shape) -> Shape:
    """A mode is a Worker's id or name. As a pin it needs no Supervisor. These tools' words replace a handover's."""
    kept = {key: value for key, value in handover.items() if key not in fields}
    if "mode" in fields:
        mode = fields.pop("mode")
        named = [seat.pk for seat in Binding.objects.seated(Role.WORKER) if seat.role_name == mode]
        kept["worker_binding_id"] = named[0] if len(named) == 1 else mode
    return fields if kept == handover else fields | {"handover": kept}


def _create(caller: Caller, schedule: Shape | None = None, **fields: Any) -> Shape:
    task = _do(caller, "plan", **_pinning(fields, {}))
    return {"task": _detail(_do(caller, "schedule.set", task_id=task.pk, **schedule) if schedule else task)}


def _update(caller: Caller, task_id: str, **fields: Any) -> Shape:
    handover = Task.objects.require(task_id).handover
    if not fields:
        raise Declined("nothing-to-change", "Name at least one thing to change.")
    return {"task": _detail(_do(caller, "task.update", task_id=task_id, **_pinning(fields, handover)))}


def _set_parent(caller: Caller, **fields: Any) -> Shape:
    return {"task": _summary(_do(caller, "task.set_parent", **fields))}


def _run(caller: Caller, task_id: str, rerun: bool = False) -> Shape:
    """The original's callers send `rerun`. Here the task's status says that already."""
    task, note = Task.objects.require(task_id), "It runs in the background, and ends in review."
    if task.status in FINAL and not task.schedule:
        task, note = _do(caller, "task.rerun", task_id=task_id), f"The task was finished, so a copy runs. {note}"
    receipt = assign_and_start(caller, task)
    assert receipt.task
    assert receipt.execution
    group = receipt.execution.run_group
    runs = group.executions.select_related("task").order_by("created_seq")[:200] if group else [receipt.execution]
    started = [{"taskId": run.task_id, "title": run.task.title, "executionId": run.pk} for run in runs]
    return {"started": started, "task": _summary(receipt.task), "note": note}


def _manage(caller: Caller, task_id: str, action: str) -> Shape:
    task = _do(caller, MANAGED[action][0], task_id=task_id, **MANAGED[action][1])
    return {"action": action, **({"taskId": task_id} if action == "delete" else {"task": _summary(task)})}


def _schedule(caller: Caller, **fields: Any) -> Shape:
    task = _summary(_do(caller, "schedule.set", **fields))
    return {"schedule": task.get("schedule"), "task": task}


def _tool(name: str, description: str, body: Fields, use: Callable[..., Shape]) -> Tool:
    only_reads = use in (_list, _get)

    def run(caller: Caller, arguments: Shape) -> Shape:
        fields = _in_kingdoms_words(body.read(arguments))
        if use is _run:
            COMMANDS["start"].action.surveyed(caller, {})  # before the transaction, so that no writer waits on it
        with reading() if only_reads else transaction.atomic():  # a tool may be several commands
            return use(caller, **fields)

    def code(refusal: Refusal) -> str:
        words = {
            "title: is required": "title-required",
            "title: must not be": "title-required",
            "action:": "unknown-action",
        }
        found = next((word for start, word in words.items() if refusal.message.startswith(start)), None)
        usual = "create-failed" if use is _create else "refused"
        return getattr(refusal, "word", None) or found or CODES.get(refusal.code, usual)

    return Tool(f"task_board_{name}", description, schema_of(body), run, only_reads, code)


TOOLS = [
    _tool("list", "The board's counts, and the tasks that match, newest first.", Listing(), _list),
    _tool("get", "One task, with its subtasks and last executions.", OnTask(), _get),
    _tool("create", "Add a task. workspaceId is a territory, and mode a Worker. It does not run.", Create(), _create),
    _tool("update", "Change a task. An empty text clears a pin. Its text freezes once it has run.", Update(), _update),
    _tool("set_parent", "Put a task under another. An empty parentId detaches it.", SetParent(), _set_parent),
    _tool("run", "Start a task with its subtasks, and return at once. A finished one runs as a copy.", Run(), _run),
    _tool(
        "manage",
        "Move, archive, restore or delete a task, or stop its tree. Only a review ends one.",
        Manage(),
        _manage,
    ),
    _tool("schedule", "Set a task's five-field cron rule, or switch it on or off.", Schedule(), _schedule),
]
