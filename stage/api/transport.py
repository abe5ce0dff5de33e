"""JSON in and out, and the errors that come before any command is read."""

import codecs
import logging
import sys
from collections.abc import Iterable
from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse
from rest_framework import exceptions
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from governance.backends import OUTAGE
from governance.rules.errors import Code, Refusal

BODY_LIMIT = 1 << 20

log = logging.getLogger(__name__)


class TransportError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


class Renderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return orjson.dumps(data)


class AlwaysJSON(BaseContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return next(iter(renderers)), Renderer.media_type


def read_body(request: Request) -> dict[str, Any]:
    if "HTTP_X_KINGDOM_CLIENT" not in request.META:
        raise TransportError(400, "MISSING_CLIENT_HEADER", "Commands need an X-Kingdom-Client header, of any value.")
    if int(request.META.get("CONTENT_LENGTH") or 0) > BODY_LIMIT:
        raise TransportError(400, "INVALID_BODY", "The body must be at most 1 MB.")
    try:
        body = orjson.loads(request.body.removeprefix(codecs.BOM_UTF8) or b"{}")
    except orjson.JSONDecodeError as error:
        raise TransportError(400, "INVALID_BODY", f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(body, dict):
        raise TransportError(400, "INVALID_BODY", "The body must be a JSON object.")
    return body


def read_query(request: Request) -> dict[str, str]:
    return {name: str(value) for name, value in request.query_params.items() if value}


def failure(status: int, code: str, message: str) -> HttpResponse:
    body = orjson.dumps({"ok": False, "errorCode": code, "message": message})
    return HttpResponse(body, content_type=Renderer.media_type, status=status)


def explain(error: Exception, context: Any) -> HttpResponse | None:
    match error:
        case TransportError():
            return failure(error.status, error.code, error.message)
        case Refusal():
            return failure(400 if error.code is Code.INVALID_INPUT else 404, error.code, error.message)
        case _ if isinstance(error, OUTAGE):
            log.warning("The ledger cannot be used just now: %s", error)
            message = "The ledger cannot be used just now. Its disk may be full, or its server away. Try again."
            return failure(503, "LEDGER_UNAVAILABLE", f"{message} A command needs its Idempotency-Key for that.")
        case exceptions.NotAuthenticated():
            response = failure(401, "UNAUTHORIZED", "Send a valid bearer token. `kingdom token create` makes one.")
            response["WWW-Authenticate"] = "Bearer"
            return response
        case exceptions.MethodNotAllowed():
            return failure(405, "METHOD_NOT_ALLOWED", str(error.detail))
    return None


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(error := sys.exception(), OUTAGE) and (known := explain(error, None)):
        return known
    return failure(500, "INTERNAL_ERROR", "Kingdom could not answer. The server's log has the cause.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(400, "INVALID_BODY", "The request is malformed or too large.")
