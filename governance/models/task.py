from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from django.conf import settings
from django.db import models

from governance.backends import backend
from governance.models.base import LedgerManager, LedgerQuerySet, LedgerRow, choices, new_id, one_of, where_set
from governance.models.binding import Binding
from governance.models.event import Event
from governance.models.links import Dependency, Tag, Tagging
from governance.models.run_group import RunGroup
from governance.models.statements import Prepared
from governance.models.territory import Territory
from governance.rules.errors import Code, LedgerViolation, Refusal
from governance.rules.evidence.facts import Check, Verdict
from governance.rules.offers import Offers, Standing, offers, why_not
from governance.rules.permissions import Permission
from governance.rules.states import FINAL, TASK_MOVES, VERDICTS, Decision, Landing, Lane, Shelf, TaskStatus
from governance.workspace.ground import Ground, Piece
from governance.workspace.remotes import clone_of

if TYPE_CHECKING:
    from governance.models.execution import Execution
    from governance.models.review import Review

SHOWN = ("latest_claim__evidence", "latest_execution", "latest_run")
CONTENT = ("title", "description", "prompt", "acceptance_criteria")
PINS = ("permission", "model", "goal_run", "reuse_session", "team_run", "handover", "limits", "checks", "tags")


def lane_of(status: str, backlog: bool, archived_at: object = None, deleted_at: object = None) -> Lane | Shelf:
    return Shelf.DELETED if deleted_at else Shelf.ARCHIVED if archived_at else Lane.of(status, backlog=backlog)


def pinned_by(handover: dict[str, Any], permission: str | None) -> str | None:
    return handover.get("permission") or permission


_shown: "Prepared[Task]" = Prepared(lambda ids: Task.objects.shown().filter(pk__in=ids).order_by())
_with_its_places: "Prepared[Task]" = Prepared(
    lambda ids: Task.objects.shown().select_related("territory", "worker").filter(pk__in=ids).order_by()
)


@Prepared
def _a_child_of(task_id: str) -> Iterable[tuple[str]]:
    return Task.objects.filter(parent=task_id).values_list("pk")[:1]


