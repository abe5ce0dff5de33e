"""What a reader makes of a file: rows in the ledger's own columns, and a report of what did not fit them."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from django.db import models

from governance.models import Event
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.text import storable

Values = dict[str, Any]
Row = tuple[type[models.Model], Values]

SAFE_ID = re.compile(r"(?!(new|candidates)$)[A-Za-z0-9][A-Za-z0-9_-]{0,99}")  # it names folders and pages
EXAMPLES = 12
HERE_ALREADY = "Tasks that are here already were left as they are."


@dataclass
class Note:
    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Report:
    format: str = ""
    added: Counter[str] = field(default_factory=Counter)  # by the model's name
    notes: dict[str, Note] = field(default_factory=dict)

    def as_json(self) -> Values:
        notes = [{"message": words, **asdict(note)} for words, note in self.notes.items()]
        return {"format": self.format, "added": dict(self.added), "notes": notes}

    def note(self, words: str, example: object = None) -> None:
        note = self.notes.setdefault(words, Note())
        note.count += 1
        if example and len(note.examples) < EXAMPLES and (shown := storable(str(example))[:200]) not in note.examples:
            note.examples.append(shown)


@dataclass
class Source:
    """A row comes after the events that it names. It names them by the source's own `seq`, which may be any key."""

    format: str
    size: int  # about how many rows
    rows: Iterator[Row]
    has_a_kingdom: bool = True


def unfit(cause: str) -> Refusal:
    return Refusal(Code.IMPORT_REFUSED, cause)


def derived_id(*parts: object) -> str:
    """The same at every import, so that a second one adds nothing."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(parts)))


def arrival(task_id: str, moment: object, caller: str, payload: Values) -> Row:
    """The first event of a task that brings none. Its `seq` is the task's id."""
    subject = {"seq": task_id, "id": derived_id("arrival", task_id), "target_type": "task", "target_id": task_id}
    return Event, subject | {
        "type": EventType.TASK_IMPORTED,
        "caller": caller,
        "payload": payload,
        "created_at": moment,
    }


def cleaned(value: Any) -> Any:
    """JSON that can be stored. JavaScript writes half an emoji when it cuts a string there."""
    match value:
        case str():
            return storable(value)
        case list():
            return [cleaned(each) for each in value]
        case dict():
            return {storable(key): cleaned(each) for key, each in value.items()}
        case int() | float() if not abs(value) < 2**63:
            return str(value)
    return value
