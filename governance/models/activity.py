"""What executions print, say and spend. It changes too often to be in the log, and only limits rule by it."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import date
from typing import Any, ClassVar

from django.db import models
from django.utils import timezone

from governance.models.execution import Execution
from governance.models.statements import Prepared
from governance.models.territory import Territory
from governance.rules.limits import Usage


class TranscriptPart(models.Model):
    execution = models.ForeignKey(Execution, models.PROTECT, related_name="transcript", db_index=False)
    number = models.IntegerField()
    entries = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["execution", "number"], name="transcript_in_order")]


class TeamMessage(models.Model):
    lead = models.ForeignKey(Execution, models.PROTECT, related_name="messages")
    sender = models.ForeignKey(Execution, models.PROTECT, related_name="+", db_index=False)
    recipient = models.ForeignKey(Execution, models.PROTECT, null=True, related_name="+", db_index=False)
    text = models.TextField()
    created_at = models.DateTimeField()


@Prepared
def _spent(territory_id: str, day: date) -> Iterable[tuple[Any, ...]]:
    return DailyUse.objects.filter(territory=territory_id, day=day).values_list(*(part.name for part in fields(Usage)))


class DailyUseManager(models.Manager["DailyUse"]):
    def today(self, territory_id: str) -> Usage:
        return Usage(*_spent.first(territory_id, timezone.localdate()) or ())

    def add(self, territory_id: str, more: Usage) -> Usage:
        """Call it in a transaction."""
        total = self.today(territory_id) + more
        key: dict[str, Any] = {"territory_id": territory_id, "day": timezone.localdate()}
        if not self.filter(**key).update(**asdict(total)):
            self.create(**key, **asdict(total))
        return total


class DailyUse(models.Model):
    territory = models.ForeignKey(Territory, models.PROTECT, related_name="+", db_index=False)
    day = models.DateField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    cost_usd = models.FloatField()
    turns = models.IntegerField()
    seconds = models.FloatField()

    objects: ClassVar[DailyUseManager] = DailyUseManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["territory", "day"], name="one_use_a_day")]