class TaskManager(LedgerManager["Task"]):
    def get_queryset(self) -> LedgerQuerySet["Task"]:
        return self.with_deleted().filter(deleted_at=None)

    def with_deleted(self) -> LedgerQuerySet["Task"]:
        return super().get_queryset()

    def shown(self) -> models.QuerySet["Task"]:
        """Tasks with all that a view of them needs, oldest first."""
        return self.select_related(*SHOWN).order_by("created_seq")

    def on_board(self) -> models.QuerySet["Task"]:
        return self.shown().filter(archived_at=None)

    def in_review(self) -> models.QuerySet["Task"]:
        """The claims that wait for a verdict of their own. A teammate's is judged with its Lead's."""
        waiting = self.on_board().filter(status=TaskStatus.REVIEW, lead=None)
        return waiting.exclude(latest_claim__evidence__verdict=Verdict.PENDING)

    def open_subtasks(self, parent: Any) -> models.QuerySet["Task"]:
        """The subtasks that keep a parent from being accepted."""
        unfinished = self.filter(parent=parent, archived_at=None).exclude(status__in=FINAL)
        return unfinished.exclude(status=TaskStatus.REVIEW, lead__isnull=False, lead__status=TaskStatus.REVIEW)

    def awaiting_release_of(self, worker: Binding) -> models.QuerySet["Task"]:
        return self.filter(worker=worker, status=TaskStatus.RUNNING, awaits_release=True).order_by("created_seq")

    def matching(self, *, words: str | None = None, tags: Iterable[str] = (), **exact: Any) -> models.QuerySet["Task"]:
        found = self.shown().filter(**{name: value for name, value in exact.items() if value is not None})
        for tag in tags:
            found = found.filter(taggings__tag=tag.casefold())
        if words and (candidates := backend().may_hold(words.split())) is not None:
            found = found.filter(pk__in=candidates)
        for word in (words or "").split():
            texts = models.Q(title__icontains=word) | models.Q(description__icontains=word)
            tagged = Tagging.objects.filter(tag__key__contains=word.casefold()).values("task")
            found = found.filter(texts | models.Q(prompt__icontains=word) | models.Q(pk__in=tagged))
        return found

    def require(self, task_id: str) -> "Task":
        if task := _with_its_places.first([task_id]):
            return task
        raise Refusal(Code.TASK_NOT_FOUND, f"There is no task {task_id}.")

    def listed(self, task_ids: list[str], *, with_places: bool = False) -> list["Task"]:
        """In this order, with all that a view of them needs."""
        found = {task.pk: task for task in (_with_its_places if with_places else _shown)(task_ids)}
        return [found[task_id] for task_id in task_ids if task_id in found]

    def plan(self, task: "Task", event: Event) -> None:
        task.status, task.lane = TaskStatus.CREATED, Lane.of(TaskStatus.CREATED, backlog=task.backlog)
        task.pinned_permission = pinned_by(task.handover, task.permission)
        task.created_at = task.updated_at = event.created_at
        task.created_seq = task.changed_seq = event.seq
        self._add(task)
        self._link(task, tags=bool(task.tags), dependencies=bool(task.depends_on))

    def _link(self, task: "Task", *, tags: bool, dependencies: bool) -> None:
        if tags:
            task.taggings.all().delete()
            Tag.objects.attach({task.pk: task.tags})
        if dependencies:
            task.dependencies.all().delete()
            Dependency.objects.bulk_create(Dependency(task=task, needs_id=needed) for needed in task.depends_on)

    def amend(self, task: "Task", event: Event, **changes: Any) -> None:
        if "status" in changes:
            raise LedgerViolation("A task's status changes only by advance() or judge().")
        if changes.keys() & {"handover", "permission"}:
            pins = changes.get("handover", task.handover), changes.get("permission", task.permission)
            changes["pinned_permission"] = pinned_by(*pins)
        self._write(task, event, changes)
        self._link(task, tags="tags" in changes, dependencies="depends_on" in changes)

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
        waits_no_more = (
            {"awaits_dependencies": False, "awaits_release": False, "hitch": None} if target in FINAL else {}
        )
        self._write(task, event, {**changes, **waits_no_more, "status": target})

    def _write(self, task: "Task", event: Event, changes: dict[str, Any]) -> None:
        stamp = {"updated_at": event.created_at, "changed_seq": event.seq}
        if changes.keys() & set(placing := ("status", "backlog", "archived_at", "deleted_at")):
            changes["lane"] = lane_of(*(changes.get(name, getattr(task, name)) for name in placing))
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
    team_run = models.BooleanField(default=False)
    tags = models.JSONField(default=list)
    handover = models.JSONField(default=dict)
    limits = models.JSONField(default=dict)
    checks = models.JSONField(default=list)
    pinned_permission = models.TextField(null=True, help_text="Its handover's, else its own.")
    confirmed = models.TextField(null=True, help_text="The digest of what a person saw when they confirmed it.")
    awaits_release = models.BooleanField(default=False, help_text="It starts again when its Worker's hold ends.")
    status = models.TextField(choices=choices(TaskStatus))
    backlog = models.BooleanField(default=False)
    lane = models.TextField(choices=choices(Lane) + choices(Shelf), help_text="Its column on the board, if any.")
    worker = models.ForeignKey(Binding, models.PROTECT, null=True, related_name="tasks", db_index=False)
    latest_claim = models.ForeignKey("Claim", models.PROTECT, null=True, related_name="+")
    latest_execution = models.ForeignKey("Execution", models.PROTECT, null=True, related_name="+")
    latest_run = models.ForeignKey(RunGroup, models.PROTECT, null=True, related_name="+", db_index=False)
    lead = models.ForeignKey("self", models.PROTECT, null=True, related_name="teammates", db_index=False)
    depends_on = models.JSONField(default=list)
    awaits_dependencies = models.BooleanField(default=False)
    hitch = models.TextField(null=True, help_text="Why it cannot go on until a person acts.")
    schedule = models.JSONField(null=True)
    next_run_at = models.DateTimeField(null=True)
    last_copy = models.ForeignKey("self", models.PROTECT, null=True, related_name="+", db_index=False)
    in_template = models.BooleanField(default=False, help_text="It or its root has a schedule, so only copies run.")
    branch = models.TextField(null=True)
    base_commit = models.TextField(null=True, help_text="What its work is measured from.")
    trunk_commit = models.TextField(null=True, help_text="The territory's commit under that, if they differ.")
    rerun_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="reruns")
    rerun_reason = models.TextField(null=True)
    start_point = models.TextField(null=True, help_text="The branch to begin from, if not the territory's.")
    landing = models.TextField(null=True, choices=choices(Landing))
    landing_seq = models.IntegerField(null=True, help_text="The event that put it in that state.")
    landing_commit = models.TextField(null=True)
    landing_reason = models.TextField(null=True)
    follow_up_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="follow_ups")
    followed_up = models.BooleanField(default=False)
    imported_as = models.TextField(null=True, help_text="The status with which it came from another product.")
    created_seq = models.IntegerField(db_index=True)
    changed_seq = models.IntegerField(db_index=True, help_text="The last event that changed it or its execution.")
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    archived_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True, help_text="The row stays for the attempts that refer to it.")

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
            where_set("lead", "status", name="teammate_tasks"),
            where_set("next_run_at", name="due_schedules"),
            models.Index(fields=["created_seq"], condition=models.Q(schedule__isnull=False), name="schedules"),
            models.Index(fields=["changed_seq"], condition=models.Q(hitch__isnull=False), name="hitched_tasks"),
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
        same = {name: getattr(self, name) for name in ("territory", *CONTENT, *PINS)}
        return Task(**same | links)

    def handover_to(self, worker: Binding) -> dict[str, Any]:
        """Its handover, without a pin on any other Worker."""
        return {key: value for key, value in self.handover.items() if key != "worker_binding_id" or value == worker.pk}

    def lineage(self) -> Iterator["Task"]:
        """This task, then its ancestors, nearest first."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    @property
    def root(self) -> "Task":
        return self.parent.root if self.parent else self

    def subtree(self, **only: Any) -> list["Task"]:
        """This task, then its descendants by generation, in one query for each generation."""
        found, generation = [self], {self.pk: self}
        if not self.has_children:
            return found
        while (below := Task.objects.filter(parent__in=list(generation), **only)).exists():  # the cheaper question
            children = list(below.select_related(*SHOWN, "worker").order_by("created_seq"))
            for child in children:
                child.parent, child.territory = generation[child.parent_id or ""], self.territory
            found += children
            generation = {child.pk: child for child in children}
        return found

    @property
    def has_children(self) -> bool:
        return bool(_a_child_of(self.pk))

    @property
    def ground(self) -> Ground:
        territory = self.territory
        path = str(clone_of(settings.KINGDOM_SITE, territory.pk)) if territory.remote else territory.workspace_path
        place = Ground(self.pk, self.title, path, territory.branch, territory.remote)
        if self.branch:
            return replace(place, branch=self.branch, base_commit=self.base_commit, trunk_commit=self.trunk_commit)
        if self.start_point and self.rerun_of:
            earlier = replace(self.rerun_of.ground, branch=self.start_point)
            return replace(place, continues=earlier, related=(self.start_point,))
        to_merge, groundwork = self.follow_up_of, self._kept_groundwork()
        return replace(
            place,
            to_merge=to_merge.piece if to_merge else None,
            groundwork=tuple(each.piece for each in groundwork if each.piece),
            related=tuple(each.branch for each in (to_merge, *groundwork) if each and each.branch),
        )

    @property
    def piece(self) -> Piece | None:
        claim = self.latest_claim
        began = self.trunk_commit or (claim and claim.base_commit)
        return Piece(claim.commit, began) if claim and claim.commit and began else None

    def _kept_groundwork(self) -> list["Task"]:
        """Its dependencies whose work was accepted but kept off the territory's branch."""
        if not (needed := [each for member in self.team for each in member.depends_on]):
            return []
        sources = [each.lead or each for each in Task.objects.filter(pk__in=needed).order_by("created_seq")]
        return [each for each in sources if each.landing == Landing.KEPT and each.territory_id == self.territory_id]

    @property
    def hints(self) -> list[str]:
        return [tag["prompt_prefix"] for tag in self.tags if "prompt_prefix" in tag]

    @property
    def team(self) -> list["Task"]:
        """This task, and the teammates that worked in its folder."""
        return [self, *self.teammates.order_by("created_seq")] if self.team_run else [self]

    @property
    def own_checks(self) -> list[dict[str, Any]]:
        """Its own and its teammates', renamed where a name is taken."""
        found, taken = [], {check["name"] for check in self.territory.checks}
        for check in (check for member in self.team for check in member.checks):
            name = check["name"]
            while name in taken:
                name += " (task)"
            taken.add(name)
            found.append(check | {"name": name})
        return found

    @property
    def all_checks(self) -> list[Check]:
        return [Check(**check) for check in (*self.territory.checks, *self.own_checks)]

    @property
    def live_execution(self) -> "Execution | None":
        return self.latest_execution if self.latest_execution and self.latest_execution.is_live else None

    @property
    def standing(self) -> Standing:
        live = self.live_execution
        return Standing(
            TaskStatus(self.status),
            live=live is not None,
            pausing=bool(live and live.pause_requested_at),
            landing=self.landing,
            followed_up=self.followed_up,
            archived=self.archived_at is not None,
            scheduled=self.schedule is not None,
            in_template=self.in_template,
            is_subtask=self.parent_id is not None,
            led=self.lead_id is not None,
            group_runs=bool(self.latest_run and not self.latest_run.ended_at),
        )

    @property
    def offers(self) -> Offers:
        return offers(self.standing)

    def require_offer(self, action: str, verb: str) -> None:
        if not self.offers.include(action):
            raise why_not(self.standing, action, verb)
