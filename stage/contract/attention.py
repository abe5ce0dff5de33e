"""What waits for a person."""

from dataclasses import dataclass
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from governance.actions.gate import Grant
from governance.models import Binding, Evidence, LaneCount, Task
from governance.rules.permissions import Permission
from governance.rules.states import FINAL, ExecutionState, Landing, Lane, TaskStatus

LISTED = 4
CONFIRMATIONS_TRIED = 20  # each needs its digest worked out


class Pile(NamedTuple):
    total: int
    tasks: QuerySet[Task] | list[Task]  # the oldest few, read only if they are shown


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


def attention() -> Attention:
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
        Pile(LaneCount.objects.of()[Lane.REVIEW] - checking - led, Task.objects.in_review()[:LISTED]),
        Pile(len(unconfirmed), unconfirmed[:LISTED]),
        Pile(blocked.count(), blocked[:LISTED]),
        Pile(stopped.count(), stopped[:LISTED]),
        Pile(hitched.count(), hitched[:LISTED]),
        list(Binding.objects.filter(retired_at=None).exclude(held_until=None)),
    )
