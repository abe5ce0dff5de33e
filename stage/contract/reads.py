"""The contract's read views. Each sees the ledger at one revision."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from governance.actions.gate import Grant
from governance.backends import backend
from governance.models import (
    Claim,
    Event,
    Execution,
    ExtensionData,
    Occurrence,
    Review,
    RunnerRecord,
    Task,
    TeamMessage,
    Territory,
    reading,
)
from governance.models.statements import Prepared
from governance.rules.cron import Rule
from governance.rules.states import ExecutionState
from governance.rules.text import timestamp
from stage.contract import shapes
from stage.contract.shapes import SCHEMA_VERSION, Shape
from stage.projection import Scene

TRANSCRIPT_PAGE = 64_000


@Prepared
def _history(task_id: str, *, of: str) -> Iterable[Any]:
    return {
        "claims": Claim.objects.filter(task=task_id).select_related("evidence").order_by("attempt_no"),
        "executions": Execution.objects.filter(task=task_id).order_by("attempt_no"),
        "reviews": Review.objects.of_task(task_id),
        "events": Event.objects.filter(target_id=task_id).order_by("seq"),
        "integrations": ExtensionData.objects.filter(task=task_id).values_list("extension_id", "data"),
    }[of]


_events_between = Prepared(lambda since, until: Event.objects.filter(seq__gt=since, seq__lte=until).order_by("seq"))


def territories() -> list[Shape]:
    return [shapes.territory(row) for row in Territory.objects.oldest_first()]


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


def silence_of(runner: Shape) -> float:
    """The seconds since its last heartbeat, by a clock that may differ from its own."""
    return max(0, (timezone.now() - datetime.fromisoformat(runner["heartbeatAt"])).total_seconds())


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
            "claims": [*map(shapes.claim, _history(task.pk, of="claims"))] if claimed else [],
            "executions": [*map(shapes.execution, _history(task.pk, of="executions"))] if ran else [],
            "reviews": [*map(shapes.review, _history(task.pk, of="reviews"))] if claimed else [],
            "relatedEvents": [*map(shapes.event, _history(task.pk, of="events"))],
            "allowedActions": task.offers.allowed,
            "permission": shapes.grant(Grant.of(task)),
            "integrations": dict(_history(task.pk, of="integrations")),
        }


def events(since: int, limit: int) -> Shape:
    """It needs no transaction, since the log only grows."""
    revision = Event.objects.revision()
    rows = _events_between(since, min(revision, since + limit)) if since < revision else []
    return {"revision": revision, "events": [*map(shapes.event, rows)]}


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
