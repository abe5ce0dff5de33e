"""A page of the tasks that match, whole or compact."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import orjson
from django.db.models import Q

from governance.backends import backend
from governance.models import Task, reading
from governance.models.statements import Prepared
from governance.rules.states import Shelf
from governance.rules.text import timestamp
from stage.contract import shapes
from stage.contract.shapes import Shape

Spelt = TypeVar("Spelt")

KEPT, KEPT_BYTES = 4000, 8000  # how many tasks are kept as JSON, and the longest of them


class Version(NamedTuple):
    """The time tells two histories apart, where a restore has given out a `seq` again."""

    task_id: str
    changed_seq: int
    updated_at: datetime


def task_page(
    spell: Callable[[list[Version]], list[Spelt]],
    *,
    limit: int,
    cursor: int = 0,
    q: str | None = None,
    tag: str | None = None,
    archived: str | None = None,
    id_prefix: str | None = None,
    order: str | None = None,
    **exact: Any,
) -> tuple[list[Spelt], int | None]:
    """Tasks after the cursor, and the cursor of the next page if there is one."""
    shelved = {"any": {}, "true": {"lane": Shelf.ARCHIVED}}.get(archived or "", {"archived_at__isnull": True})
    found = Task.objects.matching(words=q, tags=[tag] if tag else [], **shelved, **exact)
    if id_prefix:  # in the form that each database's index serves
        begins = Q(pk__startswith=id_prefix) if backend().is_shared else Q(pk__range=(id_prefix, f"{id_prefix}~"))
        found = found.filter(pk__in=Task.objects.filter(begins).values("pk"))
    if order == "newest":
        found = (found.filter(created_seq__lt=cursor) if cursor else found).reverse()
    else:
        found = found.filter(created_seq__gt=cursor)
    with reading():
        rows = list(found.values_list("created_seq", "pk", "changed_seq", "updated_at")[: limit + 1])
        return spell([Version(*row[1:]) for row in rows[:limit]]), rows[limit - 1][0] if rows[limit:] else None


def whole(page: list[Version]) -> list[Shape]:
    return [*map(shapes.task, Task.objects.listed([each.task_id for each in page]))]


_kept: dict[Version, orjson.Fragment] = {}


def whole_as_json(page: list[Version]) -> list[orjson.Fragment]:
    """A client that polls has only what changed spelt out again."""
    if len(_kept) > KEPT:
        _kept.clear()
    found = {each: _kept.get(each) for each in page}
    new = {each.task_id: each for each, known in found.items() if known is None}
    for task in Task.objects.listed(list(new)):
        text = shapes.task_as_json(task)
        found[new[task.pk]] = spelt = orjson.Fragment(text)
        if len(text) <= KEPT_BYTES and not task.live_execution:  # an execution changes with no event
            _kept[new[task.pk]] = spelt
    return [each for each in found.values() if each]


_COMPACT = {
    "taskId": "pk",
    "territoryId": "territory",
    "parentTaskId": "parent",
    "title": "title",
    "status": "status",
    "backlog": "backlog",
    "assignedBindingId": "worker",
    "executionState": "latest_execution__state",
    "verdict": "latest_claim__evidence__verdict",
    "landingState": "landing",
}


@Prepared
def _compact(task_ids: list[str]) -> Iterable[tuple[Any, ...]]:
    return Task.objects.filter(pk__in=task_ids).values_list(*_COMPACT.values())


def compact(page: list[Version]) -> list[Shape]:
    found = {row[0]: dict(zip(_COMPACT, row, strict=True)) for row in _compact([each.task_id for each in page])}
    return [found[each.task_id] | {"updatedAt": timestamp(each.updated_at)} for each in page]
