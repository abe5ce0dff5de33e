"""What a task would run with, and whether it may. Every start passes here, and so does every launch."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from django.conf import settings

from governance.executors.base import WorkerExecutor
from governance.executors.registry import EXECUTORS, executor_for
from governance.models import Binding, DailyUse, RunnerRecord, Task
from governance.rules import limits
from governance.rules.agents import Agent
from governance.rules.errors import Code, Refusal
from governance.rules.permissions import Permission, fingerprint
from governance.rules.states import FINAL, Role
from governance.workspace.confinement.mechanisms import choose


@dataclass
class Grant:
    """A task's permission, and where it comes from. It is worked out at each use and never copied to a child."""

    level: Permission
    holder: Task | None  # the task that pins it; None for the baseline

    @classmethod
    def of(cls, task: Task) -> "Grant":
        holder = next((each for each in task.lineage() if each.pinned_permission), None)
        return cls(
            Permission(holder.pinned_permission or "") if holder else settings.KINGDOM_PERMISSION_BASELINE, holder
        )

    @property
    def elevated(self) -> bool:
        return self.level.exceeds(settings.KINGDOM_PERMISSION_BASELINE)

    @cached_property
    def covered(self) -> list[Task]:
        """The holder, the subtasks that inherit from it, and the teammates that would run with its level."""
        covered: dict[Task, bool] = {}  # whether the task's own subtasks are in a team
        for task in self.holder.subtree() if self.holder else ():
            in_a_team = covered.get(task.parent, False) if task.parent else False
            if task == self.holder or (task.parent in covered and (in_a_team or not task.pinned_permission)):
                covered[task] = in_a_team or task.team_run
        return list(covered)

    @cached_property
    def workers(self) -> list[Binding | None]:
        """Who would do each covered task, if that is settled."""
        seats = Binding.objects.seated(Role.WORKER)
        return [worker_of(task) or (seats[0] if len(seats) == 1 else None) for task in self.covered]

    @cached_property
    def digest(self) -> str:
        return fingerprint([self.level, *map(_as_shown, self.covered, self.workers)])

    @property
    def awaits_confirmation(self) -> bool:
        return bool(self.holder and self.elevated and self.holder.confirmed != self.digest)

    @property
    def can_be_confirmed(self) -> bool:
        return self.awaits_confirmation and any(task.status not in FINAL for task in self.covered)


def _as_shown(task: Task, seat: Binding | None) -> list[Any]:
    territory = task.territory
    return [
        [task.pk, task.title, task.description, task.prompt, task.acceptance_criteria, task.handover, model_of(task)],
        [territory.pk, territory.workspace_path or territory.remote, territory.setup],
        seat and [seat.pk, seat.runtime_type, seat.command, seat.model, seat.endpoint, seat.env],
        *filter(None, [task.hints, task.team_run]),
    ]


def worker_of(task: Task) -> Binding | None:
    if handed_to := task.handover.get("worker_binding_id"):
        return Binding.objects.get(pk=handed_to)
    return next((each.worker for each in task.lineage() if each.worker), None)


def lacks_a_worker(task: Task) -> bool:
    """Whether a start would not know whom to give it to."""
    return worker_of(task) is None and len(Binding.objects.seated(Role.WORKER)) != 1


def model_of(task: Task) -> str | None:
    return next((each.model for each in task.lineage() if each.model), None)


@dataclass(frozen=True)
class Clearance:
    worker: Binding
    agent: Agent
    executor: WorkerExecutor
    grant: Grant
    limits: dict[str, float]


class Gate:
    """One look at the world, for the tasks of one run. Pins fail closed: what cannot be honoured is refused."""

    def __init__(self, *, anywhere: bool = False) -> None:
        """With `anywhere`, what this machine lacks may be had by a runner on another."""
        self._others = RunnerRecord.objects.elsewhere() if anywhere else []
        self._grants: dict[Task | None, Grant] = {}
        self._executor_for = cache(executor_for)
        self._spent_today = cache(DailyUse.objects.today)

    def grant(self, task: Task) -> Grant:
        """Tasks that inherit from one holder share its grant, so its digest is worked out once."""
        found = Grant.of(task)
        return self._grants.setdefault(found.holder, found)

    def clear(self, task: Task, lead: Task | None = None) -> Clearance:
        territory, worker, model, grant = task.territory, worker_of(task), model_of(task), self.grant(lead or task)
        territory.require_active()
        if worker is None or worker.retired_at:
            raise Refusal(Code.WORKER_BINDING_INVALID, "The task's Worker is retired. Give the task another first.")
        if lead and task.pinned_permission and Permission(task.pinned_permission).exceeds(grant.level):
            message = f"It pins {task.pinned_permission}, but a teammate runs with its Lead's {grant.level}."
            raise Refusal(Code.PERMISSION_ABOVE_LEAD, message)
        if grant.awaits_confirmation:
            message = f"{grant.level} is above the baseline, so a person must confirm it in the browser."
            raise Refusal(Code.PERMISSION_UNCONFIRMED, message)
        agent = replace(worker.agent, model=model or worker.model)
        elsewhere = any(worker.pk in each.workers and territory.pk in each.territories for each in self._others)
        executor = (EXECUTORS.get(agent.runtime or "") if elsewhere else None) or self._executor_for(agent)
        if model and not executor.takes_a_model:
            message = f"The task pins the model {model}, which {worker} cannot be told to use."
            raise Refusal(Code.EXECUTOR_UNAVAILABLE, message)
        if grant.level is not Permission.FULL_ACCESS and not elsewhere:
            choose(settings.KINGDOM_SITE.confinement)
        if territory.workspace_path and not (elsewhere or Path(territory.workspace_path).is_dir()):
            raise Refusal(Code.EXECUTOR_UNAVAILABLE, f"The territory's folder {territory.workspace_path} is gone.")
        in_force = limits.in_force(territory.limits, task.limits)
        if cause := limits.day_is_spent(in_force, self._spent_today(territory.pk)):
            raise Refusal(Code.LIMIT_SPENT, cause.detail)
        return Clearance(worker, agent, executor, grant, in_force)


def require_room_for_a_team(size: int) -> None:
    if size > (room := max(RunnerRecord.objects.slots())):
        message = f"A team runs all at once. This one has {size} members, and KINGDOM_CONCURRENCY allows {room}."
        raise Refusal(Code.RUN_TOO_LARGE, message)


def require_team_tools(clearance: Clearance) -> None:
    if not clearance.executor.has_tools:
        message = f"{clearance.worker} runs a plain command, which cannot be given a team's tools."
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, message)
