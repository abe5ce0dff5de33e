"""What every agent tool shares: its parameters, its refusals, and a bound on its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson
from rest_framework import serializers

from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from stage.contract.fields import Fields, Many
from stage.contract.shapes import Shape

LARGEST_RESULT = 48_000  # bytes. Agents refuse or drop much more.
CUTS = ((8000, 200), (1000, 200), (200, 200), (80, 200), (80, 40), (40, 5))  # characters in a text, items in a list
KINDS = {
    serializers.BooleanField: "boolean",
    serializers.IntegerField: "integer",
    serializers.FloatField: "number",
}
NEXT = {
    Code.UNAUTHORIZED_PRINCIPAL: "Ask the Owner for a token with that role.",
    Code.ROLE_BINDING_MISSING: "The Owner can fill the seat with kingdom_bind_role.",
    Code.TERRITORY_MISSING: "The Owner can add one with kingdom_create_territory.",
    Code.TASK_NOT_FOUND: "Find its id with kingdom_list_tasks.",
    Code.PERMISSION_UNCONFIRMED: "Ask a person to open the task in Kingdom and confirm it. No tool can.",
    Code.EVIDENCE_PENDING: "Call kingdom_task_detail with wait: true, and then try again.",
    **dict.fromkeys([Code.TERRITORY_AMBIGUOUS, Code.TERRITORY_NOT_IN_KINGDOM], "See kingdom_list_territories."),
    **dict.fromkeys([Code.WORKER_AMBIGUOUS, Code.WORKER_BINDING_INVALID], "See kingdom_list_bindings."),
    **dict.fromkeys(
        [Code.ILLEGAL_TASK_STATE, Code.ILLEGAL_EXECUTION_STATE, Code.TASK_LOCKED, Code.STALE_REVIEW],
        "kingdom_task_detail shows how the task stands, and what can be done to it.",
    ),
}


class Declined(Refusal):
    """A refusal for which dsh-task-board has a code of its own."""

    def __init__(self, word: str, message: str) -> None:
        super().__init__(Code.INVALID_INPUT, message)
        self.word = word


def schema_of(field: Any) -> Shape:
    """In the plain part of JSON Schema that every agent's provider takes."""
    schema: Shape
    if isinstance(field, Fields):
        required = [name for name, each in field.fields.items() if each.required]
        schema = {"type": "object", "properties": {name: schema_of(each) for name, each in field.fields.items()}}
        schema |= {"required": required} if required else {}
    elif isinstance(field, Many):
        schema = {"type": "array", "items": schema_of(field.child)}
    elif isinstance(field, serializers.ChoiceField):
        schema = {"type": "string", "enum": list(field.choices)}
    else:
        schema = {"type": next((name for kind, name in KINDS.items() if isinstance(field, kind)), "string")}
    return schema


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Shape
    run: Callable[[Caller, Shape], Shape]
    only_reads: bool = False
    codes: Callable[[Refusal], str] = lambda refusal: refusal.code

    def call(self, caller: Caller, arguments: Shape) -> Shape:
        try:
            if unknown := arguments.keys() - (known := self.schema["properties"].keys()):
                message = f"{min(unknown)[:100]}: is not a parameter here. Those are: {', '.join(known) or 'none'}."
                raise Refusal(Code.INVALID_INPUT, message)
            result = {"ok": True, **self.run(caller, arguments)}
        except Refusal as refusal:
            advice = NEXT.get(refusal.code, "Do as the message says, or ask a person. Nothing has changed.")
            result = {"ok": False, "code": self.codes(refusal), "errorCode": refusal.code}
            result |= {"message": refusal.message, "next": advice}
        return bounded(result)


def _cut(value: Any, characters: int, items: int) -> Any:
    match value:
        case str() if len(value) > max(characters, 100):
            return f"{value[:characters]}… ({len(value) - characters:,} more)"
        case list() | tuple():
            return [_cut(each, characters, items) for each in value[:items]]
        case Mapping():
            return {key: _cut(each, characters, items) for key, each in [*value.items()][: max(items, 60)]}
    return value


def bounded(result: Shape) -> Shape:
    if len(orjson.dumps(result)) <= LARGEST_RESULT:
        return result
    for characters, items in CUTS:
        if len(orjson.dumps(shorter := _cut(result, characters, items))) <= LARGEST_RESULT:
            return dict(shorter, truncated=True)
    return {"ok": result["ok"], "truncated": True}


def without_blanks(shape: Shape) -> Shape:
    return {key: value for key, value in shape.items() if value not in (None, [], {}, ())}
