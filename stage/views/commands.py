"""Forms and drags post to the same commands as the API."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from governance.actions.entry import Receipt
from governance.models import Task, Territory
from governance.rules.errors import Code, Refusal
from governance.rules.states import Lane
from governance.rules.text import storable
from stage.contract.commands import COMMANDS, assign_and_start
from stage.views.forms import body_from
from stage.views.frame import caller_of


def refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return render(request, "parts/refusal.html", {"refusal": refusal}, status=409)


def _run(request: HttpRequest, name: str, /, **body: Any) -> Receipt:
    return COMMANDS[name].run(caller_of(request), body)


@require_POST
def perform(request: HttpRequest, name: str) -> HttpResponse:
    """`?then=start` starts the task as well. The field `next` is where to go afterwards."""
    if name not in COMMANDS:
        raise Http404
    form = request.POST
    try:
        body = body_from(_with_hidden_commands(form), COMMANDS[name].body)
        if name == "review":
            body["reason"] = _with_comments(body.get("reason", ""), form)
        receipt = _run(request, name, **body)
        if name == "assign" and body.get("worker_binding_id"):  # a person's choice replaces the handover's
            _run(request, "task.reassign", **body)
    except Refusal as refusal:
        return refused(request, refusal)
    if request.GET.get("then") == "start" and receipt.task:
        try:
            assign_and_start(caller_of(request), receipt.task)
        except Refusal as refusal:
            return refused(
                request, Refusal(refusal.code, f"That is recorded, but the task did not start. {refusal.message}")
            )
    made = receipt.task or receipt.territory
    if url_has_allowed_host_and_scheme(following := form.get("next", ""), allowed_hosts=None):
        return HttpResponseClientRedirect(following.replace("NEW", made.pk) if made else following)
    return trigger_client_event(render(request, "parts/saved.html", {"secret": receipt.secret}), "done")


def _with_hidden_commands(form: QueryDict) -> QueryDict:
    """No page shows a hidden check's command, so its field comes back empty when it is not to change."""
    if not (rows := [key.removesuffix("was") for key in form if key.endswith(".was")]):
        return form
    owner = (
        Task.objects.filter(pk=storable(form.get("task_id", "")))
        if "task_id" in form
        else Territory.objects.filter(pk=storable(form.get("territory_id", "")))
    )
    stored = {check["name"]: check["command"] for checks in owner.values_list("checks", flat=True) for check in checks}
    filled = form.copy()
    for row in rows:
        if not form.get(f"{row}command", "").strip():
            filled[f"{row}command"] = stored.get(form[f"{row}was"], "")
    return filled


def _with_comments(reason: str, form: QueryDict) -> str:
    notes = zip(form.getlist("comment_at"), form.getlist("comment_code"), form.getlist("comment"), strict=False)
    comments = [f"{place}\n> {code.strip()}\n\n{text.strip()}" for place, code, text in notes if text.strip()]
    return "\n\n".join([reason, *comments]).replace("\r\n", "\n")


@require_POST
def drop(request: HttpRequest) -> HttpResponse:
    """A card was put in another column. It moves on the page only once the ledger has moved."""
    form = request.POST
    try:
        task = Task.objects.require(storable(form.get("task_id", "")))
        if task.lane != form.get("from"):
            raise Refusal(Code.ILLEGAL_TASK_STATE, "The task has changed since it was read.")
        match task.lane, form.get("to"):
            case Lane.BACKLOG | Lane.TODO, Lane.BACKLOG | Lane.TODO as lane:
                _run(request, "task.move", task_id=task.pk, backlog=lane == Lane.BACKLOG)
            case Lane.BACKLOG | Lane.TODO | Lane.RUNNING, Lane.RUNNING:
                assign_and_start(caller_of(request), task)
            case Lane.RUNNING, Lane.FAILED:
                _run(request, "task.abandon", task_id=task.pk)
            case Lane.REVIEW, Lane.DONE:
                _run(request, "review", **body_from(form, COMMANDS["review"].body) | {"decision": "ACCEPT"})
            case Lane.REVIEW, Lane.RUNNING | Lane.FAILED if task.latest_claim:  # these need a reason
                return HttpResponseClientRedirect(
                    reverse("desk", args=[task.pk, task.latest_claim.attempt_no]) + "#reason"
                )
            case Lane.DONE | Lane.FAILED, Lane.TODO:
                _run(request, "task.rerun", task_id=task.pk)
            case _:
                raise Refusal(
                    Code.ILLEGAL_TASK_STATE,
                    "A task cannot be moved there. It reaches Review by a claim, and Done by a verdict.",
                )
    except Refusal as refusal:
        return refused(request, refusal)
    return trigger_client_event(HttpResponse(), "done")
