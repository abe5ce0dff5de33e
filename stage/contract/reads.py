"""The contract's read views. Each sees the ledger at one revision."""

import threading
from collections import Counter
from datetime import datetime
from itertools import islice
from typing import Any

import orjson
from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from governance.actions.gate import Grant
from governance.backends import backend
from governance.models import (
    Event,
    Execution,
    Extension,
    Kingdom,
    Occurrence,
    Review,
    RunnerRecord,
    Task,
    TeamMessage,
    Territory,
    reading,
)
from governance.models.task import SHOWN
from governance.rules.cron import Rule
from governance.rules.states import ExecutionState, Shelf
from governance.rules.text import timestamp
from stage.contract import shapes
from stage.contract.scene import read_scene
from stage.contract.shapes import SCHEMA_VERSION, Shape
from stage.projection import Scene, project

RECENT_EVENTS = 50
TRANSCRIPT_PAGE = 64_000


def _compact(shape: Shape) -> bytes:
    return bytes(memoryview(orjson.dumps(shape)))  # the copy drops the spare room that orjson leaves


class RenderedTasks:
    """Every task as JSON, so that a snapshot spells out only those that changed since the last."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._json: dict[str, bytes] = {}
        self._as_of: Event | None = None

    def at(self, newest: Event | None, live: list[str]) -> orjson.Fragment:
        known = self._as_of
        if known and not Event.objects.filter(seq=known.seq, id=known.id).exists():  # another ledger was restored
            self._json, known = {}, None
        # A heartbeat changes a live execution with no event.
        changed = Task.objects.with_deleted().filter(Q(changed_seq__gt=known.seq if known else 0) | Q(pk__in=live))
        rendered = sorted(
            (row.created_seq, row.pk, b"" if row.deleted_at else _compact(shapes.task(row)))
            for row in changed.select_related(*SHOWN).iterator()
        )
        for _, task_id, text in rendered:
            if text:
                self._json[task_id] = text
            else:
                self._json.pop(task_id, None)
        self._as_of = newest
        return orjson.Fragment(b"[%b]" % b",".join(self._json.values()))


_rendered = RenderedTasks()


def snapshot() -> Shape:
    with _rendered.turn, reading():
        now = timezone.now()
        recent = list(Event.objects.order_by("-seq")[:RECENT_EVENTS])
        realm, scene = Kingdom.objects.first(), read_scene(now)
        return {
            "schemaVersion": SCHEMA_VERSION,
            "revision": recent[0].seq if recent else 0,
            "generatedAt": timestamp(now),
            "kingdom": realm and shapes.kingdom(realm),
            "auth": shapes.auth(),
            "bindings": [shapes.binding(seat) for seat in scene.seats],
            "territories": territories(),
            "tasks": _rendered.at(recent[0] if recent else None, [run.task_id for run in scene.live]),
            "liveExecutions": [shapes.execution(run) for run in scene.live],
            "queue": queue(scene),
            "extensions": dict(Extension.objects.filter(enabled=True).values_list("pk", "published")),
            "stage": [shapes.actor(cast) for cast in project(scene, now)],
            "recentEvents": [shapes.event(row) for row in recent],
        }


def territories() -> list[Shape]:
    return [shapes.territory(row) for row in Territory.objects.order_by("created_seq")]


def queue(scene: Scene) -> Shape:
    """What waits to launch, in order, and for what."""
    held = {seat.pk for seat in scene.seats if seat.held_until}
    running = [run for run in scene.live if run.runner]
    busy = {run.folder for run in running} - {None}
    dependent = set(Execution.objects.live().filter(task__awaits_dependencies=True).values_list("pk", flat=True))

    takeable = None
    if backend().is_shared:
        ready = [Execution.objects.ready_for(runner) for runner in RunnerRecord.objects.all()]
        takeable = {execution_id for each in ready for execution_id in each.values_list("pk", flat=True)}

    def waits_for(run: Execution) -> str:
        if (run.lead_id or run.pk) in dependent:
            return "dependency"
        if run.worker_id in held or run.folder in busy:
            return "hold" if run.worker_id in held else "folder"
        return "slot" if takeable is None or (run.lead_id or run.pk) in takeable else "runner"

    starting = [run for run in scene.live if run.state == ExecutionState.STARTING]
    waiting = [{"executionId": run.pk, "waitsFor": waits_for(run)} for run in starting]
    return {"concurrency": sum(RunnerRecord.objects.slots()), "running": len(running), "waiting": waiting}


def runners() -> list[Shape]:
    load = Counter(Execution.objects.held().values_list("runner", flat=True))
    return [
        {
            "runnerId": row.pk,
            "name": row.name,
            "slots": row.slots,
            "executions": load[row.pk],
            "chores": row.chores.count(),
            "draining": row.draining,
            "workerBindingIds": row.workers if backend().is_shared else None,
            "territoryIds": row.territories if backend().is_shared else None,
            "startedAt": timestamp(row.started_at),
            "heartbeatAt": timestamp(row.heartbeat_at),
        }
        for row in RunnerRecord.objects.order_by("name", "started_at")
    ]


def transcript(execution_id: str, *, after: int | None = None, before: int | None = None) -> Shape:
    """Some 100 kB of a transcript: what follows the part `after`, else what precedes `before`, else its end."""
    with reading():
        execution = Execution.objects.require(execution_id)
        stored = execution.transcript.values_list("number", "entries")
        if after is None:
            stored = stored.filter(**({"number__lt": before} if before else {})).order_by("-number")
        else:
            stored = stored.filter(number__gt=after).order_by("number")
        parts, size, more = [], 0, False
        for number, entries in stored.iterator(4):
            if more := size > TRANSCRIPT_PAGE:
                break
            parts.append((number, entries))
            size += sum(len(text) + 50 for _, text in entries)
    parts.sort()
    return {
        "entries": [{"kind": kind, "text": text} for _, entries in parts for kind, text in entries],
        "first": parts[0][0] if parts else None,
        "last": parts[-1][0] if parts else after or 0,
        "more": more,
        "live": execution.is_live,
    }


def task_detail(task_id: str) -> Shape:
    with reading():
        task = Task.objects.require(task_id)
        ran, claimed = task.latest_execution_id, task.latest_claim_id
        return {
            "schemaVersion": SCHEMA_VERSION,
            "revision": Event.objects.revision(),
            "task": shapes.task(task),
            "territory": shapes.territory(task.territory),
            "assignedBinding": task.worker and shapes.binding(task.worker),
            "claims": [shapes.claim(row) for row in task.claims.select_related("evidence").order_by("attempt_no")]
            if claimed
            else [],
            "executions": [shapes.execution(row) for row in task.executions.order_by("attempt_no")] if ran else [],
            "reviews": [shapes.review(row) for row in Review.objects.of_task(task.pk)] if claimed else [],
            "relatedEvents": [shapes.event(row) for row in Event.objects.filter(target_id=task.pk).order_by("seq")],
            "allowedActions": task.offers.allowed,
            "permission": shapes.grant(Grant.of(task)),
            "integrations": dict(task.integrations.values_list("extension_id", "data")),
        }


def events(since: int, limit: int) -> Shape:
    with reading():
        revision = Event.objects.revision()
        rows = Event.objects.filter(seq__gt=since).order_by("seq")[:limit] if since < revision else []
        return {"revision": revision, "events": [shapes.event(row) for row in rows]}


def task_page(
    *,
    limit: int,
    cursor: int = 0,
    q: str | None = None,
    tag: str | None = None,
    archived: str | None = None,
    id_prefix: str | None = None,
    order: str | None = None,
    **exact: Any,
) -> tuple[list[Shape], int | None]:
    """Tasks after the cursor, and the cursor of the next page if there is one."""
    shelved = {"any": {}, "true": {"lane": Shelf.ARCHIVED}}.get(archived or "", {"archived_at__isnull": True})
    found = Task.objects.matching(words=q, tags=[tag] if tag else [], **shelved, **exact)
    if id_prefix:  # in the form that each database's index serves
        begins = Q(pk__startswith=id_prefix) if backend().is_shared else Q(pk__range=(id_prefix, f"{id_prefix}~"))
        found = found.filter(pk__in=Task.objects.filter(begins).values("pk"))
    if order == "newest":
        found = (found.filter(created_seq__lt=cursor) if cursor else found).reverse()
    rows = list((found if order == "newest" else found.filter(created_seq__gt=cursor))[: limit + 1])
    return [shapes.task(row) for row in rows[:limit]], rows[limit - 1].created_seq if len(rows) > limit else None


def events_of(execution: Execution) -> list[Event]:
    """All that happened in an execution, from its start."""
    rows = Event.objects.filter(target_id__in=[execution.pk, execution.task_id], seq__gte=execution.created_seq)
    return [row for row in rows.order_by("seq") if execution.pk in (row.target_id, row.payload.get("execution_id"))]


def schedule_preview(
    *, cron: str, count: int, time_zone: str | None = None, after: datetime | None = None
) -> list[datetime]:
    return list(islice(Rule.read(cron).times(time_zone or settings.TIME_ZONE, after or timezone.now()), count))


def occurrences(task_id: str, *, limit: int, before: int | None = None) -> Shape:
    """Newest first."""
    with reading():
        rows = Occurrence.objects.of(Task.objects.require(task_id))
        return {
            "results": [shapes.occurrence(row) for row in (rows.filter(event__lt=before) if before else rows)[:limit]]
        }


def messages_of(execution: Execution) -> QuerySet[TeamMessage]:
    """What was said in the team that an execution is part of."""
    said = TeamMessage.objects.filter(lead=execution.lead_id or execution.pk)
    return said.select_related("sender__task", "recipient__task").order_by("pk")


def conversation(execution_id: str) -> Shape:
    with reading():
        return {"results": [shapes.team_message(row) for row in messages_of(Execution.objects.require(execution_id))]}
