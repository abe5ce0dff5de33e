"""The home page: the stage, what needs a person, and the board."""

from typing import NamedTuple

from django.db.models import Count
from django.http import HttpRequest
from django.utils import timezone

from governance.models import LaneCount, Task, Territory
from governance.rules.states import Lane, Role, TerritoryStatus
from stage.contract.scene import read_scene
from stage.projection import Scene, project
from stage.views import visual_map
from stage.views.frame import Context, number, page, words

CARDS = 10
ACTIVITY_MS = 2000  # what a worker is doing changes with no event


class Column(NamedTuple):
    lane: Lane
    total: int
    tasks: list[Task]
    older: str | None
    newest: str | None


@page("board/home.html")
def home(request: HttpRequest) -> Context:
    now = timezone.now()
    scene = read_scene(now)
    actors = project(scene, now)
    court, knights = visual_map.figures(actors)
    territories = list(Territory.objects.order_by("created_seq"))
    active = [each for each in territories if each.status == TerritoryStatus.ACTIVE]
    chosen = {name: words(request, name) for name in ("q", "territory", "worker")}
    fading = [actor.remaining_ms for actor in actors if actor.remaining_ms]
    everything = LaneCount.objects.of()
    return {
        "section": "board",
        "sprite": visual_map.SPRITE,
        "court": court,
        "knights": knights,
        "workers": [seat for seat in scene.seats if seat.role_type == Role.WORKER],
        "territories": territories,
        "active": active,
        "chosen": chosen,
        "columns": _columns(request, chosen),
        "guide": None if everything[Lane.DONE] else _guide(scene, active, everything),
        "stale_in": min([*fading, *(ACTIVITY_MS for run in scene.live if run.runner)], default=None),
    }


def _columns(request: HttpRequest, chosen: dict[str, str]) -> list[Column]:
    territory, worker = chosen["territory"] or None, chosen["worker"] or None
    found = Task.objects.matching(words=chosen["q"], territory=territory, worker=worker)
    if chosen["q"] or worker:
        counts = dict(found.order_by().values_list("lane").annotate(total=Count("*")))
    else:
        counts = {lane.value: total for lane, total in LaneCount.objects.of(territory).items()}

    def link(lane: Lane, before: int | None) -> str:
        query = request.GET.copy()
        query.setlist(lane, [str(before)] if before else [])
        return f"?{query.urlencode()}#lane-{lane}"

    pages = {}
    for lane in Lane:
        rows = found.filter(lane=lane).order_by("-changed_seq")
        rows = rows.filter(changed_seq__lt=before) if (before := number(request, lane)) else rows
        pages[lane] = list(rows.values_list("pk", "changed_seq")[: CARDS + 1])
    cards = Task.objects.shown().select_related("worker", "territory").order_by()
    cards = cards.defer("description", "prompt", "acceptance_criteria", "latest_claim__evidence__changed_files")
    tasks = cards.in_bulk([task_id for rows in pages.values() for task_id, _ in rows[:CARDS]])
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


def _guide(scene: Scene, territories: list[Territory], counts: dict[Lane, int]) -> Context:
    """The steps from an empty home to a first accepted task."""
    return {
        "seats": {seat.role_type for seat in scene.seats} == set(Role),
        "territory": territories[0] if territories else None,
        "checks": any(territory.checks for territory in territories),
        "planned": any(counts.values()),
        "started": counts[Lane.RUNNING] or counts[Lane.REVIEW],
    }
