from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from governance.executors.registry import EXECUTORS
from governance.models import Event, Kingdom, Task, Territory, reading
from governance.rules.callers import AuthMode
from governance.rules.states import Role, TerritoryStatus
from stage.api.transport import failure
from stage.contract.scene import read_scene
from stage.holding import hold
from stage.projection import project

PAGE = 30
POLL_SECONDS = 25


def context(request: HttpRequest) -> dict[str, Any]:
    return {"local_demo": settings.KINGDOM_AUTH_MODE is AuthMode.DECLARATIVE}


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(400, "INVALID_BODY", "The request is malformed or too large.")


def _number(request: HttpRequest, name: str) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    """The whole page, or for a poll its live part, once that differs from what the poll has seen."""
    now = timezone.now()
    clock_ms = int(now.timestamp() * 1000)
    with reading():
        revision = Event.objects.revision()
        fades_at = _number(request, "fades_at")
        if request.GET.get("seen") == str(revision) and not 0 < fades_at <= clock_ms:
            unchanged = HttpResponse(status=204)
            return hold(unchanged, POLL_SECONDS, again_in=(fades_at - clock_ms) / 1000 if fades_at else None)
        scene = read_scene(now)
        actors = project(scene, now)
        tasks = Task.objects.shown().select_related("territory", "worker", "latest_claim__review").reverse()
        if before := _number(request, "before"):
            tasks = tasks.filter(created_seq__lt=before)
        page = list(tasks[: PAGE + 1])
        fading = [actor.remaining_ms for actor in actors if actor.remaining_ms]
        return render(
            request,
            "parts/live.html" if "seen" in request.GET else "home.html",
            {
                "kingdom": Kingdom.objects.first(),
                "revision": revision,
                "fades_at": clock_ms + min(fading) if fading else 0,
                "actors": actors,
                "workers": [seat for seat in scene.seats if seat.role_type == Role.WORKER],
                "territories": list(Territory.objects.filter(status=TerritoryStatus.ACTIVE).order_by("created_seq")),
                "runtimes": EXECUTORS.values(),
                "tasks": page[:PAGE],
                "before": before,
                "older": page[PAGE - 1].created_seq if len(page) > PAGE else None,
            },
        )
