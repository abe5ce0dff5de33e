from collections.abc import Callable
from functools import cache
from zoneinfo import available_timezones

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone, translation

from governance.rules.text import storable
from stage.api.transport import failure

View = Callable[[HttpRequest], HttpResponse]

_zones = cache(available_timezones)

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(view: View) -> View:
    """Turn away other sites, whether they call from their own origin or point their name at this address."""

    def guarded(request: HttpRequest) -> HttpResponse:
        request.path_info = storable(request.path_info)  # PostgreSQL cannot even look for a NUL
        response = _foreign(request) or view(request)
        for name, value in HEADERS.items():
            response.setdefault(name, value)
        return response

    return guarded


def _foreign(request: HttpRequest) -> HttpResponse | None:
    try:
        host = request.get_host()
    except DisallowedHost:
        return failure(400, "HOST_NOT_ALLOWED", "Kingdom does not answer to this name. See KINGDOM_ALLOW_HOSTS.")
    origin = request.META.get("HTTP_ORIGIN")
    if origin is None or origin == f"{request.scheme}://{host}":
        return None
    if origin in settings.CORS_ALLOWED_ORIGINS and request.path.startswith("/api/"):
        return None
    return failure(403, "ORIGIN_NOT_ALLOWED", "This origin may not call Kingdom. See KINGDOM_ALLOW_ORIGINS.")


def localised(view: View) -> View:
    """Pages come in the reader's language and time zone. The API has one of each."""

    def in_their_terms(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/api/"):
            return view(request)
        zone = request.COOKIES.get("kingdom_zone", "")
        with (
            translation.override(translation.get_language_from_request(request)),
            timezone.override(zone if zone in _zones() else None),
        ):
            return view(request)

    return in_their_terms


def members_only(view: View) -> View:
    """Every page needs a sign-in, so a new one cannot forget to ask. The API checks its own callers."""

    def checked(request: HttpRequest) -> HttpResponse:
        if request.path.startswith(("/api/", "/login/")) or request.user.is_authenticated:
            return view(request)
        response = render(request, "sign_in.html", status=401)
        if request.headers.get("HX-Request"):
            response["HX-Refresh"] = "true"
        return response

    return checked
