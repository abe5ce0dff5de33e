"""What every page shares. A page is drawn whole at first. When the ledger moves, htmx asks for its main part again."""

import threading
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone, translation
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe

from governance.models import Event, Kingdom, reading
from governance.rules.callers import AuthMode, Caller
from governance.rules.errors import Code, Refusal
from governance.rules.states import PEOPLES_ROLES
from stage.contract.attention import attention
from stage.contract.people import signed_in

Context = dict[str, Any]
Arguments = ParamSpec("Arguments")

SHARED_SECONDS = 1
_drawing_for_all = threading.Lock()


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
    template: str, *, owners_only: bool = False, part: bool = False, crowded: bool = False
) -> Callable[[Callable[Concatenate[HttpRequest, Arguments], Context]], Callable[..., HttpResponse]]:
    """Make a view of a function that gives the template's context.

    A `part` has no frame around it. A `crowded` page holds nothing personal, so those who watch it share its redraws.
    """

    def decorate(gather: Callable[Concatenate[HttpRequest, Arguments], Context]) -> Callable[..., HttpResponse]:
        @wraps(gather)
        def view(request: HttpRequest, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> HttpResponse:
            caller = caller_of(request)
            can = Powers(*(caller.may_act_as(role, settings.KINGDOM_AUTH_MODE) for role in PEOPLES_ROLES))

            def draw() -> tuple[HttpResponse, Context]:
                with reading():
                    known = {"can": can} if part else {"can": can, **_frame(request)}
                    try:
                        if owners_only and not can.own:
                            raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, "Only the Owner can open this page.")
                        return render(request, template, known := known | gather(request, *args, **kwargs)), known
                    except Refusal as refusal:
                        status = 403 if refusal.code is Code.UNAUTHORIZED_PRINCIPAL else 404
                        shown = "parts/refusal.html" if part else "refused.html"
                        return render(request, shown, known | {"refusal": refusal}, status=status), known

            is_redraw = getattr(request, "htmx", False)
            return _shared(can, draw) if crowded and is_redraw and not request.GET else draw()[0]

        return require_safe(gzip_page(view))

    return decorate


def _shared(can: Powers, draw: Callable[[], tuple[HttpResponse, Context]]) -> HttpResponse:
    """A drawing is kept only if it asks to be redrawn soon, and is never older than the log."""
    terms = ":".join(map(str, [translation.get_language(), timezone.get_current_timezone_name(), *astuple(can)]))
    revision = Event.objects.revision()
    with _drawing_for_all:
        drawn_at, content = cache.get(terms, (-1, b""))
        if drawn_at >= revision:
            return HttpResponse(content)
        response, known = draw()
        if known.get("stale_in"):
            cache.set(terms, (known["revision"], response.content), SHARED_SECONDS)
        return response


def _frame(request: HttpRequest) -> Context:
    return {
        "frame": "parts/live.html" if getattr(request, "htmx", False) else "frame.html",
        "kingdom": Kingdom.objects.first(),
        "revision": Event.objects.revision(),
        "attention": attention(),
    }
