from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any, ClassVar

from django.db import models

from governance.backends import backend
from governance.models.base import LedgerManager, LedgerRow, choices, new_id, one_of, where_set
from governance.models.binding import Binding
from governance.models.event import Event
from governance.models.run_group import RunGroup
from governance.models.runner import RunnerRecord
from governance.models.statements import Prepared
from governance.models.task import Task
from governance.rules.errors import Code, LedgerViolation, Refusal
from governance.rules.limits import Usage
from governance.rules.states import EXECUTION_MOVES, LIVE, ExecutionState

IS_LIVE = models.Q(ended_at=None)

_by_id: "Prepared[Execution]" = Prepared(lambda execution_id: Execution.objects.filter(pk=execution_id))


def _ahead(ready: models.QuerySet["Execution"], execution_id: str) -> Iterable[tuple[str, int]]:
    return ready.filter(models.Q(pk=execution_id) | models.Q(slots__gt=1)).values_list("pk", "slots")[:1]


_ahead_of_all = Prepared(lambda execution_id: _ahead(Execution.objects.ready(), execution_id))


class ExecutionManager(LedgerManager["Execution"]):
    def live(self) -> models.QuerySet["Execution"]:
        return self.filter(IS_LIVE).order_by("created_seq")

    def held(self) -> models.QuerySet["Execution"]:
        """The live executions that a runner has taken."""
        return self.live().exclude(runner=None)

    def ready(self) -> models.QuerySet["Execution"]:
        """The queued executions that could launch now. A teammate's launches with its Lead's."""
        busy = self.held().exclude(folder=None).values("folder")
        return self.unhindered().filter(state=ExecutionState.STARTING, lead=None).exclude(folder__in=busy)

    def ready_for(self, runner: RunnerRecord) -> models.QuerySet["Execution"]:
        """Work goes only to a runner that has its agents, its territory and its files."""
        if runner.draining or not backend().is_shared:
            return self.none() if runner.draining else self.ready()
        strangers = self.live().filter(lead=models.OuterRef("pk")).exclude(worker__in=runner.workers)
        here = models.Q(home=None) | models.Q(home=runner.home)
        fits = models.Q(slots__lte=runner.slots) | models.Q(slots__gt=max(RunnerRecord.objects.slots()))
        found = self.ready().filter(here, fits, worker__in=runner.workers, task__territory__in=runner.territories)
        return found.exclude(models.Exists(strangers))

    def slots_to_launch(self, execution_id: str, runner: RunnerRecord) -> int | None:
        """None if it is not next for this runner. Nothing overtakes a team, or it might never find enough slots."""
        takes_any = not (runner.draining or backend().is_shared)
        ahead = _ahead_of_all(execution_id) if takes_any else _ahead(self.ready_for(runner), execution_id)
        return dict(ahead).get(execution_id)

    def unhindered(self) -> models.QuerySet["Execution"]:
        """The live executions that wait for nothing but a slot or a folder."""
        return self.live().filter(worker__held_until=None, task__awaits_dependencies=False)

    def team_of(self, execution: "Execution") -> Iterator["Execution"]:
        """This execution, then the others of its team that are live, each read just before it is needed."""
        yield execution
        if execution.team_name:
            lead_id = execution.lead_id or execution.pk
            others = self.live().filter(models.Q(lead=lead_id) | models.Q(pk=lead_id)).exclude(pk=execution.pk)
            yield from map(self.require, list(others.values_list("pk", flat=True)))

    def require(self, execution_id: str) -> "Execution":
        execution = _by_id.first(execution_id)
        if execution is None:
            raise Refusal(Code.EXECUTION_NOT_FOUND, f"There is no execution {execution_id}.")
        task = Task.objects.require(execution.task_id)
        if task.latest_execution_id == execution.pk:
            task.latest_execution = execution
        if task.worker and task.worker_id == execution.worker_id:
            execution.worker = task.worker
        execution.task = task
        return execution

    def open(self, execution: "Execution", event: Event) -> None:
        execution.state = ExecutionState.STARTING
        execution.started_at, execution.created_seq = event.created_at, event.seq
        self._add(execution)

    def advance(self, execution: "Execution", target: ExecutionState, event: Event, **changes: Any) -> None:
        allowed = target in EXECUTION_MOVES[ExecutionState(execution.state)]
        if not allowed or (target is ExecutionState.STARTING and execution.runner):
            raise Refusal(Code.ILLEGAL_EXECUTION_STATE, f"An execution cannot go from {execution.state} to {target}.")
        if target not in LIVE:
            changes |= {"ended_at": event.created_at, "pause_requested_at": None}
        self._write(execution, event, {**changes, "state": target})

    def amend(self, execution: "Execution", event: Event, **changes: Any) -> None:
        if "state" in changes:
            raise LedgerViolation("An execution's state changes only by advance().")
        self._write(execution, event, changes)

    def beat(self, runner: str, execution_ids: Collection[str], now: datetime) -> None:
        models.QuerySet(self.model).filter(IS_LIVE, pk__in=execution_ids, runner=runner).update(heartbeat_at=now)

    def meter(self, execution_id: str, usage: Usage, session_id: str | None, activity: str | None) -> None:
        """Like a heartbeat, this appends no event."""
        changes = asdict(usage) | {"session_id": session_id, "activity": activity}
        models.QuerySet(self.model).filter(IS_LIVE, pk=execution_id).update(**changes)

    def _write(self, execution: "Execution", event: Event, changes: dict[str, Any]) -> None:
        if not execution.is_live or not self._change(execution, changes, state=execution.state):
            raise Refusal(Code.ILLEGAL_EXECUTION_STATE, "The execution has ended or changed since it was read.")
        if execution.task.changed_seq < event.seq:
            Task.objects.amend(execution.task, event)


