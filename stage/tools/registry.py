from collections.abc import Iterator
from functools import partial

from governance.actions import extensions
from governance.models import Extension
from governance.rules.callers import Caller
from stage.contract.shapes import Shape
from stage.tools import board, governing
from stage.tools.base import Tool

BUILT_IN = {tool.name: tool for tool in (*governing.TOOLS, *board.TOOLS)}


def _call(extension_id: str, name: str, caller: Caller, arguments: Shape) -> Shape:
    return {"result": extensions.call(caller, extension_id, "tools", name, arguments)}


def _of_extensions() -> Iterator[Tool]:
    for row in Extension.objects.filter(enabled=True).order_by("pk"):
        for name, offered in row.manifest["tools"].items() if row.manifest else ():
            schema = {"type": "object", "properties": offered["parameters"]}
            yield Tool(f"{row.pk}_{name}", offered["description"], schema, partial(_call, row.pk, name))


def tools() -> dict[str, Tool]:
    return BUILT_IN | {tool.name: tool for tool in _of_extensions() if tool.name not in BUILT_IN}


def find(name: str) -> Tool | None:
    return BUILT_IN.get(name) or tools().get(name)
