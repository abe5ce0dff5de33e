"""Turns a posted form, which has only text, into a command's body. Nested fields are named like `checks.0.name`."""

import re
import shlex
from typing import Any

from django.http import QueryDict
from rest_framework.serializers import Field

from governance.rules.errors import Code, Refusal
from stage.contract import fields


def body_from(form: QueryDict, group: fields.Fields, prefix: str = "") -> dict[str, Any]:
    """A form may hold the fields of several commands. Only those of `group` are read."""
    body = {}
    for name, field in group.fields.items():
        key = prefix + name
        if key in form or any(sent.startswith(f"{key}.") for sent in form):
            try:
                body[name] = _value(form, key, field)
            except ValueError as error:
                problem = "has a quotation mark that is not closed" if name == "command" else "must be a number"
                raise Refusal(Code.INVALID_INPUT, f"{key}: {problem}.") from error
    return body


def _value(form: QueryDict, key: str, field: "Field[Any, Any, Any, Any]") -> Any:
    text = str(form.get(key, "")).replace("\r\n", "\n")  # the last one, so a ticked box wins over its hidden "off"
    match field:
        case fields.Fields():
            return None if text == "off" else body_from(form, field, f"{key}.")
        case fields.Json():
            names = [sent.removeprefix(f"{key}.") for sent in form if sent.startswith(f"{key}.")]
            given = {name: form[f"{key}.{name}"] for name in names if not name.endswith(".remove")}
            return given | {name.removesuffix(".remove"): None for name in names if name.endswith(".remove")}
        case fields.Many(child=fields.Fields() as child):
            numbers = sorted({int(found[1]) for sent in form if (found := re.match(rf"{key}\.(\d{{1,3}})\.", sent))})
            rows = [
                body_from(form, child, f"{key}.{number}.") for number in numbers if f"{key}.{number}.remove" not in form
            ]
            return [row for row in rows if any(isinstance(value, str) and value.strip() for value in row.values())]
        case fields.Many(child=fields.Argument()):
            return shlex.split(text)
        case fields.Many():
            return [line for sent in form.getlist(key) for line in sent.splitlines() if line.strip()]
        case fields.Whole():
            return int(text) if text.strip() else None
        case fields.Amount():
            return (int(text) if text.isdecimal() else float(text)) if text.strip() else None
        case fields.Switch():
            return text == "on"
    return text
