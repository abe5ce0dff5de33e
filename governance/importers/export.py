"""Kingdom's own file: a line of JSON that says what follows, then a line for each row."""

import codecs
from collections.abc import Iterator
from typing import Any, BinaryIO

import orjson
from django.contrib.auth.models import User
from django.db import models

from governance import models as ledger
from governance.actions.people import roles_of
from governance.importers.source import Row, Source, Values, unfit
from governance.models import reading
from governance.models.statements import columns_of

FORMAT, VERSION = "kingdom", 2
BEGINNING = b'{"format":"kingdom",'
# In the order of writing. Other tables hold what is worked out from these, or is soon stale.
NAMES = (
    "Kingdom Event Binding Territory RunGroup Task Execution Claim Evidence Review CheckRun Occurrence TranscriptPart "
    "TeamMessage DailyUse Extension ExtensionData Token"
)
TABLES: dict[str, type[models.Model]] = {name: getattr(ledger, name) for name in NAMES.split()} | {"User": User}


def _rows_of(model: type[models.Model]) -> Iterator[Values]:
    names = [field.attname for field in columns_of(model)]
    if model is User:
        for user in User.objects.order_by("pk"):
            yield {name: getattr(user, name) for name in names} | {"roles": sorted(roles_of(user))}
        return
    order = ["created_seq", "pk"] if model in (ledger.Task, ledger.Binding, ledger.Territory) else ["pk"]
    rows: Any = model._base_manager.order_by(*order).values(*names)
    for row in rows.iterator(100 if model is ledger.TranscriptPart else 2000):
        yield {name: value for name, value in row.items() if value is not None}


def write(file: BinaryIO) -> int:
    """The ledger at one revision. Returns the number of rows."""
    with reading():
        size = sum(model._base_manager.count() for model in TABLES.values())
        file.write(orjson.dumps({"format": FORMAT, "version": VERSION, "rows": size}) + b"\n")
        for name, model in TABLES.items():
            file.writelines(orjson.dumps([name, row]) + b"\n" for row in _rows_of(model))
    return size


def read(file: BinaryIO) -> Source:
    head = orjson.loads(file.readline().removeprefix(codecs.BOM_UTF8))
    if head["version"] > VERSION:
        raise unfit(f"A newer Kingdom wrote this export (version {head['version']}). Upgrade Kingdom to import it.")

    def rows() -> Iterator[Row]:
        count = 0
        for count, line in enumerate(filter(bytes.strip, file), 1):  # noqa: B007
            name, values = orjson.loads(line)
            yield TABLES[name], values
        if count != head["rows"]:
            raise ValueError(f"it has {count:,} of its {head['rows']:,} rows")

    return Source(FORMAT, head["rows"], rows())
