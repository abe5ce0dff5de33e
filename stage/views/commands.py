"""Forms post to the same commands as the API."""

import shlex
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from governance.rules.errors import Code, Refusal
from stage.contract import fields
from stage.contract.commands import COMMANDS
from stage.contract.people import signed_in


@require_POST
def perform(request: HttpRequest, name: str) -> HttpResponse:
    command, caller = COMMANDS.get(name), signed_in(request)
    if command is None or caller is None:
        raise Http404
    try:
        command.run(caller, _typed(command.body, request.POST))
    except Refusal as refusal:
        return render(request, "parts/refusal.html", {"refusal": refusal}, status=409)
    return trigger_client_event(HttpResponse(), "done")


def _typed(body: fields.Fields, form: QueryDict) -> dict[str, Any]:
    """A form sends only text, and may hold the fields of several commands."""
    typed: dict[str, Any] = {}
    for name in body.fields.keys() & form.keys():
        text = str(form[name]).replace("\r\n", "\n")
        try:
            match body.fields[name]:
                case fields.Whole():
                    typed[name] = int(text) if text.strip() else None
                case fields.Switch():
                    typed[name] = text == "on"
                case fields.Many():
                    typed[name] = shlex.split(text)
                case _:
                    typed[name] = text
        except ValueError as error:
            raise Refusal(Code.INVALID_INPUT, f"{name}: {error}.") from error
    return typed
