"""An extension's own process: it tells the extension what has happened, and lets it poll."""

import faulthandler
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import orjson
from django.conf import settings
from django.db import transaction

from governance import extensions
from governance.actions import extensions as records
from governance.bells import Bell, Listener
from governance.extensions import Json
from governance.models import Event, Execution, Extension
from governance.rules.events import VERDICT_EVENTS, EventType
from governance.rules.states import VERDICTS, TaskStatus
from governance.rules.text import json_flaw, storable
from governance.workspace.errands import when_the_parent_ends
from governance.workspace.locks import locked, named_lock
from stage.extensions.host import Host

PROCESS = "process"
MOVES: dict[str, tuple[TaskStatus, TaskStatus | None]] = {
    EventType.TASK_PLANNED: (TaskStatus.CREATED, None),
    EventType.TASK_ASSIGNED: (TaskStatus.ASSIGNED, TaskStatus.CREATED),
    EventType.WORKER_RESULT_SUBMITTED: (TaskStatus.REVIEW, TaskStatus.RUNNING),
    EventType.WORKER_EXECUTION_FAILED: (TaskStatus.FAILED, TaskStatus.RUNNING),
    EventType.TASK_ABANDONED: (TaskStatus.FAILED, TaskStatus.RUNNING),
    **{kind: (VERDICTS[decision], TaskStatus.REVIEW) for decision, kind in VERDICT_EVENTS.items()},
}


class Hung(BaseException):
    """Not an Exception, so that the extension's own handlers let it through."""


def _callback(event: Event) -> tuple[str, list[Any]] | None:
    if event.type in MOVES:
        return "on_status_changed", [event.target_id, *(each and each.value for each in MOVES[event.type])]
    if event.type == EventType.WORKER_EXECUTION_STARTED and event.payload["attempt_no"] == 1:
        return "on_status_changed", [event.target_id, TaskStatus.RUNNING.value, TaskStatus.ASSIGNED.value]
    if event.type in (EventType.SESSION_STOPPED, EventType.SESSION_FAILED):
        execution = Execution.objects.get(pk=event.target_id)
        return "on_execution_ended", [execution.task_id, execution.pk, execution.state]
    return ("on_task_deleted", [event.target_id]) if event.type == EventType.TASK_DELETED else None


class Service:
    def __init__(self, extension_id: str, found: type[extensions.Extension]) -> None:
        row = records.require(extension_id, enabled=True)
        self._id, self._found, self._cursor = extension_id, found, row.cursor
        self._patience, self._extension = extensions.manifest(found)["patience"], found(Host(row))

    def call(self, name: str, /, *args: Any, **named: Any) -> Json:
        """One call at a time, across processes. The answer holds a `result` or a `fault`."""

        def give_up(*_: object) -> NoReturn:
            raise Hung

        with locked(named_lock(settings.KINGDOM_HOME, Path("extension", self._id))):
            signal.signal(signal.SIGALRM, give_up)
            faulthandler.dump_traceback_later(self._patience + 5, exit=True)  # for a hang that no signal breaks
            try:
                try:
                    signal.setitimer(signal.ITIMER_REAL, self._patience)
                    result = getattr(self._extension, name)(*args, **named) or {}
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    faulthandler.cancel_dump_traceback_later()
            except Hung:
                return {"fault": f"It gave no answer in {self._patience:g} seconds, and was stopped."}
            except BaseException as error:
                return {"fault": storable(extensions.describe(error))}
        return {"fault": f"Its answer {problem}."} if (problem := json_flaw(result)) else {"result": result}

    def tell(self, name: str, *args: Any) -> None:
        records.fared(self._id, name, self.call(name, *args).get("fault"))

    def _news(self) -> Iterator[Event]:
        """Imported history is not news."""
        while events := list(Event.objects.filter(seq__gt=self._cursor).order_by("seq")[:200]):
            later = Event.objects.filter(seq__gt=self._cursor, type=EventType.IMPORT_COMPLETED).order_by("seq").first()
            for event in events:
                if later and event.seq >= later.payload["first_seq"]:
                    self._cursor = later.seq
                    break
                self._cursor = event.seq
                yield event

    def catch_up(self) -> None:
        for event in self._news():
            found = _callback(event)
            if found and getattr(self._found, found[0]) is not getattr(extensions.Extension, found[0]):
                self.tell(found[0], *found[1])
                with transaction.atomic():
                    Extension.objects.filter(pk=self._id).update(cursor=event.seq)

    def serve(self) -> NoReturn:
        listener, due = Listener(Bell.LEDGER), 0.0
        while True:
            self.catch_up()
            if time.monotonic() >= due:
                self.tell("poll")
                records.fared(self._id, PROCESS, None)
                due = time.monotonic() + max(1, self._found.poll_seconds)
            listener.wait(max(0, due - time.monotonic()))
            time.sleep(0.2)  # so that a burst of changes is looked at once


def _loaded(extension_id: str) -> Service:
    faulthandler.dump_traceback_later(records.LOAD_SECONDS, exit=True)
    point, found = extensions.installed()[extension_id], extensions.load(extension_id)
    records.described(extension_id, point.dist.version if point.dist else "", extensions.manifest(found), None)
    service = Service(extension_id, found)
    faulthandler.cancel_dump_traceback_later()
    return service


def run(extension_id: str, call: str | None) -> NoReturn:
    """Answer one call, or serve until stdin closes, as it does when the server dies."""
    answer = extensions.own_output()
    if call is None:
        when_the_parent_ends(lambda: os._exit(0))
    try:
        service = _loaded(extension_id)
    except Exception as error:
        fault = (
            "It is no longer installed." if extension_id not in extensions.installed() else extensions.describe(error)
        )
        records.fared(extension_id, records.LOADING, fault)
        answer.write(orjson.dumps({"fault": fault}))
        os._exit(0)
    if call is None:
        service.serve()
    answer.write(orjson.dumps(service.call(call, **orjson.loads(sys.stdin.buffer.read()))))
    os._exit(0)
