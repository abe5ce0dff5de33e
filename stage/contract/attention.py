"""What waits for a person."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from django.conf import settings
from django.db.models import Q

from governance.actions.gate import Grant
from governance.models import Binding, Evidence, LaneCount, Task
from governance.models.statements import Prepared
from governance.rules.permissions import Permission, fingerprint
from governance.rules.states import FINAL, ExecutionState, Landing, Lane, TaskStatus
from stage.contract.shapes import Shape

LISTED = 4
CONFIRMATIONS_TRIED = 20  # each needs its digest worked out


@Prepared
def _pile(*, of: str, listed: int = 0, newest: bool = False) -> Iterable[Any]:
    """With nothing to list, it is for counting."""
    tasks = Task.objects.on_board()
    stopped = tasks.filter(status=TaskStatus.RUNNING, latest_execution__state=ExecutionState.ABORTED)
    found = {
        "reviews": Task.objects.in_review(),
        # Put the plain way, SQLite would go through every task in review, and not the few teammates.
        "led": tasks.filter(lead__isnull=False).exclude(status__in=sorted({*TaskStatus} - {TaskStatus.REVIEW})),
        "landings": tasks.filter(landing=Landing.BLOCKED, followed_up=False).order_by("landing_seq"),
        "interruptions": stopped.filter(awaits_release=False, lead=None),
        "hitches": tasks.filter(hitch__isnull=False).order_by("changed_seq"),
    }[of]
    return (found.reverse() if newest else found)[:listed] if listed else found.order_by().values_list("pk")


@Prepared
def _being_checked() -> Iterable[Any]:
    return Evidence.objects.pending().filter(claim__review=None, claim__task__archived_at=None).values_list("pk")


@Prepared
def _pinned(levels: list[Permission]) -> Iterable[Task]:
    open_statuses = [status for status in TaskStatus if status not in (*FINAL, TaskStatus.REVIEW)]
    pinned = Task.objects.on_board().filter(pinned_permission__in=levels, status__in=open_statuses, backlog=False)
    likeliest = pinned.alias(was_confirmed=Q(confirmed__isnull=False)).order_by("was_confirmed", "-changed_seq")
    return likeliest.select_related("territory", "worker")[:CONFIRMATIONS_TRIED]


@dataclass(frozen=True)
class Pile:
    total: int
    read: Callable[[], list[Task]]

    @property
    def tasks(self) -> list[Task]:
        """A few, read only if they are shown."""
        return self.read() if self.total else []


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
    def pile(of: str, total: int | None = None) -> Pile:
        return Pile(_pile.count(of=of) if total is None else total, partial(_pile, of=of, listed=listed, newest=newest))

    elevated = [level for level in Permission if level.exceeds(settings.KINGDOM_PERMISSION_BASELINE)]
    unconfirmed = [task for task in _pinned(elevated) if Grant.of(task).awaits_confirmation]
    return Attention(
        pile("reviews", LaneCount.objects.of()[Lane.REVIEW] - _being_checked.count() - _pile.count(of="led")),
        Pile(len(unconfirmed), lambda: unconfirmed[:listed]),
        pile("landings"),
        pile("interruptions"),
        pile("hitches"),
        [seat for seat in Binding.objects.seated() if seat.held_until],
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
