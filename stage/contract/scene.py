"""Reads the rows that the stage is projected from, in a number of queries that never grows."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import Max, OuterRef, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce

from governance.models import Binding, Event, Execution, Task, Territory
from governance.models.statements import Prepared
from governance.rules.states import LIVE, Role, TaskStatus
from stage.projection import GESTURE, GESTURES, Scene, Waiting

_live = Prepared(lambda: Execution.objects.live())


def read_scene(now: datetime) -> Scene:
    seats = Binding.objects.seated()
    return Scene(seats, _live(), _recent(now - GESTURE), _waiting(seats))


@Prepared
def _recent(faded_at: datetime) -> Iterable[Event]:
    """The newest event of each kind and seat that can still show. A busy ledger has thousands in that time."""
    faded = Event.objects.filter(created_at__lte=faded_at).order_by("-seq").values("seq")[:1]
    kinds = {kind for gestures in GESTURES.values() for kind in gestures}
    newest = (
        Event.objects.filter(seq__gt=Coalesce(Subquery(faded), 0), type__in=kinds)
        .values("type", "actor_id", worker=KT("payload__worker_binding_id"))
        .annotate(newest=Max("seq"))
        .values("newest")
    )
    return Event.objects.filter(seq__in=newest)


@Prepared
def _longest_waiting() -> Iterable[tuple[Any, ...]]:
    oldest = Task.objects.filter(archived_at=None, lead=None).order_by("created_seq").values("pk")
    in_review = oldest.filter(territory=OuterRef("pk"), status=TaskStatus.REVIEW)[:1]
    at_rest = oldest.filter(worker=OuterRef("pk"), status=TaskStatus.RUNNING).exclude(latest_execution__state__in=LIVE)
    heads = Territory.objects.values_list(Subquery(in_review)).union(
        Binding.objects.values_list(Subquery(at_rest[:1])), all=True
    )
    rows = Task.objects.filter(pk__in=heads).order_by("-created_seq")
    return rows.values_list("pk", "status", "updated_at", "worker", "territory__supervisor_binding")


def _waiting(seats: list[Binding]) -> dict[str, Waiting]:
    first_supervisor = next((seat.pk for seat in seats if seat.role_type == Role.SUPERVISOR), None)
    waiting = {}
    for task_id, status, since, worker, governor in _longest_waiting():
        if seat := (governor or first_supervisor) if status == TaskStatus.REVIEW else worker:
            waiting[seat] = Waiting(task_id, since)
    return waiting
