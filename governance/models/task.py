from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, new_id, one_of
from governance.models.binding import Binding
from governance.models.event import Event
from governance.models.territory import Territory
from governance.rules.errors import Code, LedgerViolation, Refusal
from governance.rules.evidence.facts import Check
from governance.rules.offers import AT_REST, Offers, offers
from governance.rules.permissions import Permission
from governance.rules.states import TASK_MOVES, VERDICTS, Decision, Landing, Lane, TaskStatus
from governance.workspace.workspaces import Ground

if TYPE_CHECKING:
    from governance.models.execution import Execution
    from governance.models.review import Review

CONTENT = ("title", "description", "prompt", "acceptance_criteria")
PINS = ("permission", "model", "goal_run", "reuse_session", "handover", "limits", "checks")


class TaskManager(LedgerManager["Task"]):
    def shown(self) -> models.QuerySet["Task"]:
        """Tasks with all that a view of them needs, oldest first."""
        return self.select_related("latest_claim__evidence", "latest_execution").order_by("created_seq")

    def matching(self, *, words: str | None = None, **exact: Any) -> models.QuerySet["Task"]:
        found = self.shown().filter(**{name: value for name, value in exact.items() if value is not None})
        for word in (words or "").split():
            found = found.filter(models.Q(title__icontains=word) | models.Q(description__icontains=word))
        return found

    def require(self, task_id: str) -> "Task":
        if task := self.shown().select_related("territory", "worker").filter(pk=task_id).first():
            return task
        raise Refusal(Code.TASK_NOT_FOUND, f"There is no task {task_id}.")

    def plan(self, task: "Task", event: Event) -> None:
        task.status, task.lane = TaskStatus.CREATED, Lane.of(TaskStatus.CREATED, backlog=task.backlog)
        task.pinned_permission = task.handover.get("permission") or task.permission
        task.created_at = task.updated_at = event.created_at
        task.created_seq = task.changed_seq = event.seq
        self._add(task)

    def amend(self, task: "Task", event: Event, **changes: Any) -> None:
        if "status" in changes:
            raise LedgerViolation("A task's status changes only by advance() or judge().")
        if changes.keys() & {"handover", "permission"}:
            handed = changes.get("handover", task.handover).get("permission")
            changes["pinned_permission"] = handed or changes.get("permission", task.permission)
        self._write(task, event, changes)

    def advance(self, task: "Task", target: TaskStatus, event: Event, **changes: Any) -> None:
        if task.status == TaskStatus.REVIEW:
            raise LedgerViolation("Only a Supervisor's verdict takes a task out of REVIEW.")
        self._move(task, target, event, changes)

    def judge(self, task: "Task", review: "Review") -> None:
        """The only door to DONE."""
        if task.status != TaskStatus.REVIEW or review.claim_id != task.latest_claim_id:
            raise LedgerViolation("A verdict moves a task only if it judges the claim under review.")
        self._move(task, VERDICTS[Decision(review.decision)], review.event, {})

    def set_landing(
        self, task: "Task", event: Event, state: Landing, commit: str | None = None, reason: str | None = None
    ) -> None:
        self.amend(task, event, landing=state, landing_seq=event.seq, landing_commit=commit, landing_reason=reason)

    def _move(self, task: "Task", target: TaskStatus, event: Event, changes: dict[str, Any]) -> None:
        if target not in TASK_MOVES[TaskStatus(task.status)]:
            raise Refusal(Code.ILLEGAL_TASK_STATE, f"A task cannot go from {task.status} to {target}.")
        self._write(task, event, {**changes, "status": target})

    def _write(self, task: "Task", event: Event, changes: dict[str, Any]) -> None:
        stamp = {"updated_at": event.created_at, "changed_seq": event.seq}
        if changes.keys() & {"status", "backlog"}:
            changes["lane"] = Lane.of(changes.get("status", task.status), backlog=changes.get("backlog", task.backlog))
        if not self._change(task, changes | stamp, changed_seq=task.changed_seq):
            raise Refusal(Code.ILLEGAL_TASK_STATE, "The task has changed since it was read.")


