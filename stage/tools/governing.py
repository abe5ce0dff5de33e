"""dsh-kingdom's fourteen tools."""

from collections.abc import Callable, Collection
from typing import Any

from django.utils import timezone

from governance.models import Binding, Event, Execution, Kingdom, LaneCount, Task, reading
from governance.rules.callers import Caller
from governance.rules.evidence.facts import Verdict
from governance.rules.states import ExecutionState, TaskStatus
from stage.contract import bodies, listing, reads, shapes
from stage.contract.attention import attention
from stage.contract.commands import COMMANDS
from stage.contract.fields import Fields, Name, Switch, Text, Whole, Word
from stage.contract.scene import read_scene
from stage.contract.shapes import Shape
from stage.projection import project
from stage.tools.base import Tool, schema_of, without_blanks

LISTED, HISTORY = 50, 5
BRIEF = ("taskId", "title", "status", "territoryId", "assignedBindingId", "parentTaskId", "attemptCount")
KEEP_WAITING = "It is still under way. To go on waiting, call kingdom_task_detail with this task_id and wait: true."


class Nothing(Fields):
    pass


class Detail(bodies.OnTask):
    wait = Switch()


class Listing(Fields):
    territory_id = Name()
    status = Word(TaskStatus)
    cursor = Whole(0, 2**63 - 1)


class Control(Fields):
    execution_id = Name(required=True)
    action = Word(["pause", "resume", "abort"], required=True)
    reason = Text()


def _brief(task: Shape) -> Shape:
    return without_blanks({key: task[key] for key in (*BRIEF, "allowedActions")})


def _progress(task: Task) -> Shape:
    """`pending` tells the tool server to ask again."""
    if (run := task.live_execution) and run.state != ExecutionState.PAUSED:
        return {"pending": run.activity or f"Attempt {run.attempt_no} is {run.state}.", "next": KEEP_WAITING}
    if task.latest_claim and task.latest_claim.evidence.verdict == Verdict.PENDING:
        return {"pending": task.latest_claim.evidence.summary, "next": KEEP_WAITING}
    return {}


def _do(caller: Caller, name: str, body: Shape) -> Shape:
    receipt = COMMANDS[name].run(caller, body)
    return without_blanks(
        {
            "message": receipt.message,
            "task": receipt.task and _brief(shapes.task(receipt.task)),
            "execution": receipt.execution and without_blanks(shapes.execution(receipt.execution)),
            "territory": receipt.territory and without_blanks(shapes.territory(receipt.territory)),
            "binding": receipt.binding and without_blanks(shapes.binding(receipt.binding)),
            **(_progress(receipt.task) if name == "start" and receipt.task else {}),
        }
    )


def _command(name: str, command: str, description: str, only: Callable[[str], bool] = bool) -> Tool:
    schema = schema_of(COMMANDS[command].body)
    schema["properties"] = {key: value for key, value in schema["properties"].items() if only(key)}
    return Tool(name, description, schema, lambda caller, body: _do(caller, command, body))


def _among(names: Collection[str]) -> Callable[[str], bool]:
    return names.__contains__


def _view(name: str, description: str, query: Fields, look: Callable[..., Shape]) -> Tool:
    def run(caller: Caller, arguments: Shape) -> Shape:
        with reading():
            return look(**query.read(arguments))

    return Tool(name, description, schema_of(query), run, only_reads=True)


def _kingdom() -> Shape:
    return {"kingdom": shapes.kingdom(Kingdom.objects.get()), "message": "The kingdom exists, and is unchanged."}


def _status() -> Shape:
    return {
        "kingdom": shapes.kingdom(Kingdom.objects.get()),
        "revision": Event.objects.revision(),
        "auth": shapes.auth(),
        "counts": LaneCount.objects.of(),
        "liveExecutions": Execution.objects.live().count(),
        "waitingForAPerson": attention().total,
    }


def _territories() -> Shape:
    return {"territories": [without_blanks(each) for each in reads.territories()]}


def _bindings() -> Shape:
    return {"bindings": [without_blanks(shapes.binding(seat)) for seat in Binding.objects.seated()]}


def _tasks(cursor: int | None = None, **filters: Any) -> Shape:
    found, following = listing.task_page(listing.whole, limit=LISTED, cursor=cursor or 0, order="newest", **filters)
    return {"tasks": [*map(_brief, found)], "cursor": following}


def _snapshot() -> Shape:
    scene = read_scene(now := timezone.now())
    return {
        **_status(),
        **_territories(),
        **_bindings(),
        **_tasks(),
        "liveExecutions": [without_blanks(shapes.execution(run)) for run in scene.live[:LISTED]],
        "stage": [without_blanks(shapes.actor(cast)) for cast in project(scene, now)],
        "recentEvents": [without_blanks(shapes.event(row)) for row in Event.objects.order_by("-seq")[:10]],
    }


def _detail(task_id: str, wait: bool = False) -> Shape:
    whole = reads.task_detail(task_id)
    history = {name: [*map(without_blanks, whole[name][-HISTORY:])] for name in ("claims", "executions", "reviews")}
    for name in ("claims", "executions"):
        history[name] = history[name][:-1]  # the task holds the latest
    found = {"task": without_blanks(whole["task"]), "permission": whole["permission"], "reviews": history["reviews"]}
    found |= {"earlierClaims": history["claims"], "earlierExecutions": history["executions"]}
    return without_blanks(found) | (_progress(Task.objects.require(task_id)) if wait else {})


def _control(caller: Caller, arguments: Shape) -> Shape:
    fields = Control().read(arguments)
    return _do(caller, f"execution.{fields.pop('action')}", fields)


TOOLS = [
    _view("kingdom_init", "Attach to the kingdom. It is safe to repeat.", Nothing(), _kingdom),
    _view("kingdom_status", "The kingdom, and how many tasks are in each column.", Nothing(), _status),
    _view("kingdom_list_territories", "The projects in which tasks can be planned.", Nothing(), _territories),
    _view("kingdom_list_bindings", "The seats: Owner, Chancellors, Supervisors and Workers.", Nothing(), _bindings),
    _view("kingdom_snapshot", "Seats, territories, what runs, and the newest tasks and events.", Nothing(), _snapshot),
    _command(
        "kingdom_create_territory",
        "territory.create",
        "Add a project. It needs the Owner.",
        _among(["name", "workspace_path", "summary"]),
    ),
    _command(
        "kingdom_bind_role",
        "binding.bind",
        "Add a seat. It needs the Owner, who chooses a Worker's program in Kingdom itself.",
        _among(["role_type", "role_name", "session_id"]),
    ),
    _command(
        "kingdom_plan_task",
        "plan",
        "Plan a task. Its Worker sees only this text, so say all that it needs. It does not start.",
        lambda name: name != "checks",
    ),
    _command("kingdom_assign_task", "assign", "Give a planned task to a Worker."),
    _command(
        "kingdom_start_task",
        "start",
        "Start an assigned task, and wait for the Worker's claim and the host's evidence about it.",
        _among(["task_id"]),
    ),
    _command(
        "kingdom_review_task",
        "review",
        "Judge a claim. Trust the evidence, not the summary. ACCEPT lands the work. REWORK and FAIL need a reason.",
    ),
    _view("kingdom_list_tasks", "Tasks, newest first. Pass the result's cursor for more.", Listing(), _tasks),
    _view(
        "kingdom_task_detail",
        "A task with its claims, evidence and verdicts. With wait, it first waits for work under way.",
        Detail(),
        _detail,
    ),
    Tool("kingdom_execution_control", "Pause, resume or abort an execution.", schema_of(Control()), _control),
]
