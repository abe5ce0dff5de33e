"""A task's page, its form, and the review desk."""

from collections.abc import Sequence

from django.conf import settings
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from governance.actions import gate
from governance.actions.gate import Grant
from governance.models import Binding, CheckRun, Event, Execution, Occurrence, RunnerRecord, Task, Territory
from governance.rules.errors import Code, Refusal
from governance.rules.limits import PER_EXECUTION
from governance.rules.permissions import Permission
from governance.rules.states import Role, TaskStatus, TerritoryStatus
from governance.rules.text import storable
from stage.contract import findings, reads
from stage.contract.health import trouble_of
from stage.views import slots
from stage.views.board import ACTIVITY_MS
from stage.views.frame import Context, number, page, words
from stage.views.picture import picture_of

SHOWN, MESSAGES = 50, 200


@page("task/page.html")
def task_page(request: HttpRequest, task_id: str) -> Context:
    task = Task.objects.require(task_id)
    runs = task.executions.select_related("worker", "claim__evidence", "claim__review__reviewer").order_by(
        "-attempt_no"
    )
    attempts, grant, workers = list(runs), Grant.of(task), Binding.objects.seated(Role.WORKER)
    events = Event.objects.filter(target_id__in=[task.pk, *(run.pk for run in attempts[:SHOWN])]).order_by("-seq")
    watched = next((run for run in attempts if run.attempt_no == number(request, "attempt")), task.latest_execution)
    return {
        "task": task,
        "offers": task.offers,
        "attempts": [*attempts, *_claims_alone(task)][:SHOWN],
        "lacks_a_runner": _lacks_a_runner(task),
        "sections": slots.sections(task),
        "watched": watched,
        "spent": {
            "tokens": sum(run.input_tokens + run.output_tokens for run in attempts),
            "cost": sum(run.cost_usd for run in attempts),
            "seconds": sum(run.seconds for run in attempts),
        },
        "events": events.exclude(
            type__in=["SESSION_STARTED", "SESSION_RUNNING", "SESSION_FAILED", "TEAM_MESSAGE_SENT"]
        )[:SHOWN],
        "picture": picture_of(task),
        "subtasks": dict(task.children.filter(archived_at=None).values_list("lane").annotate(total=Count("*"))),
        "takes_subtasks": len([*task.lineage()]) <= settings.KINGDOM_MAX_SUBTASK_DEPTH,
        "occurrences": Occurrence.objects.of(task)[:5] if task.schedule else None,
        "occurrence": Occurrence.objects.that_made(task),
        "conversation": reads.messages_of(watched).reverse()[:MESSAGES] if watched and watched.team_name else None,
        "copies": [*task.reruns.all()[:SHOWN], *task.follow_ups.all()[:SHOWN]],
        "workers": workers,
        "its_worker": _preselected(task, workers) if len(workers) > 1 else None,
        "lacks_a_worker": task.schedule and gate.lacks_a_worker(task),
        "grant": grant,
        "to_confirm": list(zip(grant.covered, grant.workers, map(gate.model_of, grant.covered), strict=True))
        if grant.can_be_confirmed
        else None,
        "merged_runs": _runs(task.latest_claim_id).filter(stage=CheckRun.Stage.MERGED, passed=False)
        if task.landing == "blocked"
        else None,
        "stale_in": ACTIVITY_MS if task.live_execution else None,
    }


def _preselected(task: Task, workers: Sequence[Binding]) -> Binding | None:
    return gate.worker_of(task) or next((seat for seat in workers if not trouble_of(seat)), None)


def _lacks_a_runner(task: Task) -> bool:
    if not ((run := task.live_execution) and not run.runner and Execution.objects.ready().filter(pk=run.pk).exists()):
        return False
    return not any(Execution.objects.ready_for(each).filter(pk=run.pk).exists() for each in RunnerRecord.objects.all())


def _claims_alone(task: Task) -> list[Context]:
    """dsh-kingdom 0.2 kept no executions. Each claim stands in for its own."""
    claims = task.claims.filter(execution=None).order_by("-attempt_no") if task.imported_as else ()
    return [
        {"claim": claim, "attempt_no": claim.attempt_no, "worker": claim.worker, "started_at": claim.created_at}
        for claim in claims
    ]


