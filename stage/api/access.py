from django.conf import settings
from django.utils.crypto import constant_time_compare
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from governance.models import Token
from governance.rules.callers import COMMAND_LINE, Caller
from stage import doorplate
from stage.contract.people import signed_in


def _bearer(secret: str) -> Caller | None:
    if not secret.startswith(doorplate.PREFIX):
        return Token.objects.caller(secret)
    plate = doorplate.read(settings.KINGDOM_HOME)
    return COMMAND_LINE if plate and constant_time_compare(secret, plate.secret) else None


class BearerOrSession(BaseAuthentication):
    """Sessions need no CSRF token here: no other origin can set the header that commands need and send cookies."""

    def authenticate(self, request: Request) -> tuple[None, Caller] | None:
        if header := request.META.get("HTTP_AUTHORIZATION"):
            scheme, _, secret = header.partition(" ")
            caller = _bearer(secret.strip()) if scheme.lower() == "bearer" else None
        else:
            caller = signed_in(request._request)
        return (None, caller) if caller else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Known(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        return request.auth is not None


def caller_of(request: Request) -> Caller:
    caller: object = request.auth
    assert isinstance(caller, Caller)
    return caller
