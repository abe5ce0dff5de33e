"""The OpenAPI document, with each command as an operation of its own."""

import inspect
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import Any

from django.urls import URLPattern, path
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.views import APIView

from stage.api import replies, views
from stage.api.access import BearerOrSession
from stage.api.urls import ROUTES, Route
from stage.contract.commands import COMMANDS
from stage.contract.fields import Fields

CLIENT = OpenApiParameter("X-Kingdom-Client", str, "header", required=True, default="docs", description="Any value.")
KEY = OpenApiParameter("Idempotency-Key", str, "header", description="A repeat gets the first reply, and does nothing.")


class Bearer(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class, name = BearerOrSession, "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class Described(AutoSchema):
    def get_serializer_name(self, serializer: Any, direction: Any) -> str:
        return type(serializer).__name__ + ("Body" if isinstance(serializer, Fields) else "")

    def map_parsers(self) -> list[str]:
        return ["application/json"]

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        mapped = super()._map_basic_serializer(serializer, direction)  # type: ignore[no-untyped-call]
        return mapped | {"description": inspect.cleandoc(type(serializer).__doc__ or ""), "additionalProperties": False}


def _operation(route: Route, address: str, name: str, **told: Any) -> URLPattern:
    reply, posts = getattr(replies, route.reply), hasattr(route.view, "post")
    answers = {200: reply, **dict.fromkeys((400, 401, 403, 404, 503), replies.Failure)}
    answers |= {409: reply} if posts or route.view is views.Outcome else {}
    parameters = [CLIENT] if posts else [query] if (query := getattr(route.view, "query", None)) else []
    told = {"summary": route.summary, "parameters": parameters, "tags": [address.partition("/")[0]]} | told
    method = "post" if posts else "get"
    stand_in = extend_schema(operation_id=name, responses=answers, **told)(lambda *_: None)
    view: type[APIView] = type(name, (route.view,), {method: stand_in, "schema": Described(), "__doc__": ""})
    return path(f"api/{address}".replace("<", "<str:"), view.as_view())


def _operations() -> Iterator[URLPattern]:
    commands, *others = ROUTES
    for name, command in COMMANDS.items():
        role, told = command.action.role, (command.action.within.__doc__ or "").strip()
        yield _operation(
            commands,
            f"commands/{name}",
            name.replace(".", "_"),
            request=command.body,
            parameters=[CLIENT, KEY],
            summary=f"For the {role.title()}" if role else "For the role that the action names",
            description=" ".join(told.split()),
        )
    for route in others:
        anything = {"request": dict[str, Any]} if route.view is views.ToolCall else {}
        yield _operation(route, route.path, route.view.__name__, **anything)


@cache
def document() -> dict[str, Any]:
    found: dict[str, Any] = SchemaGenerator(patterns=list(_operations())).get_schema(public=True)  # type: ignore[no-untyped-call]
    found["info"] = {"title": "Kingdom", "version": version("kingdom")}
    return found
