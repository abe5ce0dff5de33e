"""The home page: the stage, what needs a person, and the board."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from governance.importers.intake import found_here
from governance.models import LaneCount, Tag, Task, Territory
from governance.models.statements import Prepared
from governance.rules.states import Lane, Role, Shelf, TerritoryStatus
from stage.contract.fields import LARGEST
from stage.contract.health import trouble_of
from stage.contract.scene import read_scene
from stage.projection import Scene, project
from stage.views import slots, visual_map
from stage.views.frame import Context, number, page, words

CARDS, TAGS, ARCHIVED, FEW = 10, 200, 50, 1000
ACTIVITY_MS = 2000  # what a worker is doing changes with no event


Counts = dict[str, int]


class Column(NamedTuple):
    lane: Lane
    total: int
    tasks: list[Task]
    older: str | None
    newest: str | None


@page("board/home.html", crowded=True)
def home(request: HttpRequest) -> Context:
    now = timezone.now()
    scene = read_scene(now)
    actors = project(scene, now)
    court, knights = visual_map.figures(actors)
    territories = Territory.objects.oldest_first()
    active = [each for each in territories if each.status == TerritoryStatus.ACTIVE]
    chosen = {name: words(request, name) for name in ("q", "territory", "worker", "tag", "parent", "roots")}
    fading = [actor.remaining_ms for actor in actors if actor.remaining_ms]
    everything = LaneCount.objects.of()
    columns = _columns(request, chosen, everything)
    slots.decorate([task for column in columns for task in column.tasks])
    return {
        "section": "board",
        "sprite": visual_map.SPRITE,
        "court": court,
        "knights": knights,
        "workers": [seat for seat in scene.seats if seat.role_type == Role.WORKER],
        "territories": territories,
        "active": active,
        "chosen": chosen,
        "tags": list(Tag.objects.in_use()[:TAGS]),
        "under": Task.objects.filter(pk=chosen["parent"]).first() if chosen["parent"] else None,
        "archived": everything[Shelf.ARCHIVED],
        "columns": columns,
        "guide": None if everything[Lane.DONE] else _guide(scene, active, everything),
        "stale_in": min([*fading, *(ACTIVITY_MS for run in scene.live if run.runner)], default=None),
    }


def _newest(found: QuerySet[Task], lane: str, before: int) -> Iterable[tuple[str, int]]:
    rows = found.filter(lane=lane, changed_seq__lt=before).order_by("-changed_seq")
    return rows.values_list("pk", "changed_seq")[: CARDS + 1]


_newest_of_all = Prepared(lambda lane, before: _newest(Task.objects.all(), lane, before))


def _columns(request: HttpRequest, chosen: dict[str, str], everything: Counts) -> list[Column]:
    exact = {name: chosen[name] or None for name in ("territory", "worker", "parent")}
    found = Task.objects.matching(
        words=chosen["q"],
        tags=[chosen["tag"]] if chosen["tag"] else [],
        parent__isnull=True if chosen["roots"] else None,
        **exact,
    )
    is_narrowed = any(value for name, value in chosen.items() if name != "territory")
    # Where few match, they are read once, and sorted into columns here.
    few = list(found.order_by().values_list("lane", "pk", "changed_seq")[: FEW + 1]) if is_narrowed else None
    counts: Counts
    if few is None:
        counts = LaneCount.objects.of(exact["territory"]) if exact["territory"] else everything
    elif few[FEW:]:
        counts, few = dict(found.order_by().values_list("lane").annotate(total=Count("*"))), None
    else:
        counts, few = Counter(row[0] for row in few), sorted(few, key=lambda row: -row[2])

    def newest(lane: Lane, before: int) -> list[tuple[str, int]]:
        if few is not None:
            return [(task_id, seq) for its_lane, task_id, seq in few if its_lane == lane and seq < before]
        return list(_newest(found, lane, before)) if any(chosen.values()) else _newest_of_all(lane, before)

    def link(lane: Lane, before: int | None) -> str:
        query = request.GET.copy()
        query.setlist(lane, [str(before)] if before else [])
        return f"?{query.urlencode()}#lane-{lane}"

    pages = {lane: newest(lane, number(request, lane) or LARGEST) for lane in Lane}
    shown = [task_id for rows in pages.values() for task_id, _ in rows[:CARDS]]
    tasks = {task.pk: task for task in Task.objects.listed(shown, with_places=True)}
    return [
        Column(
            lane,
            counts.get(lane, 0),
            [tasks[task_id] for task_id, _ in rows[:CARDS]],
            link(lane, rows[CARDS - 1][1]) if rows[CARDS:] else None,
            link(lane, None) if number(request, lane) else None,
        )
        for lane, rows in pages.items()
    ]


@page("board/archive.html")
def archive(request: HttpRequest) -> Context:
    found = Task.objects.matching(words=words(request, "q"), lane=Shelf.ARCHIVED).order_by("-changed_seq")
    rows = list(
        (found.filter(changed_seq__lt=before) if (before := number(request, "before")) else found)[: ARCHIVED + 1]
    )
    older = rows[ARCHIVED - 1].changed_seq if rows[ARCHIVED:] else None
    return {"section": "board", "q": words(request, "q"), "tasks": rows[:ARCHIVED], "older": older}


def _guide(scene: Scene, territories: list[Territory], counts: Counts) -> Context:
    """The steps from an empty home to a first accepted task."""
    return {
        "seats": {seat.role_type for seat in scene.seats if seat.role_type != Role.WORKER or not trouble_of(seat)}
        == set(Role),
        "territory": min(territories, key=lambda each: bool(each.checks), default=None),
        "checks": any(territory.checks for territory in territories),
        "found": not any(counts.values()) and found_here(),
        "planned": any(counts.values()),
        "started": counts[Lane.RUNNING] or counts[Lane.REVIEW],
    }
