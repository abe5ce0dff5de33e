from datetime import datetime
from typing import Any, ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, one_of
from governance.models.event import Event
from governance.models.statements import Prepared
from governance.models.task import Task
from governance.rules.states import Firing

_that_made: "Prepared[Occurrence]" = Prepared(lambda task_id: Occurrence.objects.filter(task=task_id))


class OccurrenceManager(LedgerManager["Occurrence"]):
    def record(self, template: Task, due_at: datetime | None, outcome: Firing, event: Event, **facts: Any) -> None:
        self._add(Occurrence(event=event, template=template, due_at=due_at, outcome=outcome, **facts))

    def that_made(self, task: Task) -> "Occurrence | None":
        return _that_made.first(task.pk)

    def of(self, template: Task) -> models.QuerySet["Occurrence"]:
        return self.filter(template=template).select_related("event", "task").order_by("-event")


class Occurrence(LedgerRow):
    """What came of one due time of a schedule, or of a start by hand."""

    event = models.OneToOneField(Event, models.PROTECT, primary_key=True, related_name="+")
    template = models.ForeignKey(Task, models.PROTECT, related_name="occurrences", db_index=False)
    due_at = models.DateTimeField(null=True, help_text="Empty if it was started by hand.")
    outcome = models.TextField(choices=choices(Firing))
    task = models.OneToOneField(Task, models.PROTECT, null=True, related_name="occurrence")
    code = models.TextField(null=True)
    reason = models.TextField(null=True)

    objects: ClassVar[OccurrenceManager] = OccurrenceManager()

    class Meta:
        indexes = [models.Index(fields=["template", "event"], name="occurrences_in_order")]
        constraints = [
            one_of("outcome", Firing, "occurrence_outcome_is_known"),
            models.UniqueConstraint(fields=["template", "due_at"], name="each_time_comes_once"),
        ]

    def __str__(self) -> str:
        return self.outcome
