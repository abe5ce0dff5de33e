"""What a task would run with, and whether it may. Every start passes here, and so does every launch."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings

from governance.executors.base import WorkerExecutor
from governance.executors.registry import executor_for
from governance.models import Binding, DailyUse, Task
from governance.rules import limits
from governance.rules.agents import Agent
from governance.rules.errors import Code, Refusal
from governance.rules.permissions import Permission, fingerprint
from governance.rules.states import FINAL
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
        """The holder, and the subtasks that inherit from it."""
        return self.holder.subtree(pinned_permission=None) if self.holder else []

    @cached_property
    def digest(self) -> str:
        return fingerprint([self.level, *map(_as_shown, self.covered)])

    @property
    def awaits_confirmation(self) -> bool:
        return bool(self.holder and self.elevated and self.holder.confirmed != self.digest)

    @property
    def can_be_confirmed(self) -> bool:
        return self.awaits_confirmation and any(task.status not in FINAL for task in self.covered)


def _as_shown(task: Task) -> list[Any]:
    territory, seat = task.territory, worker_of(task)
    return [
        [task.pk, task.title, task.description, task.prompt, task.acceptance_criteria, task.handover, model_of(task)],
        [territory.pk, territory.workspace_path, territory.setup],
        seat and [seat.pk, seat.runtime_type, seat.command, seat.model, seat.endpoint, seat.env],
    ]


def worker_of(task: Task) -> Binding | None:
    if handed_to := task.handover.get("worker_binding_id"):
        return Binding.objects.get(pk=handed_to)
    return next((each.worker for each in task.lineage() if each.worker), None)


def model_of(task: Task) -> str | None:
    return next((each.model for each in task.lineage() if each.model), None)


@dataclass(frozen=True)
class Clearance:
    worker: Binding
    agent: Agent
    executor: WorkerExecutor
    grant: Grant
    limits: dict[str, float]


def clear(task: Task) -> Clearance:
    """Pins fail closed: what cannot be honoured is refused, never replaced."""
    territory, worker, model, grant = task.territory, worker_of(task), model_of(task), Grant.of(task)
    territory.require_active()
    if worker is None or worker.retired_at:
        raise Refusal(Code.WORKER_BINDING_INVALID, "The task's Worker is retired. Give the task another first.")
    if grant.awaits_confirmation:
        message = f"{grant.level} is above the baseline, so a person must confirm it in the browser."
        raise Refusal(Code.PERMISSION_UNCONFIRMED, message)
    agent = replace(worker.agent, model=model or worker.model)
    executor = executor_for(agent)
    if model and not executor.takes_a_model:
        raise Refusal(
            Code.EXECUTOR_UNAVAILABLE, f"The task pins the model {model}, which {worker} cannot be told to use."
        )
    if grant.level is not Permission.FULL_ACCESS:
        choose(settings.KINGDOM_SITE.confinement)
    if territory.workspace_path and not Path(territory.workspace_path).is_dir():
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, f"The territory's folder {territory.workspace_path} is gone.")
    in_force = limits.in_force(territory.limits, task.limits)
    if cause := limits.day_is_spent(in_force, DailyUse.objects.today(territory.pk)):
        raise Refusal(Code.LIMIT_SPENT, cause.detail)
    return Clearance(worker, agent, executor, grant, in_force)
