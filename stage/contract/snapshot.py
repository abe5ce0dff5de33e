"""The whole kingdom at one revision. Tasks are kept as JSON, so that only those that changed are spelt out again."""

from collections.abc import Iterator

import orjson
from django.utils import timezone

from governance.models import Event, Extension, Kingdom, Task, reading
from governance.rules.text import timestamp
from stage.contract import reads, shapes
from stage.contract.changes import Follower, changed_tasks
from stage.contract.scene import read_scene
from stage.projection import project

RECENT_EVENTS, BATCH = 50, 512


class RenderedTasks(Follower):
    json: dict[str, bytes]

    def forget(self) -> None:
        self.json = {}

    def note(self, since: int) -> None:
        changed = changed_tasks(since)
        for at in range(0, len(changed), BATCH):
            batch = [task_id for _, task_id in changed[at : at + BATCH]]
            found = {task.pk: task for task in Task.objects.listed(batch)}
            for task_id in batch:
                if task_id in found:
                    self.json[task_id] = shapes.task_as_json(found[task_id])
                else:
                    self.json.pop(task_id, None)


_rendered = RenderedTasks()


def snapshot() -> tuple[int, Iterator[bytes]]:
    """Its length, and its JSON in pieces. It is never whole in memory."""
    with _rendered.turn, reading():
        now = timezone.now()
        recent = list(Event.objects.order_by("-seq")[:RECENT_EVENTS])
        realm, scene = Kingdom.objects.first(), read_scene(now)
        _rendered.catch_up()
        tasks = list(_rendered.json.values())
        rest = {
            "schemaVersion": shapes.SCHEMA_VERSION,
            "revision": recent[0].seq if recent else 0,
            "generatedAt": timestamp(now),
            "kingdom": realm and shapes.kingdom(realm),
            "auth": shapes.auth(),
            "bindings": [shapes.binding(seat) for seat in scene.seats],
            "territories": reads.territories(),
            "liveExecutions": [shapes.execution(run) for run in scene.live],
            "queue": reads.queue(scene),
            "extensions": dict(Extension.objects.filter(enabled=True).values_list("pk", "published")),
            "stage": [shapes.actor(cast) for cast in project(scene, now)],
            "recentEvents": [shapes.event(row) for row in recent],
        }
    opening = orjson.dumps(rest)[:-1] + b',"tasks":['

    def pieces() -> Iterator[bytes]:
        yield opening
        for at in range(0, len(tasks), BATCH):
            yield b",".join([b""] * bool(at) + tasks[at : at + BATCH])
        yield b"]}"

    return len(opening) + sum(map(len, tasks)) + max(0, len(tasks) - 1) + 2, pieces()
