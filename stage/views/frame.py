"""What every page shares. A page is drawn whole at first. When the ledger moves, htmx asks for its main part again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe

from governance.models import Event, Kingdom, reading
from governance.rules.callers import AuthMode, Caller
from governance.rules.errors import Code, Refusal
from governance.rules.states import Role
from stage.contract.attention import attention
from stage.contract.people import signed_in

Context = dict[str, Any]
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Powers:
    """Which controls to draw. Each command checks for itself."""

    own: bool
    plan: bool
    supervise: bool


def context(request: HttpRequest) -> Context:
    return {"local_demo": settings.KINGDOM_AUTH_MODE is AuthMode.DECLARATIVE}


def caller_of(request: HttpRequest) -> Caller:
    caller = signed_in(request)
    assert caller  # the middleware lets nobody else reach a page
    return caller


def number(request: HttpRequest, name: str) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def words(request: HttpRequest, name: str) -> str:
    return request.GET.get(name, "").replace("\0", "").strip()[:200]


def page(
    template: str, *, owners_only: bool = False, part: bool = False
) -> Callable[[Callable[Concatenate[HttpRequest, Arguments], Context]], Callable[..., HttpResponse]]:
    """Make a view of a function that gives the template's context. A `part` has no frame around it."""

    def decorate(gather: Callable[Concatenate[HttpRequest, Arguments], Context]) -> Callable[..., HttpResponse]:
        @wraps(gather)
        def view(request: HttpRequest, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> HttpResponse:
            caller = caller_of(request)
            can = Powers(
                *(
                    caller.may_act_as(role, settings.KINGDOM_AUTH_MODE)
                    for role in (Role.OWNER, Role.CHANCELLOR, Role.SUPERVISOR)
                )
            )
            with reading():
                shared = {"can": can} if part else {"can": can, **_frame(request)}
                try:
                    if owners_only and not can.own:
                        raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, "Only the Owner can open this page.")
                    return render(request, template, shared | gather(request, *args, **kwargs))
                except Refusal as refusal:
                    status = 403 if refusal.code is Code.UNAUTHORIZED_PRINCIPAL else 404
                    shown = "parts/refusal.html" if part else "refused.html"
                    return render(request, shown, shared | {"refusal": refusal}, status=status)

        return require_safe(gzip_page(view))

    return decorate


def _frame(request: HttpRequest) -> Context:
    return {
        "frame": "parts/live.html" if getattr(request, "htmx", False) else "frame.html",
        "kingdom": Kingdom.objects.first(),
        "revision": Event.objects.revision(),
        "attention": attention(),
    }
