"""What waits for a person."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from governance.actions.gate import Grant
from governance.models import Binding, Evidence, LaneCount, Task
from governance.rules.permissions import Permission, fingerprint
from governance.rules.states import FINAL, ExecutionState, Landing, Lane, TaskStatus
from stage.contract.shapes import Shape

LISTED = 4
CONFIRMATIONS_TRIED = 20  # each needs its digest worked out


class Pile(NamedTuple):
    total: int
    tasks: QuerySet[Task] | list[Task]  # a few, read only if they are shown


@dataclass(frozen=True)
class Attention:
    reviews: Pile
    confirmations: Pile
    landings: Pile
    interruptions: Pile
    hitches: Pile
    held: list[Binding]

    @property
    def total(self) -> int:
        piles = (self.reviews, self.confirmations, self.landings, self.interruptions, self.hitches)
        return sum(pile.total for pile in piles) + len(self.held)


def attention(listed: int = LISTED, *, newest: bool = False) -> Attention:
    def first(found: QuerySet[Task]) -> QuerySet[Task]:
        return (found.reverse() if newest else found)[:listed]

    tasks = Task.objects.on_board()
    checking = Evidence.objects.pending().filter(claim__review=None, claim__task__archived_at=None).count()
    led = tasks.filter(lead__isnull=False, status=TaskStatus.REVIEW).count()
    hitched = tasks.filter(hitch__isnull=False).order_by("changed_seq")
    elevated = [level for level in Permission if level.exceeds(settings.KINGDOM_PERMISSION_BASELINE)]
    pinned = tasks.filter(pinned_permission__in=elevated).order_by().select_related("territory", "worker")
    open_statuses = [status for status in TaskStatus if status not in (*FINAL, TaskStatus.REVIEW)]
    candidates = pinned.filter(status__in=open_statuses, backlog=False)[:CONFIRMATIONS_TRIED]
    unconfirmed = [task for task in candidates if Grant.of(task).awaits_confirmation]
    blocked = tasks.filter(landing=Landing.BLOCKED, followed_up=False).order_by("landing_seq")
    stopped = tasks.filter(
        status=TaskStatus.RUNNING, latest_execution__state=ExecutionState.ABORTED, awaits_release=False, lead=None
    )
    return Attention(
        Pile(LaneCount.objects.of()[Lane.REVIEW] - checking - led, first(Task.objects.in_review())),
        Pile(len(unconfirmed), unconfirmed[:listed]),
        Pile(blocked.count(), first(blocked)),
        Pile(stopped.count(), first(stopped)),
        Pile(hitched.count(), first(hitched)),
        list(Binding.objects.filter(retired_at=None).exclude(held_until=None)),
    )


def needs() -> Iterator[Shape]:
    """The newest hundred of each kind. A need keeps its key for as long as it lasts."""
    found, has_a_reviewer = attention(100, newest=True), cache(Binding.objects.reviewer_of)

    def need(kind: str, task: Task, version: object, message: str | None) -> Shape:
        key = fingerprint([kind, task.pk, version])[:10]
        return {"key": key, "kind": kind, "taskId": task.pk, "title": task.title, "message": message}

    for task in found.reviews.tasks:
        evidence = task.latest_claim.evidence if task.latest_claim else None
        if evidence and (evidence.opinion or not has_a_reviewer(task.territory)):
            yield need("review", task, task.latest_claim_id, f"Its claim is {evidence.verdict}.")
    for task in found.confirmations.tasks:
        yield need("confirmation", task, task.pinned_permission, f"{task.pinned_permission} must be confirmed.")
    for task in found.landings.tasks:
        yield need("landing", task, task.landing_seq, "Its landing is blocked.")
    for task in found.interruptions.tasks:
        yield need("interruption", task, task.latest_execution_id, "Its attempt was interrupted.")
    for task in found.hitches.tasks:
        yield need("hitch", task, task.hitch, task.hitch)
    for seat in found.held:
        key = fingerprint([seat.pk, str(seat.held_until)])[:10]
        yield {"key": key, "kind": "hold", "taskId": None, "title": seat.role_name, "message": "It is on hold."}
