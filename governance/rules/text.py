import re
from collections.abc import Sequence
from datetime import datetime

import orjson

NAME_LIMIT = 500
TEXT_LIMIT = 100_000

# PostgreSQL stores no NUL, and a lone surrogate has no UTF-8 form.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def flaw(text: object, limit: int = TEXT_LIMIT) -> str | None:
    """Why this cannot be stored as text, if it cannot."""
    if not isinstance(text, str):
        return "must be text"
    if len(text) > limit:
        return f"must be at most {limit:,} characters"
    if _UNSTORABLE.search(text):
        return "must be valid Unicode with no NUL character"
    return None


def json_flaw(value: object, limit: int = 64 << 10) -> str | None:
    """Why this cannot be stored as a JSON object, if it cannot."""
    if not isinstance(value, dict):
        return "must be a JSON object"
    level: list[object] = [value]
    for _ in range(64):
        if any(isinstance(each, str) and _UNSTORABLE.search(each) for each in level):
            return "must be valid Unicode with no NUL character"
        if any(isinstance(each, int | float) and not abs(each) < 2**63 for each in level):
            return "must be a JSON object"
        objects = [[*each, *each.values()] for each in level if isinstance(each, dict)]
        level = [inner for each in (*objects, *level) if isinstance(each, list | tuple) for inner in each][:limit]
    if level:
        return "must be at most 64 levels deep"
    try:
        return f"must be at most {limit >> 10} KiB" if len(orjson.dumps(value)) > limit else None
    except TypeError:
        return "must be a JSON object"


def excerpt(text: str, limit: int = 2000) -> str:
    """The end of a program's output, fit to be stored."""
    text = text.strip()
    return storable(text if len(text) <= limit else "…" + text[-limit:])


def some_of(things: Sequence[object], limit: int = 10) -> str:
    return ", ".join([*map(str, things[:limit]), *["…"] * (len(things) > limit)])


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def timestamp(moment: datetime | None) -> str | None:
    """A time in UTC as the contract spells it: 2027-01-02T03:04:05.678Z."""
    return moment.isoformat("T", "milliseconds")[:23] + "Z" if moment else None


def printable(text: str) -> str:
    """One line that a terminal shows and does not obey."""
    return re.sub("[\0-\x1f\x7f-\x9f]", " ", text)


def slug(title: str, limit: int) -> str:
    return "-".join(re.findall("[a-z0-9]+", title.lower()))[:limit].strip("-")