class Task(LedgerRow):
    """A governance fact: how far the organisation has ruled on a piece of work."""

    id = models.TextField(primary_key=True, default=new_id)
    territory = models.ForeignKey(Territory, models.PROTECT, related_name="tasks", db_index=False)
    title = models.TextField()
    description = models.TextField(null=True)
    acceptance_criteria = models.TextField(null=True)
    prompt = models.TextField(null=True)
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    permission = models.TextField(null=True, choices=choices(Permission))
    model = models.TextField(null=True)
    goal_run = models.BooleanField(default=True)
    reuse_session = models.BooleanField(default=False)
    handover = models.JSONField(default=dict)
    limits = models.JSONField(default=dict)
    checks = models.JSONField(default=list)
    pinned_permission = models.TextField(null=True, help_text="Its handover's, else its own.")
    confirmed = models.TextField(null=True, help_text="The digest of what a person saw when they confirmed it.")
    awaits_release = models.BooleanField(default=False, help_text="It starts again when its Worker's hold ends.")
    status = models.TextField(choices=choices(TaskStatus))
    backlog = models.BooleanField(default=False)
    lane = models.TextField(choices=choices(Lane), help_text="Its column on the board.")
    worker = models.ForeignKey(Binding, models.PROTECT, null=True, related_name="tasks", db_index=False)
    latest_claim = models.ForeignKey("Claim", models.PROTECT, null=True, related_name="+")
    latest_execution = models.ForeignKey("Execution", models.PROTECT, null=True, related_name="+")
    branch = models.TextField(null=True)
    base_commit = models.TextField(null=True, help_text="Where its branch left the territory's.")
    rerun_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="reruns")
    rerun_reason = models.TextField(null=True)
    start_point = models.TextField(null=True, help_text="The branch to begin from, if not the territory's.")
    landing = models.TextField(null=True, choices=choices(Landing))
    landing_seq = models.IntegerField(null=True, help_text="The event that put it in that state.")
    landing_commit = models.TextField(null=True)
    landing_reason = models.TextField(null=True)
    follow_up_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="follow_ups")
    followed_up = models.BooleanField(default=False)
    created_seq = models.IntegerField(db_index=True)
    changed_seq = models.IntegerField(db_index=True, help_text="The last event that changed it or its execution.")
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()

    objects: ClassVar[TaskManager] = TaskManager()

    class Meta:
        indexes = [
            models.Index(fields=["status", "created_seq"], name="task_by_status"),
            models.Index(fields=["territory", "created_seq"], name="task_by_territory"),
            models.Index(fields=["territory", "status", "created_seq"], name="task_by_territory_status"),
            models.Index(fields=["worker", "status", "created_seq"], name="task_by_worker_status"),
            models.Index(fields=["lane", "changed_seq"], name="task_by_lane"),
            models.Index(fields=["territory", "lane", "changed_seq"], name="task_by_territory_lane"),
            models.Index(fields=["landing", "landing_seq"], condition=models.Q(landing__isnull=False), name="landings"),
            models.Index(
                fields=["pinned_permission", "status"],
                condition=models.Q(pinned_permission__isnull=False),
                name="pinned_tasks",
            ),
        ]
        constraints = [
            one_of("status", TaskStatus, "task_status_is_known"),
            models.CheckConstraint(
                condition=models.Q(status="CREATED") | models.Q(worker__isnull=False), name="assigned_task_has_worker"
            ),
            models.CheckConstraint(condition=models.Q(landing=None) | models.Q(status="DONE"), name="only_done_lands"),
        ]

    def __str__(self) -> str:
        return self.title

    def copy(self, **links: Any) -> "Task":
        """A new task that asks for the same work."""
        return Task(territory=self.territory, **{name: getattr(self, name) for name in (*CONTENT, *PINS)}, **links)

    def lineage(self) -> Iterator["Task"]:
        """This task, then its ancestors, nearest first."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def subtree(self, **only: Any) -> list["Task"]:
        """This task, then its descendants by generation, in one query for each generation."""
        found, generation = [self], {self.pk: self}
        while children := list(Task.objects.shown().select_related("worker").filter(parent__in=generation, **only)):
            for child in children:
                child.parent, child.territory = generation[child.parent_id or ""], self.territory
            found += children
            generation = {child.pk: child for child in children}
        return found

    @property
    def ground(self) -> Ground:
        path, trunk = self.territory.workspace_path, self.territory.branch
        to_merge = self.follow_up_of.latest_claim if self.follow_up_of else None
        return Ground(
            self.pk,
            self.title,
            path,
            trunk,
            self.branch,
            self.start_point,
            self.base_commit,
            to_merge.commit if to_merge else None,
        )

    @property
    def all_checks(self) -> list[Check]:
        """The territory's, then its own, renamed where a name is taken."""
        taken = {check["name"] for check in self.territory.checks}
        own = [
            check | {"name": f"{check['name']} (task)"} if check["name"] in taken else check for check in self.checks
        ]
        return [Check(**check) for check in (*self.territory.checks, *own)]

    @property
    def live_execution(self) -> "Execution | None":
        return self.latest_execution if self.latest_execution and self.latest_execution.is_live else None

    @property
    def offers(self) -> Offers:
        live = self.live_execution
        return offers(
            TaskStatus(self.status),
            live=live is not None,
            pausing=bool(live and live.pause_requested_at),
            landing=self.landing,
            followed_up=self.followed_up,
        )

    def require_offer(self, action: str, verb: str) -> None:
        if self.offers.include(action):
            return
        if AT_REST[TaskStatus(self.status)].include(action):
            raise Refusal(Code.ILLEGAL_EXECUTION_STATE, f"A task cannot be {verb} while it has a live execution.")
        fit = " or ".join(status for status, offered in AT_REST.items() if offered.include(action))
        if not fit:
            raise Refusal(Code.ILLEGAL_TASK_STATE, f"The task has no landing that waits to be {verb}.")
        raise Refusal(Code.ILLEGAL_TASK_STATE, f"The task is {self.status}. It must be {fit} to be {verb}.")
