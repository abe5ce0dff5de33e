"""Queues a task's next attempt, with those of its subtasks. Every kind of start comes through here."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings

from governance.actions import dependencies, gate
from governance.actions.entry import Entry, Work
from governance.actions.gate import Gate
from governance.actions.tasks import hand_to, worker_for
from governance.models import Binding, Execution, RunGroup, Task
from governance.rules import teams
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import ExecutionState, RunState, TaskStatus

LARGEST_RUN = 2000  # its start is one transaction, which other writers wait for


class Run:
    def __init__(self, entry: Entry, root: Task, supervisor: Binding, retry_no: int = 0) -> None:
        self._entry, self._root, self._supervisor, self._retry_no = entry, root, supervisor, retry_no
        self._gate = Gate(anywhere=True)
        self._group: RunGroup | None = None

    def start(self) -> Execution:
        """The root's execution. One member that cannot start refuses them all."""
        root = self._root
        # What a hold interrupted comes back alone: the other members have holds of their own, or were stopped.
        tree = [root] if self._retry_no and not root.team_run else root.subtree(archived_at=None)
        crews = self._crews(tree)
        if (size := sum(map(len, crews))) > LARGEST_RUN:
            message = f"One start runs at most {LARGEST_RUN:,} tasks, and this tree has {size:,}. Start its parts."
            raise Refusal(Code.RUN_TOO_LARGE, message)
        if size > 1:
            self._group = group = RunGroup(root=root, size=size)
            event = self._entry.log(
                EventType.RUN_GROUP_STARTED, self._supervisor, root, run_group_id=group.pk, size=size
            )
            RunGroup.objects.open(group, event)
            Task.objects.amend(root, event, latest_run=group)
        queued = [self._queue_team(crew) if crew[1:] else self._queue(crew[0]) for crew in crews]
        # A runner rings for the next whenever it has room.
        for execution in [each for each in queued if not each.task.awaits_dependencies][: settings.KINGDOM_CONCURRENCY]:
            self._entry.queue(Work.EXECUTION, execution.pk)
        return queued[0]

    def _crews(self, tree: list[Task]) -> list[list[Task]]:
        """Each is a task that works alone, or a Lead and its teammates."""
        crews: dict[Task, list[Task]] = {}
        leads: dict[Task | None, Task] = {}
        for task in tree:
            lead = leads.get(task.parent if task != self._root else None, task)
            if lead.team_run:
                leads[task] = lead
            if (task == lead or lead in crews) and (task == self._root or self._takes_part(task)):
                crews.setdefault(lead, []).append(task)
        return list(crews.values())

    def _takes_part(self, task: Task) -> bool:
        if task.status != TaskStatus.CREATED and not task.offers.include("start"):
            return False
        stopped = task.latest_execution and task.latest_execution.state == ExecutionState.ABORTED
        return not (self._entry.caller.is_automatic and (task.backlog or stopped))

    def _queue_team(self, crew: list[Task]) -> Execution:
        assert self._group
        gate.require_room_for_a_team(len(crew))
        _require_no_outside_wait(crew)
        names: Iterator[str] = teams.names([(task.pk, task.title) for task in crew], self._group.pk)
        lead = self._queue(crew[0], team_name=next(names), slots=len(crew))
        for task, name in zip(crew[1:], names, strict=True):
            self._queue(task, lead, team_name=name)
        return lead

    def _queue(self, task: Task, lead: Execution | None = None, **place: Any) -> Execution:
        entry, supervisor, territory = self._entry, self._supervisor, task.territory
        try:
            if task.status == TaskStatus.CREATED:
                hand_to(entry, task, gate.worker_of(task) or worker_for(entry, None), supervisor)
            clearance = self._gate.clear(task, lead.task if lead else None)
            if place:
                gate.require_team_tools(clearance)
        except Refusal as refusal:
            if task == self._root:
                raise
            raise Refusal(refusal.code, f"The subtask “{task}” cannot start. {refusal.message}") from None
        worker, executor = clearance.worker, clearance.executor
        attempts = [latest.attempt_no for latest in (task.latest_claim, task.latest_execution) if latest]
        execution = Execution(
            task=task,
            attempt_no=max(attempts, default=0) + 1,
            worker=worker,
            supervisor=supervisor,
            executor=executor.name,
            permission=clearance.grant.level,
            model=clearance.agent.model,
            retry_no=self._retry_no,
            folder=None if territory.branch or lead else territory.workspace_path,
            home=_home_of(task),
            run_group=self._group,
            lead=lead,
            **place,
        )
        facts = {"attempt_no": execution.attempt_no, "worker_binding_id": worker.pk, "executor": executor.name}
        opened = entry.log(EventType.SESSION_STARTED, supervisor, execution, task_id=task.pk, **facts)
        started = entry.log(EventType.WORKER_EXECUTION_STARTED, supervisor, task, execution_id=execution.pk, **facts)
        changes = {"latest_execution": execution, "worker": worker, "awaits_release": False, "backlog": False}
        changes["hitch"] = task.hitch if task.awaits_dependencies else None
        changes["lead"] = lead.task if lead else None
        if task.status == TaskStatus.ASSIGNED:
            Task.objects.advance(task, TaskStatus.RUNNING, started, **changes)
        else:
            Task.objects.amend(task, started, **changes)
        Execution.objects.open(execution, opened)
        return execution


def _home_of(task: Task) -> str | None:
    """A folder is on one machine, and a scratch folder on the one that made it."""
    territory, last = task.territory, task.latest_execution
    if territory.remote or territory.workspace_path:
        return territory.home
    return last.home if last else None


def _require_no_outside_wait(crew: list[Task]) -> None:
    """A team launches as one, when its Lead's dependencies are met. Teammates wait for each other with a tool."""
    lead, *teammates = crew
    inside = {member.pk for member in lead.subtree()}
    if dependencies.waiting_for(inside).intersection(lead.depends_on):
        raise Refusal(Code.INVALID_DEPENDENCY, "The Lead depends on work that is done only when the whole team's is.")
    for task in teammates:
        if dependencies.standing(set(task.depends_on) - inside - set(lead.depends_on))["awaits_dependencies"]:
            message = f"The teammate “{task}” waits for a task outside the team. Make the Lead depend on that too."
            raise Refusal(Code.INVALID_DEPENDENCY, message)


def fold(entry: Entry, execution: Execution) -> None:
    """End the execution's run group, if every member has ended and it has not been ended yet."""
    if not execution.run_group_id:
        return
    members = Execution.objects.filter(run_group=execution.run_group_id)
    if members.filter(ended_at=None).exists():
        return
    if not (group := RunGroup.objects.filter(pk=execution.run_group_id, ended_at=None).first()):
        return
    state, message = RunState.COMPLETED, None
    cut_short = members.select_related("task").order_by("created_seq")
    if first := cut_short.filter(state=ExecutionState.FAILED).first():
        state, message = RunState.FAILED, f"“{first.task}” failed. {first.detail}"
    elif first := cut_short.filter(state=ExecutionState.ABORTED).first():
        state, message = RunState.INTERRUPTED, f"“{first.task}” was interrupted. {first.detail}"
    root = group.root
    event = entry.log(EventType.RUN_GROUP_ENDED, None, root, run_group_id=group.pk, state=state, reason=message)
    RunGroup.objects.end(group, state, message, event)
    Task.objects.amend(root, event)