class Execution(LedgerRow):
    """A runtime fact: one attempt at a task."""

    id = models.TextField(primary_key=True, default=new_id)
    task = models.ForeignKey(Task, models.PROTECT, related_name="executions", db_index=False)
    attempt_no = models.IntegerField()
    worker = models.ForeignKey(Binding, models.PROTECT, related_name="executions", db_index=False)
    supervisor = models.ForeignKey(Binding, models.PROTECT, related_name="+", db_index=False)
    executor = models.TextField()
    state = models.TextField(choices=choices(ExecutionState))
    detail = models.TextField(null=True)
    session_id = models.TextField(null=True)
    permission = models.TextField()
    model = models.TextField(null=True)
    retry_no = models.IntegerField(default=0, help_text="How many times in a row the host has started it again.")
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost_usd = models.FloatField(default=0)
    turns = models.IntegerField(default=0)
    seconds = models.FloatField(default=0)
    activity = models.TextField(null=True, help_text="The last thing that it was seen doing.")
    runner = models.TextField(null=True, help_text="The runner that holds the lease. Empty while queued.")
    folder = models.TextField(null=True, help_text="A plain folder, which no other execution may use meanwhile.")
    home = models.TextField(null=True, help_text="The home on whose machine its files are, unless on a git remote.")
    run_group = models.ForeignKey(RunGroup, models.PROTECT, null=True, related_name="executions", db_index=False)
    lead = models.ForeignKey("self", models.PROTECT, null=True, related_name="teammates", db_index=False)
    team_name = models.TextField(null=True)
    slots = models.IntegerField(default=1, help_text="How many it needs at once: a Lead's are its whole team's.")
    created_seq = models.IntegerField()
    started_at = models.DateTimeField()
    heartbeat_at = models.DateTimeField(null=True)
    pause_requested_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    objects: ClassVar[ExecutionManager] = ExecutionManager()

    class Meta:
        indexes = [
            models.Index(fields=["started_at"], name="executions_in_order"),
            models.Index(fields=["created_seq"], condition=IS_LIVE, name="live_executions"),
            models.Index(fields=["runner"], condition=IS_LIVE, name="held_executions"),
            where_set("run_group", "ended_at", name="group_members"),
            where_set("lead", name="teammate_executions"),
        ]
        constraints = [
            one_of("state", ExecutionState, "execution_state_is_known"),
            models.UniqueConstraint(fields=["task", "attempt_no"], name="one_execution_per_attempt"),
            models.UniqueConstraint(fields=["task"], condition=IS_LIVE, name="one_live_execution_per_task"),
            models.CheckConstraint(
                condition=(IS_LIVE & models.Q(state__in=[state.value for state in LIVE]))
                | (~IS_LIVE & ~models.Q(state__in=[state.value for state in LIVE])),
                name="execution_ends_with_its_state",
            ),
        ]

    def __str__(self) -> str:
        return f"Attempt {self.attempt_no} ({self.state})"

    @property
    def is_live(self) -> bool:
        return ExecutionState(self.state) in LIVE

    @property
    def pause_pending(self) -> bool:
        return self.pause_requested_at is not None and self.state != ExecutionState.PAUSED
