"""The fresh copy of a template that each occurrence runs."""

from datetime import datetime

from governance.actions import planning, tasks
from governance.actions.entry import Entry
from governance.actions.gate import Grant
from governance.models import Binding, Occurrence, Task
from governance.rules.events import EventType
from governance.rules.states import Firing
from governance.rules.text import timestamp


def bring_about(entry: Entry, template: Task, supervisor: Binding, due_at: datetime | None) -> Task:
    copies = planning.add_copies(entry, template.subtree(archived_at=None), supervisor)
    for original, copy in copies.items():
        if original.worker:
            tasks.hand_to(entry, copy, original.worker, supervisor)
    for original, copy in copies.items():
        # The copy's digest is its own, so any change to the copy asks for a person again.
        if original.confirmed and original.confirmed == Grant.of(original).digest:
            grant = Grant.of(copy)
            facts = {"permission": grant.level, "digest": grant.digest, "template_task_id": original.pk}
            event = entry.log(EventType.PERMISSION_CONFIRMED, supervisor, copy, **facts)
            Task.objects.amend(copy, event, confirmed=grant.digest)
    root = copies[template]
    event = entry.log(EventType.SCHEDULE_FIRED, supervisor, template, task_id=root.pk, due_at=timestamp(due_at))
    Occurrence.objects.record(template, due_at, Firing.STARTED, event, task=root)
    assert template.schedule
    schedule = template.schedule | {"last_triggered_at": timestamp(entry.now)}
    Task.objects.amend(template, event, last_copy=root, hitch=None, schedule=schedule)
    return root
