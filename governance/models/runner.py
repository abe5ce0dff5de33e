from collections.abc import Iterable
from typing import ClassVar

from django.conf import settings
from django.db import models

from governance.backends import backend
from governance.models.statements import Prepared

_by_id: "Prepared[RunnerRecord]" = Prepared(lambda runner_id: RunnerRecord.objects.filter(pk=runner_id))


class RunnerManager(models.Manager["RunnerRecord"]):
    def find(self, runner_id: str) -> "RunnerRecord | None":
        return _by_id.first(runner_id)

    def elsewhere(self) -> list["RunnerRecord"]:
        return list(self.exclude(home=settings.KINGDOM_HOME_ID)) if backend().is_shared else []

    def slots(self) -> list[int]:
        """Of each runner that takes work. A kingdom on one machine has the setting's."""
        found: Iterable[int] = (
            self.filter(draining=False).values_list("slots", flat=True) if backend().is_shared else ()
        )
        return list(found) or [settings.KINGDOM_CONCURRENCY]


class RunnerRecord(models.Model):
    """A runner's lease. It is deleted when the runner is found to be gone, and its work goes with it."""

    id = models.TextField(primary_key=True)
    name = models.TextField()
    home = models.TextField()
    slots = models.IntegerField()
    workers = models.JSONField(default=list, help_text="The seats whose programs it has.")
    territories = models.JSONField(default=list, help_text="Those whose files it can reach.")
    draining = models.BooleanField(default=False)
    beats = models.BigIntegerField(default=0)
    started_at = models.DateTimeField()
    heartbeat_at = models.DateTimeField()

    objects: ClassVar[RunnerManager] = RunnerManager()

    def __str__(self) -> str:
        return self.name


class ChoreLease(models.Model):
    mark = models.TextField(primary_key=True)
    runner = models.ForeignKey(RunnerRecord, models.CASCADE, related_name="chores")
