"""dsh-task-board's `ledger-v2.json`, and the bare list of tasks that its browser copy holds."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from governance.audit import DEEPEST
from governance.importers.source import (
    HERE_ALREADY,
    SAFE_ID,
    Report,
    Row,
    Source,
    Values,
    arrival,
    cleaned,
    derived_id,
    unfit,
)
from governance.models import Binding, Execution, ExtensionData, Task, Territory
from governance.rules import cron
from governance.rules.permissions import Permission
from governance.rules.states import ExecutionState, Role, TaskStatus
from governance.rules.text import timestamp

FORMAT = CALLER = "dsh-task-board"
NEWEST = 6
STATUSES = {"running": TaskStatus.RUNNING, "done": TaskStatus.DONE, "failed": TaskStatus.FAILED}
RESULTS = {"succeeded": ExecutionState.COMPLETED, "failed": ExecutionState.FAILED, "cancelled": ExecutionState.ABORTED}
UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NO_PLACE = "These keys have no place in Kingdom. Each task's first event keeps them."


def read(document: object, report: Report) -> Source:
    ledger = {"schemaVersion": 2, "tasks": document} if isinstance(document, list) else document
    if not (isinstance(ledger, dict) and type(ledger.get("tasks")) is list):
        raise unfit("This JSON is neither a ledger of dsh-task-board nor its browser's list of tasks.")
    if type(ledger.get("schemaVersion")) is not int:
        raise unfit("The ledger's schemaVersion is missing, or is not a whole number.")
    if (schema := ledger["schemaVersion"]) > NEWEST:
        raise unfit(f"A newer dsh-task-board wrote this ledger (schema {schema}). Kingdom reads up to schema {NEWEST}.")
    reader = Reader(ledger, report)
    return Source(FORMAT, 3 * len(reader.cards), reader.rows(), has_a_kingdom=False)


class Keys:
    """A JSON object that is taken apart key by key. What is unknown, or of the wrong type, is left over."""

    def __init__(self, found: object) -> None:
        self.left = {key: value for key, value in found.items() if value is not None} if type(found) is dict else {}

    def take(self, key: str, kind: type) -> Any:
        return self.left.pop(key) if type(self.left.get(key)) is kind else None

    def text(self, key: str) -> str | None:
        return (self.take(key, str) or "").strip() or None

    def word(self, key: str, words: Any) -> Any:
        return self.left.pop(key) if self.left.get(key) in list(words) else None

    def drop(self, **redundant: object) -> None:
        """Those keys that hold just these values."""
        self.left = {key: value for key, value in self.left.items() if redundant.get(key) != value}

    def time(self, key: str) -> datetime | None:
        if type(ms := self.left.get(key)) in (int, float) and 0 <= (ms or 0) < 1e14:
            return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(self.left.pop(key)))
        return None


def _id(theirs: str) -> str:
    return theirs if SAFE_ID.fullmatch(theirs) else derived_id(FORMAT, theirs)


def _workspace(card: Values) -> str | None:
    return Keys(card.get("handover")).text("workspaceId") or Keys(card).text("workspaceId")


class Reader:
    def __init__(self, ledger: Values, report: Report) -> None:
        self._report, self._schema, self._now = report, ledger["schemaVersion"], timezone.now()
        self._zone = cron.zones().get(str(Keys(ledger.get("scheduler")).text("timeZone")).lower())
        self._here = set(Task.objects.with_deleted().exclude(imported_as=None).values_list("pk", flat=True))
        self._made = {f"territory {each.pk}" for each in Territory.objects.all()}  # and seats, and executions
        self._made.update(Binding.objects.values_list("pk", flat=True))
        self._supervisor = next((seat.pk for seat in Binding.objects.seated(Role.SUPERVISOR)), None)
        for key in sorted(ledger.keys() - {"schemaVersion", "revision", "tasks", "scheduler", "recentRequests"}):
            report.note("These parts of the file are unknown, and were left out.", key)
        self.cards: dict[str, Values] = {}
        for card in ledger["tasks"]:
            self._list(card)
        if ledger["tasks"] and not self.cards:
            raise unfit("Nothing in this file is a task of dsh-task-board, with an id, a title and a status.")
        self._parents = self._sound_parents()

    def _list(self, card: Any) -> None:
        keys = Keys(card)
        if not (keys.text("title") and keys.text("status") and (key := keys.take("id", str))):
            self._report.note("Entries that lack an id, a title or a status were left out.", card or "empty")
        elif known := self.cards.get(key):
            self._report.note("Of tasks with the same id, only the newest was taken.", card["title"])
            self.cards[key] = max(known, card, key=lambda each: Keys(each).time("updatedAt") or self._now)
        else:
            self.cards[key] = card

    def _sound_parents(self) -> dict[str, str]:
        named = {key: parent for key, card in self.cards.items() if (parent := Keys(card).take("parentId", str))}
        for key, parent in list(named.items()):
            above = [parent]
            while above[-1] in named and len(above) < DEEPEST:
                above.append(named[above[-1]])
            shelved = self.cards.get(parent, {}).get("archivedAt") and not self.cards[key].get("archivedAt")
            if parent not in self.cards or key in above or len(above) == DEEPEST or shelved:
                self._report.note(
                    "Tasks whose parent is missing or cannot hold them now stand alone.", self.cards[key]["title"]
                )
                del named[key]
        return named

    def rows(self) -> Iterator[Row]:
        for key, card in self.cards.items():
            if _id(key) in self._here:
                self._report.note(HERE_ALREADY, card["title"])
            else:
                yield from self._task(key, Keys(cleaned(card)))

    def _root(self, key: str) -> str:
        while key in self._parents:
            key = self._parents[key]
        return key

    def _is_new(self, made: str) -> bool:
        is_new = made not in self._made
        self._made.add(made)
        return is_new

    def _rule(self, key: str) -> str | None:
        """Only a root can have a schedule, and only one with a cron rule."""
        return None if key in self._parents else Keys(self.cards[key].get("schedule")).text("cron")

    def _task(self, key: str, card: Keys) -> Iterator[Row]:
        task_id, title, root = _id(key), card.text("title"), self._root(key)
        card.drop(id=task_id, parentId=self._parents.get(key))
        if task_id != key:
            self._report.note("These tasks got new ids, since theirs could not name a folder.", title)
        handover, created_at = Keys(card.take("handover", dict)), card.time("createdAt") or self._now
        updated_at, executions = card.time("updatedAt") or created_at, card.take("executions", list) or []

        workspace = cleaned(_workspace(self.cards[root]))
        card.drop(workspaceId=workspace)
        handover.drop(workspaceId=workspace)
        territory_id = _id(workspace) if workspace else derived_id(FORMAT, "no workspace")
        if self._is_new(f"territory {territory_id}"):
            name = f"Workspace {workspace[:8] if UUID.fullmatch(workspace) else workspace[:100]}" if workspace else None
            self._report.note("The file names no folders. Give these territories theirs.", name or "Task board")
            yield Territory, {"id": territory_id, "name": name or "Task board", "created_at": created_at}

        column = card.word("status", ["backlog", "todo", *STATUSES])
        if column is None:
            self._report.note("Tasks of an unknown status are in the backlog.", title)
        mode = handover.text("mode") or card.text("mode")
        status = STATUSES.get(column, TaskStatus.ASSIGNED if mode else TaskStatus.CREATED)
        worker_id = derived_id(FORMAT, "mode", mode)
        if (executions or status is not TaskStatus.CREATED) and self._is_new(worker_id):
            self._report.note("These Workers run dsh with its default preset. Change them under Seats.", mode or "dsh")
            seat = {"id": worker_id, "role_type": Role.WORKER, "role_name": mode or "dsh", "runtime_type": "dsh"}
            yield Binding, seat | {"created_at": created_at}

        archived_at = card.time("archivedAt")
        if card.take("hidden", bool) and not archived_at:
            self._report.note("Tasks that no column showed are in the archive.", title)
            archived_at = updated_at
        references = [each for each in handover.take("references", list) or () if type(each) is str]
        bundle = {"permission": handover.word("permission", Permission), "references": references}
        goal_run, runs = card.take("goalRun", bool), [Keys(each) for each in executions]
        attempts = self._attempts(task_id, runs, may_be_live=status is TaskStatus.RUNNING)
        rule = Keys(card.take("schedule", dict) if self._rule(key) else None)
        task = {
            "id": task_id,
            "territory_id": territory_id,
            "title": title,
            "description": card.text("description"),
            "prompt": card.text("prompt"),
            "status": status,
            "imported_as": status,
            "backlog": column in ("backlog", None),
            "parent_id": _id(self._parents[key]) if key in self._parents else None,
            "worker_id": None if status is TaskStatus.CREATED else worker_id,
            "permission": card.word("permission", Permission),
            "model": card.text("model"),
            "goal_run": self._schema <= 4 if goal_run is None else goal_run,
            "reuse_session": bool(card.take("reuseSession", bool)),
            "team_run": bool(card.take("teamRun", bool)),
            "tags": _tags(card),
            "handover": {name: value for name, value in bundle.items() if value},
            "schedule": self._schedule(rule, title) if rule.left else None,
            "in_template": bool(self._rule(root)),
            "latest_execution_id": attempts[-1]["id"] if attempts else None,
            "created_at": created_at,
            "updated_at": updated_at,
            "archived_at": archived_at,
            "created_seq": task_id,
            "changed_seq": task_id,
        }
        data = {name: held for name, held in Keys(card.left.get("integrations")).left.items() if type(held) is dict}
        card.drop(integrations=data)
        if "schedule" in card.left:
            self._report.note("A subtask's schedule, and one that has no cron rule, were not carried over.", title)

        kept = {
            **card.left,
            **{f"handover.{name}": value for name, value in handover.left.items()},
            **{f"schedule.{name}": value for name, value in rule.left.items()},
            **{f"executions.{name}": [run.left.get(name) for run in runs] for name in _keys_of(runs)},
        }
        for name in kept:
            self._report.note(NO_PLACE, name)
        yield arrival(task_id, created_at, CALLER, {"title": title, "status": status, "kept": kept or None})
        yield Task, task
        yield from ((Execution, attempt | {"worker_id": worker_id}) for attempt in attempts)
        for name, held in data.items():
            yield ExtensionData, {"task_id": task_id, "extension_id": name, "data": held}

    def _attempts(self, task_id: str, runs: list[Keys], *, may_be_live: bool) -> list[Values]:
        """A success comes with no claim, and none is made up for it."""
        attempts = []
        for number, run in enumerate(runs, 1):
            theirs = str(run.left.get("id"))
            keeps_its_id = UUID.fullmatch(theirs) and self._is_new(theirs)
            started_at, ended_at = run.time("startedAt") or self._now, run.time("endedAt")
            result, error = run.word("result", RESULTS), run.text("error")
            run.drop(ownResult=result, ownError=error)
            is_live = may_be_live and number == len(runs) and not (ended_at or result)
            attempts.append(
                {
                    "id": run.take("id", str) if keeps_its_id else derived_id(FORMAT, task_id, number),
                    "task_id": task_id,
                    "attempt_no": number,
                    "state": ExecutionState.RUNNING if is_live else RESULTS.get(result, ExecutionState.ABORTED),
                    "detail": error,
                    "session_id": run.text("sessionId"),
                    "supervisor_id": self._supervisor,
                    "executor": "dsh",
                    "permission": "",
                    "seconds": max(0, ((ended_at or started_at) - started_at).total_seconds()),
                    "started_at": started_at,
                    "ended_at": None if is_live else ended_at or started_at,
                    "created_seq": task_id,
                }
            )
        return attempts

    def _schedule(self, rule: Keys, title: str | None) -> Values:
        text, zone = " ".join(str(rule.text("cron")).split()), cron.zones().get(str(rule.left.get("timeZone")).lower())
        rule.drop(timeZone=zone, mode="cron", nextRunAt=rule.left.get("nextRunAt"))
        if not (zone := zone or self._zone):
            self._report.note(f"These schedules named no time zone, and got {settings.TIME_ZONE}.", title)
        try:
            fields = cron.Rule.read(text).fields
        except ValueError:
            self._report.note("These schedules have a malformed rule. Mend it before you switch them on.", title)
        else:
            days = fields[2], fields[4]
            was_either = "*" not in days and any(day.startswith("*") for day in days)
            if self._schema < 4 and (was_either or re.search(r"(^|[ ,])\d+/", text)):
                self._report.note("These rules mean something else today. Check their next times.", f"{title}: {text}")
        return {
            "cron": text,
            "time_zone": zone or settings.TIME_ZONE,
            "enabled": bool(rule.take("enabled", bool)),
            "despite_review": False,
            "last_triggered_at": timestamp(rule.time("lastTriggeredAt")),
        }


def _tags(card: Keys) -> list[Values]:
    """If any does not fit, all are left over too."""
    given = card.left.get("tags")
    tags: dict[str, Values] = {}
    for tag in map(Keys, given if type(given) is list else ()):
        name, hint = tag.text("name"), tag.text("promptPrefix")
        if name and len(name) <= 32 and len(hint or "") <= 200 and len(tags) < 8:
            tags[name.casefold()] = {"name": name} | ({"prompt_prefix": hint} if hint else {})
    if type(given) is list and len(given) == len(tags):
        del card.left["tags"]
    return list(tags.values())


def _keys_of(objects: list[Keys]) -> list[str]:
    return sorted({name for each in objects for name in each.left})
