"""A diff, highlighted, and sent a few files and a few hundred lines at a time."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from stage.contract import findings
from stage.contract.shapes import Shape
from stage.views.frame import Context, number, page

FILES, LINES = 8, 300
LONGEST_LINE = 2000
LONGEST_HIGHLIGHTED = 300  # a lexer can take very long on minified code
KINDS = {"+": "added", "-": "removed", " ": "same"}
COLOURS = {
    "Keyword": "k",
    "Comment": "c",
    "String": "s",
    "Number": "n",
    "Function": "f",
    "Class": "f",
    "Tag": "k",
    "Builtin": "b",
}


class Line(NamedTuple):
    kind: str
    old: int | None
    new: int | None
    text: str


def _lines(patch: str) -> Iterator[Line]:
    old = new = 0
    for text in patch.split("\n"):
        if start := re.match(r"@@ -(\d+)\S* \+(\d+)", text):
            old, new = int(start[1]), int(start[2])
        if not (kind := KINDS.get(text[:1])):
            yield Line("hunk", None, None, text)
            continue
        # A carriage return or a change of direction could hide code from the reader.
        shown = re.sub(
            "[\r\u202a-\u202e\u2066-\u2069]", lambda found: f"<U+{ord(found[0]):04X}>", text[1:].removesuffix("\r")
        )
        cut = f"… (+{len(shown) - LONGEST_LINE:,})" if len(shown) > LONGEST_LINE else ""
        yield Line(
            kind, None if kind == "added" else old, None if kind == "removed" else new, shown[:LONGEST_LINE] + cut
        )
        old, new = old + (kind != "added"), new + (kind != "removed")


@lru_cache(256)
def _lexer(name: str) -> Any:
    from pygments.lexers import find_lexer_class_for_filename

    return (found := find_lexer_class_for_filename(name)) and found(stripnl=False)


def _highlighted(path: str, lines: list[Line]) -> list[SafeString]:
    name, plain = PurePath(path), [escape(line.text) for line in lines]
    lexer = _lexer(f"x{name.suffix}" if name.suffix else name.name)
    if not lexer or any(len(line.text) > LONGEST_HIGHLIGHTED for line in lines):
        return plain
    code = "".join("\n" if line.kind == "hunk" else f"{line.text}\n" for line in lines)
    tokens = list(lexer.get_tokens(code))
    if "".join(text for _, text in tokens) != code:  # the reviewer must see exactly what is there
        return plain
    rows = [""]
    for token, text in tokens:
        colour = next((COLOURS[part] for part in reversed(token) if part in COLOURS), None)
        for at, piece in enumerate(text.split("\n")):
            rows += [""] if at else []
            rows[-1] += f'<i class="{colour}">{escape(piece)}</i>' if colour and piece else escape(piece)
    return [
        text if line.kind == "hunk" else mark_safe(row) for line, text, row in zip(lines, plain, rows, strict=False)
    ]


def _drawn(file: Shape, index: int, start: int = 0) -> Shape:
    every = list(_lines(file["patch"])) if file["patch"] else []
    lines = every[start : start + LINES]
    rows = list(zip(lines, _highlighted(file["path"], lines), strict=True))
    return file | {"rows": rows, "index": index, "next_line": start + LINES if every[start + LINES :] else None}


def _read(request: HttpRequest, task_id: str, limit: int) -> Context:
    chosen = {name: number(request, name) for name in ("attempt", "since", "offset")}
    return chosen | {"task_id": task_id, "diff": findings.diff(task_id, limit=limit, **chosen)}


@page("task/diff.html", part=True)
def files(request: HttpRequest, task_id: str) -> Context:
    read = _read(request, task_id, FILES)
    return read | {"files": [_drawn(file, at) for at, file in enumerate(read["diff"]["files"], read["offset"])]}


@page("task/diff_lines.html", part=True)
def more_lines(request: HttpRequest, task_id: str) -> Context:
    read = _read(request, task_id, 1)
    return read | {
        "file": next((_drawn(file, read["offset"], number(request, "line")) for file in read["diff"]["files"]), None)
    }
