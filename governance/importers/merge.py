"""Adds a source's rows to the ledger, beside what is there. A task that is there already is left as it is."""

import os
import sqlite3
from contextlib import closing
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models

from governance.actions import people
from governance.importers.source import HERE_ALREADY, SAFE_ID, Report, Values, unfit
from governance.importers.tables import Table
from governance.models import (
    Binding,
    CheckRun,
    Claim,
    DailyUse,
    Dependency,
    Event,
    Evidence,
    Execution,
    Extension,
    ExtensionData,
    Kingdom,
    Occurrence,
    Review,
    RunGroup,
    Tag,
    Task,
    TeamMessage,
    Territory,
    Token,
    TranscriptPart,
)
from governance.models.task import lane_of, pinned_by
from governance.rules.errors import Refusal
from governance.rules.states import Role
from governance.workspace.places import survey

Model = type[models.Model]

NAMED = (Event, Binding, Territory, Task, RunGroup)  # known again by their ids
BELONGS_TO: dict[Model, tuple[Model, str]] = {
    Execution: (Task, "task_id"),
    Claim: (Task, "task_id"),
    Occurrence: (Task, "template_id"),
    ExtensionData: (Task, "task_id"),
    Evidence: (Claim, "claim_id"),
    Review: (Claim, "claim_id"),
    CheckRun: (Claim, "claim_id"),
    TranscriptPart: (Execution, "execution_id"),
    TeamMessage: (Execution, "lead_id"),
    DailyUse: (Territory, "territory_id"),
}
ONLY_INTO_AN_EMPTY_HOME = (Kingdom, Token, User, Extension)
SEQS = {"created_seq", "changed_seq", "landing_seq", "event_id"}


class Register:
    """Numbers by key, on disk, so that memory does not grow with the ledger."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE register (kind, key, number, PRIMARY KEY (kind, key)) WITHOUT ROWID")

    def put(self, kind: str, key: object, number: int = 0) -> None:
        self._db.execute("INSERT OR REPLACE INTO register VALUES (?, ?, ?)", (kind, key, number))

    def get(self, kind: str, key: object) -> int | None:
        found = self._db.execute("SELECT number FROM register WHERE kind = ? AND key = ?", (kind, key)).fetchone()
        return found[0] if found else None

    def close(self) -> None:
        self._db.close()


class Merge:
    def __init__(self, report: Report) -> None:
        self._report, self._register = report, Register()
        self._tables: dict[Model, Table] = {}
        self._seq, self._in_use = Event.objects.revision(), Kingdom.objects.exists()
        self._places = count(self._seq + 1)
        self._names = set(Territory.objects.values_list("name", flat=True))
        self._owner = Binding.objects.filter(role_type=Role.OWNER).values_list("pk", flat=True).first()
        self._other_owner = None
        for model in NAMED:
            for key, seq in model._base_manager.values_list("id", "seq" if model is Event else "pk").iterator():
                self._register.put(model.__name__, key, seq if model is Event else 0)

    def _is_known(self, model: Model, key: object) -> bool:
        return self._in_use and self._register.get(model.__name__, key) is not None

    def add(self, model: Model, row: Values) -> None:
        if not (self._admits_event(row) if model is Event else self._admits(model, row)):
            return
        for name in SEQS.intersection(row):
            if row[name] is not None and (seq := self._register.get("seq", row[name])):
                row[name] = seq
            elif row[name] is not None:
                raise ValueError(f"a {model.__name__.lower()} names the event {row[name]}, which is not there")
        self._report.added[model.__name__] += 1
        if model is User:
            roles = row.pop("roles")
            people.give(User(**row), [Role(role) for role in roles])
            return
        if model in (Binding, Territory):
            row.setdefault("created_seq", next(self._places))
        if model is Territory:
            self._fit_territory(row)
        elif model is Task:
            self._fit_task(row)
        elif model is Execution:
            row["home"] = row.get("home") and settings.KINGDOM_HOME_ID
            if row["supervisor_id"] in (None, self._other_owner):
                row["supervisor_id"] = self._owner
        self._write(model, row)

    def _write(self, model: Model, row: Values) -> None:
        if model not in self._tables:
            self._tables[model] = Table(model)
        self._tables[model].add(row)

    def _admits_event(self, row: Values) -> bool:
        if self._in_use:
            if seq := self._register.get("Event", row["id"]):
                self._register.put("seq", row["seq"], seq)
                return False
            about = row["target_id"] if row["target_type"] == "task" else row["payload"].get("task_id")
            if isinstance(about, str) and self._is_known(Task, about):
                self._report.note("Newer events of tasks that are here already were left out.", about)
                return False
        self._seq += 1
        self._register.put("seq", row["seq"], self._seq)
        row["seq"] = self._seq
        return True

    def _admits(self, model: Model, row: Values) -> bool:
        if "id" in row and model is not Extension and not SAFE_ID.fullmatch(row["id"]):
            raise unfit(f"The id {row['id']!r:.100} has characters that no id may have.")
        if model in ONLY_INTO_AN_EMPTY_HOME and self._in_use:
            if model is not Kingdom:
                self._report.note("People, tokens and extension settings go only into an empty home.")
            return False
        if model in NAMED and self._is_known(model, row["id"]):
            if model is Task:
                self._report.note(HERE_ALREADY, row["title"])
            return False
        if model is Binding and row["role_type"] == Role.OWNER:
            self._owner, self._other_owner = self._owner or row["id"], row["id"]
            return bool(self._owner == row["id"])
        if model in BELONGS_TO and self._is_known(BELONGS_TO[model][0], row[BELONGS_TO[model][1]]):
            self._register.put(model.__name__, row.get("id", ""))
            return False
        return True

    def _fit_territory(self, row: Values) -> None:
        if (name := row["name"]) in self._names:
            row["name"] = next(free for number in count(2) if (free := f"{name} ({number})") not in self._names)
            self._report.note("Territories whose names were taken got a number.", row["name"])
        self._names.add(row["name"])
        if not (path := row.get("workspace_path")):
            return
        try:
            folder, branch = survey(path, row.get("branch"), settings.KINGDOM_HOME)
            row |= {
                "workspace_path": str(folder),
                "branch": row.get("branch", branch),
                "home": settings.KINGDOM_HOME_ID,
            }
        except Refusal as refusal:
            message = "Set these territories' folders before you start their tasks."
            self._report.note(message, f"{row['name']}: {refusal.message.partition(': ')[2]}")
            if os.path.isdir(path):  # noqa: PTH112  It is there but unfit, so nothing may be run in it.
                row |= {"workspace_path": None, "branch": None}

    def _fit_task(self, row: Values) -> None:
        row["lane"] = lane_of(row["status"], row.get("backlog", False), row.get("archived_at"), row.get("deleted_at"))
        row["pinned_permission"] = pinned_by(row.get("handover", {}), row.get("permission"))
        if row.get("tags"):
            Tag.objects.attach({row["id"]: row["tags"]})
        for needed in row.get("depends_on", ()):
            self._write(Dependency, {"task_id": row["id"], "needs_id": needed})

    def __enter__(self) -> "Merge":
        return self

    def __exit__(self, error: Any, *_: object) -> None:
        with closing(self._register):
            for table in () if error else self._tables.values():
                table.flush()
