"""Switching extensions, calling them, and recording what they keep and how they fare."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from governance import extensions
from governance.actions.entry import Action, Entry, Receipt, action, entering
from governance.bells import Bell
from governance.extensions import Json
from governance.models import Event, Extension, ExtensionData, Task
from governance.rules.callers import HOST, Caller
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role
from governance.rules.text import excerpt, flaw, json_flaw
from governance.workspace import errands

LOADING, LOAD_SECONDS = "loading", 15
DESCRIBE = "from governance.extensions import answer_with_the_manifest as answer; answer()"

_lines = threading.BoundedSemaphore(2)  # calls that hang must leave the server its other threads


def caller_for(extension_id: str) -> Caller:
    return Caller(f"extension {extension_id}", frozenset({Role.CHANCELLOR}))


def require(extension_id: str, *, enabled: bool = False) -> Extension:
    if not (row := Extension.objects.filter(pk=extension_id).first()):
        raise Refusal(Code.EXTENSION_NOT_FOUND, f"There is no extension {extension_id}.")
    if enabled and not row.enabled:
        raise Refusal(Code.EXTENSION_UNAVAILABLE, f"The extension {extension_id} is switched off.")
    return row


def meet(only: str | None = None) -> None:
    """Ask the extensions that are new or upgraded to describe themselves. One that is named is asked anyway."""
    known = dict(Extension.objects.values_list("pk", "release"))
    for name, point in extensions.installed().items():
        release = point.dist.version if point.dist else ""
        if name == only or (only is None and known.get(name) != release):
            answer = errands.ask(["-c", DESCRIBE, name], None, LOAD_SECONDS)
            described(name, release, answer.get("result"), answer.get("fault"))


def described(extension_id: str, release: str, manifest: Json | None, fault: str | None) -> None:
    if manifest and (problem := json_flaw(manifest)):
        manifest, fault = None, f"Its settings, slots and tools {problem}."
    with entering(HOST):
        found = {"release": release} | ({"manifest": manifest} if manifest else {})
        Extension.objects.update_or_create(pk=extension_id, defaults=found)
        fared(extension_id, LOADING, fault)


def fared(extension_id: str, part: str, fault: str | None) -> None:
    """A fault is shown until that part of the extension next works. Only its coming and going are logged."""
    if not fault and part not in require(extension_id).faults:
        return
    with entering(HOST) as entry:
        row = require(extension_id)
        faults = {name: text for name, text in row.faults.items() if name != part}
        if fault:
            faults[part] = excerpt(masked(row, fault), 1000)
        if faults.keys() != row.faults.keys() and entry.seats(Role.OWNER):
            entry.log(EventType.EXTENSION_FAILED if fault else EventType.EXTENSION_RECOVERED, None, row, part=part)
        Extension.objects.filter(pk=row.pk).update(faults=faults)


def masked(row: Extension, text: str) -> str:
    for setting in row.manifest["settings"] if row.manifest else ():
        for secret in row.settings.get(setting["name"], "").split() if setting["secret"] else ():
            text = text.replace(secret, "[secret]")
    return text


def _meet_afresh(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.get("enabled") is not False:
        meet(fields["extension_id"])
    return {}


@action(Role.OWNER, _meet_afresh)
def update(entry: Entry, *, extension_id: str, enabled: bool | None = None, settings: Json | None = None) -> Receipt:
    """A blank secret stays as it was, and null takes any setting back to its default."""
    row = require(extension_id)
    if enabled and extension_id not in extensions.installed():
        raise Refusal(Code.EXTENSION_UNAVAILABLE, f"The extension {extension_id} is no longer installed.")
    if enabled and LOADING in row.faults:
        raise Refusal(
            Code.EXTENSION_UNAVAILABLE, f"The extension {extension_id} cannot be loaded. {row.faults[LOADING]}"
        )
    declared = {setting["name"]: setting for setting in row.manifest["settings"]} if row.manifest else {}
    for name, value in (settings or {}).items():
        if name not in declared:
            raise Refusal(Code.INVALID_INPUT, f"settings: {name[:100]} is not one of {', '.join(declared)}.")
        if value is None:
            row.settings.pop(name, None)
        elif problem := flaw(value, 4000):
            raise Refusal(Code.INVALID_INPUT, f"settings.{name}: {problem}.")
        elif value.strip() or not declared[name]["secret"]:
            row.settings[name] = value.strip()
    if enabled and not row.enabled:
        row.cursor = Event.objects.revision()
    row.enabled = row.enabled if enabled is None else enabled
    row.faults = {part: text for part, text in row.faults.items() if part == LOADING}
    row.save()
    facts = {"enabled": row.enabled, "changed": sorted(settings or ())}
    entry.log(EventType.EXTENSION_UPDATED, entry.acting(Role.OWNER), row, **facts)
    entry.ring(Bell.EXTENSIONS)
    return Receipt(f"The extension {extension_id} is switched {'on' if row.enabled else 'off'}.")


def call(caller: Caller, extension_id: str, kind: str, name: str, arguments: Json) -> Json:
    """Run one of an extension's `actions` or `tools`, outside any transaction."""
    row = require(extension_id, enabled=True)
    if not (row.manifest and (offered := row.manifest[kind].get(name))):
        raise Refusal(Code.INVALID_INPUT, f"action: the extension {extension_id} has no {name}.")
    Entry(caller).authorise(Role(offered["role"]) if offered["role"] in list(Role) else Role.OWNER)
    if not _lines.acquire(blocking=False):
        raise Refusal(Code.EXTENSION_UNAVAILABLE, "Extensions are busy with other calls. Try again.")
    try:
        seconds = 2 * row.manifest["patience"] + LOAD_SECONDS  # it may have to wait for its turn
        answer = errands.ask(["-m", "kingdom_site", "extension", row.pk, "--call", name], arguments, seconds)
    finally:
        _lines.release()
    fared(row.pk, name, fault := answer.get("fault"))
    if fault:
        raise Refusal(Code.EXTENSION_FAILED, f"The extension {row.pk} failed. {excerpt(masked(row, fault), 1000)}")
    return dict(answer["result"])