def _runs(claim_id: str | None) -> QuerySet[CheckRun]:
    return CheckRun.objects.filter(claim__pk=claim_id).defer("output", "failed_tests").order_by("pk")


def _form(task: Task) -> Context:
    return {
        "task": task,
        "territories": [
            each
            for each in Territory.objects.oldest_first()
            if each.status == TerritoryStatus.ACTIVE or each.pk == task.territory_id
        ],
        "workers": Binding.objects.filter(
            Q(role_type=Role.WORKER, retired_at=None) | Q(pk=task.handover.get("worker_binding_id"))
        ).order_by("created_seq"),
        "permissions": list(Permission),
        "needs": Task.objects.filter(pk__in=task.depends_on).order_by("created_seq"),
        "default_limits": PER_EXECUTION,
    }


@page("task/form.html")
def new(request: HttpRequest) -> Context:
    parent = Task.objects.require(parent_id) if (parent_id := words(request, "parent")) else None
    return _form(Task(parent=parent)) | {"is_new": True}


@page("task/form.html")
def edit(request: HttpRequest, task_id: str) -> Context:
    return _form(Task.objects.require(task_id))


@page("task/candidates.html", part=True)
def candidates(request: HttpRequest) -> Context:
    """The newest tasks that match, but for those that are ticked already. A template's parts are for each other."""
    ticked = [storable(each) for each in request.GET.getlist("depends_on")[:200]]
    found = Task.objects.matching(words=words(request, "find"), archived_at__isnull=True, schedule__isnull=True)
    return {"others": found.exclude(pk__in=[words(request, "task_id"), *ticked]).order_by("-created_seq")[:8]}


@require_safe
def next_review(request: HttpRequest) -> HttpResponse:
    """The oldest claim that waits, after the one just seen."""
    if getattr(request, "htmx", False):  # a redraw must not turn this page into a desk whose claim could change
        return _all_reviewed(request)
    waiting = Task.objects.in_review()
    task = waiting.filter(created_seq__gt=number(request, "after")).first() or waiting.first()
    return (
        redirect("desk", task.pk, task.latest_claim.attempt_no)
        if task and task.latest_claim
        else _all_reviewed(request)
    )


@page("task/all_reviewed.html")
def _all_reviewed(request: HttpRequest) -> Context:
    return {"section": "review"}


@page("task/desk.html")
def desk(request: HttpRequest, task_id: str, attempt_no: int) -> Context:
    """The address names the attempt, so a newer claim can never slip in under a verdict that is being written."""
    task = Task.objects.require(task_id)
    claim = findings.claim_of(task, min(attempt_no, 2**31))
    earlier = task.claims.filter(attempt_no__lt=claim.attempt_no).select_related("review").order_by("attempt_no").last()
    runs = list(_runs(claim.pk))
    checks = [check | {"runs": [run for run in runs if run.name == check["name"]]} for check in claim.evidence.checks]
    return {
        "section": "review",
        "task": task,
        "claim": claim,
        "evidence": claim.evidence,
        "checks": sorted(checks, key=lambda check: check["passed"]),
        "further_flags": [
            each["message"] for each in claim.evidence.flags if each["message"] not in claim.evidence.summary
        ],
        "earlier": earlier,
        "teammates": task.team[1:],
        "open_subtasks": Task.objects.open_subtasks(task)[:5],
        "is_open": task.status == TaskStatus.REVIEW and task.latest_claim_id == claim.pk,
    }


@page("task/check_output.html", part=True)
def check_output(request: HttpRequest, task_id: str, run_id: int) -> Context:
    if run := CheckRun.objects.filter(claim__task=task_id, pk=min(run_id, 2**62)).first():
        return {"run": run}
    raise Refusal(Code.CLAIM_NOT_FOUND, "The checks have run again since. Reload the page.")


@page("task/transcript.html", part=True)
def transcript(request: HttpRequest, execution_id: str) -> Context:
    after = number(request, "after") if "after" in request.GET else None
    part = reads.transcript(execution_id, after=after, before=number(request, "before") or None)
    return {
        "execution_id": execution_id,
        "part": part,
        "has_earlier": after is None and part["more"],
        # An aborted execution may still be writing its last lines, so a follower goes on while any arrive.
        "goes_on": "before" not in request.GET and (part["live"] or (after is not None and part["entries"])),
    }
