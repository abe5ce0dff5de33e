"""Holds the whole ledger against its rules, as the triggers hold each write."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from django.db import IntegrityError, connection
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from governance.models import Binding, Claim, Dependency, Event, Execution, LaneCount, Review, Task
from governance.models.task import lane_of
from governance.rules.events import VERDICT_EVENTS
from governance.rules.states import Decision, Role, TaskStatus

DEEPEST = 50


def _wrong_rows() -> dict[str, QuerySet[Any]]:
    tasks, verdicts = Task.objects.with_deleted(), Review.objects.filter(claim=OuterRef("latest_claim"))
    done = tasks.filter(~Exists(verdicts.filter(decision=Decision.ACCEPT)), status=TaskStatus.DONE)
    logged = Q()
    for decision, kind in VERDICT_EVENTS.items():
        logged |= Q(decision=decision, event__type=kind, event__target_id=F("claim__task"))
    return {
        "A task is DONE with neither an ACCEPT nor an import": done.exclude(imported_as=TaskStatus.DONE),
        "A task is in REVIEW with no claim to judge": tasks.filter(
            Q(latest_claim=None) | Q(Exists(verdicts)), status=TaskStatus.REVIEW
        ),
        "A claim is newer than its task's latest": Claim.objects.filter(
            Q(task__latest_claim=None) | Q(attempt_no__gt=F("task__latest_claim__attempt_no"))
        ),
        "An execution is newer than its task's latest": Execution.objects.filter(
            Q(task__latest_execution=None) | Q(attempt_no__gt=F("task__latest_execution__attempt_no"))
        ),
        "A claim has no evidence": Claim.objects.filter(evidence=None),
        "An execution is live though its task is not RUNNING": Execution.objects.live().exclude(
            task__status=TaskStatus.RUNNING
        ),
        "A verdict is not in the log": Review.objects.exclude(logged),
        "A verdict is not a Supervisor's": Review.objects.exclude(reviewer__role_type=Role.SUPERVISOR),
    }


def breaches() -> Iterator[str]:
    try:
        connection.check_constraints()
    except IntegrityError as error:
        yield f"A row names one that is not there. {error}"
    if (count := Event.objects.count()) != (revision := Event.objects.revision()):
        yield f"The log has a gap: {count:,} events lead to revision {revision:,}."
    if count and not Binding.objects.filter(role_type=Role.OWNER, retired_at=None).exists():
        yield "The kingdom has no Owner."
    for rule, rows in _wrong_rows().items():
        if found := list(rows.order_by().values_list("pk", flat=True)[:3]):
            yield f"{rule}: {', '.join(map(str, found))}."
    yield from _lanes()
    yield from _circles()


def _lanes() -> Iterator[str]:
    tasks = Task.objects.with_deleted().order_by()
    shelved = {name: Q(**{f"{name}_at__isnull": False}) for name in ("archived", "deleted")}
    for lane, *placing in tasks.annotate(**shelved).values_list("lane", "status", "backlog", *shelved).distinct():
        if lane != lane_of(*placing):
            yield f"A {placing[0]} task is in the column {lane}."
    counted = set(LaneCount.objects.exclude(tasks=0).values_list("territory_id", "lane", "tasks"))
    if counted != set(tasks.values_list("territory", "lane").annotate(total=Count("*"))):
        yield "The board's counts are wrong."


def _circles() -> Iterator[str]:
    parents = dict(Task.objects.with_deleted().exclude(parent=None).values_list("pk", "parent"))
    waits: TopologicalSorter[str] = TopologicalSorter()
    for task_id, first in (
        *((parent, child) for child, parent in parents.items()),
        *Dependency.objects.values_list("task", "needs"),
    ):
        waits.add(task_id, first)
    try:
        waits.prepare()
    except CycleError as error:
        yield f"Tasks wait for each other in a circle: {', '.join(error.args[1][:5])}."
        return
    above = set(parents)
    for _ in range(DEEPEST + 1):
        above = {parents[each] for each in above if each in parents}
    if above:
        yield f"Subtasks go more than {DEEPEST} deep, under {min(above)}."