def _acted(
    entry: Entry, *, extension_id: str, action: str, result: Json, task_id: str | None = None, **_: Any
) -> Receipt:
    entry.log(EventType.EXTENSION_ACTED, None, require(extension_id), action=action, task_id=task_id)
    task = Task.objects.shown().filter(pk=task_id).first() if task_id else None
    return Receipt("The extension has acted.", task, result=result)


class ExtensionAction(Action[...]):
    """The role that it needs is the one that the extension names."""

    def surveyed(self, caller: Caller, fields: dict[str, Any]) -> dict[str, Any]:
        self.authorise(caller)
        task = Task.objects.require(fields["task_id"]) if fields.get("task_id") else None
        arguments = {"task_id": task and task.pk, "payload": fields.get("payload") or {}}
        return fields | {"result": call(caller, fields["extension_id"], "actions", fields["action"], arguments)}


act = ExtensionAction(None, _acted, None)


@contextmanager
def writing(extension_id: str) -> Iterator[tuple[Entry, Extension]]:
    """Once an extension is switched off, it writes nothing more."""
    with entering(caller_for(extension_id)) as entry:
        yield entry, require(extension_id, enabled=True)


def _fitting(name: str, value: Json) -> Json:
    if problem := json_flaw(value):
        raise Refusal(Code.INVALID_INPUT, f"{name}: {problem}.")
    return value


def write(extension_id: str, task_id: str, data: Json) -> None:
    """A shallow merge."""
    with writing(extension_id) as (entry, _):
        key: Json = {"task": Task.objects.require(task_id), "extension_id": extension_id}
        before = ExtensionData.objects.filter(**key).values_list("data", flat=True).first()
        if (merged := _fitting("data", (before or {}) | _fitting("data", data))) != before:
            ExtensionData.objects.update_or_create(**key, defaults={"data": merged})
            entry.log(EventType.EXTENSION_WROTE, None, Task(pk=task_id), extension_id=extension_id)


def publish(extension_id: str, summary: Json) -> None:
    with writing(extension_id) as (entry, row):
        if _fitting("summary", summary) != row.published:
            Extension.objects.filter(pk=row.pk).update(published=summary)
            entry.log(EventType.EXTENSION_WROTE, None, row, extension_id=extension_id)


def remember(extension_id: str, changes: Json) -> None:
    with writing(extension_id) as (_, row):
        Extension.objects.filter(pk=row.pk).update(memory=_fitting("memory", row.memory | changes))
