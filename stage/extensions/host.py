"""What an extension can reach, as `self.host`. It goes through the contract, so every rule binds it."""

from collections.abc import Iterator
from typing import Any

import orjson
from django.conf import settings

from governance.actions import extensions
from governance.extensions import Json
from governance.models import Extension, ExtensionData, Task
from governance.rules.errors import Code, Refusal
from governance.rules.states import Lane, Shelf
from stage import doorplate
from stage.contract import attention, listing, queries, reads, shapes
from stage.contract.commands import COMMANDS

CONTENT = {"title", "description", "prompt", "acceptance_criteria", "tags"}


def _plain(shape: Json) -> Json:
    return dict(orjson.loads(orjson.dumps(shape)))


def _only(allowed: set[str], fields: Json) -> Json:
    if barred := fields.keys() - allowed:
        raise Refusal(Code.INVALID_INPUT, f"{min(barred)}: is not for an extension to set.")
    return fields


class Tasks:
    def __init__(self, extension_id: str) -> None:
        self._id = extension_id

    def _run(self, name: str, /, **body: Any) -> Json:
        with extensions.writing(self._id) as (entry, _):
            task = COMMANDS[name].run(entry.caller, body).task
        assert task
        return _plain(shapes.task(task))

    def list(self, **filters: Any) -> Iterator[Json]:
        query = queries.TasksQuery().read(filters)
        while True:
            found, following = listing.task_page(listing.whole, **query)
            yield from map(_plain, found)
            if not following:
                return
            query["cursor"] = following

    def get(self, task_id: str) -> Json | None:
        return _plain(shapes.task(task)) if (task := Task.objects.shown().filter(pk=task_id).first()) else None

    def create(self, *, data: Json | None = None, **fields: Any) -> Json:
        """In the backlog, so that autopilot does not start it. The task and its data are stored together."""
        with extensions.writing(self._id):
            task = self._run("plan", backlog=True, **_only(CONTENT | {"territory_id", "parent_task_id"}, fields))
            if data:
                extensions.write(self._id, task["taskId"], data)
        return task

    def patch(self, task_id: str, **content: Any) -> Json:
        return self._run("task.update", task_id=task_id, **_only(CONTENT, content))

    def set_status(self, task_id: str, status: str) -> Json:
        if status == Shelf.ARCHIVED:
            return self._run("task.archive", task_id=task_id)
        if status not in (Lane.BACKLOG, Lane.TODO):
            raise Refusal(Code.INVALID_INPUT, "status: an extension may set only backlog, todo and archived.")
        return self._run("task.move", task_id=task_id, backlog=status == Lane.BACKLOG)

    def linked(self) -> dict[str, Json]:
        """Its data by task id, deleted tasks' too."""
        return dict(ExtensionData.objects.filter(extension_id=self._id).order_by("pk").values_list("task", "data"))


class Host:
    def __init__(self, row: Extension) -> None:
        self._id, self.tasks, self.time_zone = row.pk, Tasks(row.pk), settings.TIME_ZONE
        declared = row.manifest["settings"] if row.manifest else ()
        self.settings = {each["name"]: row.settings.get(each["name"]) or each["default"] for each in declared}

    @property
    def url(self) -> str:
        return str(
            settings.KINGDOM_PUBLIC_URL or (plate.url if (plate := doorplate.read(settings.KINGDOM_HOME)) else "")
        )

    @property
    def memory(self) -> Json:
        return dict(extensions.require(self._id).memory)

    def remember(self, **changes: Any) -> None:
        extensions.remember(self._id, changes)

    def read(self, task_id: str) -> Json:
        row = ExtensionData.objects.filter(extension_id=self._id, task=task_id).first()
        return row.data if row else {}

    def write(self, task_id: str, **data: Any) -> None:
        extensions.write(self._id, task_id, data)

    def publish(self, **summary: Any) -> None:
        extensions.publish(self._id, summary)

    def territories(self) -> list[Json]:
        return [*map(_plain, reads.territories())]

    def needs(self) -> list[Json]:
        return list(attention.needs())
