from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from governance.models import Token
from governance.rules.callers import Caller
from stage.contract.people import signed_in


class BearerOrSession(BaseAuthentication):
    """Sessions need no CSRF token here: no other origin can set the header that commands need and send cookies."""

    def authenticate(self, request: Request) -> tuple[None, Caller] | None:
        if header := request.META.get("HTTP_AUTHORIZATION"):
            scheme, _, secret = header.partition(" ")
            caller = Token.objects.caller(secret.strip()) if scheme.lower() == "bearer" else None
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
