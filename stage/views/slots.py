"""Draws extensions' templates. They are given plain data, and one that breaks spoils only its own place."""

from functools import lru_cache

from django.template import Context, Engine, Template
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from governance.extensions import Json
from governance.models import Extension, ExtensionData, Task


@lru_cache(64)
def _compiled(source: str) -> Template:
    return Engine(loaders=[]).from_string(source)


def drawn(row: Extension, slot: str, **given: object) -> SafeString | None:
    if not (row.enabled and row.manifest and (source := row.manifest["slots"].get(slot))):
        return None
    try:
        markup = _compiled(source).render(Context({"extension_id": row.pk, "published": row.published, **given}))
    except Exception as error:
        return format_html('<span class="badge broken" title="{}">{}: {}</span>', error, row.pk, _("Broken"))
    return markup if markup.strip() else None


def _for_tasks(slot: str, tasks: list[Task]) -> dict[Task, list[tuple[str, SafeString]]]:
    if not (rows := list(Extension.objects.filter(enabled=True).defer("memory").order_by("pk"))):
        return {}
    data = {(each.task_id, each.extension_id): each.data for each in ExtensionData.objects.filter(task__in=tasks)}

    def draw(row: Extension, task: Task) -> SafeString | None:
        brief: Json = {"taskId": task.pk, "title": task.title, "status": task.status, "backlog": task.backlog}
        return drawn(row, slot, task=brief, data=data.get((task.pk, row.pk), {}))

    return {task: [(row.pk, markup) for row in rows if (markup := draw(row, task))] for task in tasks}


def sections(task: Task) -> list[tuple[str, SafeString]]:
    return _for_tasks("task", [task]).get(task, [])


def decorate(tasks: list[Task]) -> None:
    for task, found in _for_tasks("card", tasks).items():
        vars(task)["decorations"] = [markup for _name, markup in found]
