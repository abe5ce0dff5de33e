from collections.abc import Iterable
from typing import ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, new_id
from governance.models.statements import Prepared


@Prepared
def _newest() -> Iterable[tuple[int]]:
    return Event.objects.order_by("-seq").values_list("seq")[:1]


class EventManager(LedgerManager["Event"]):
    def revision(self) -> int:
        return int(found[0][0]) if (found := _newest()) else 0

    def append(self, event: "Event") -> "Event":
        return self._add(event)


class Event(LedgerRow):
    """One entry of the append-only, gap-free log."""

    seq = models.IntegerField(primary_key=True)
    id = models.TextField(default=new_id)
    type = models.TextField()
    actor_role = models.TextField(null=True)
    actor_id = models.TextField(null=True)
    caller = models.TextField()
    target_type = models.TextField()
    target_id = models.TextField(db_index=True)
    payload = models.JSONField()
    created_at = models.DateTimeField()

    objects: ClassVar[EventManager] = EventManager()

    def __str__(self) -> str:
        return f"{self.seq} {self.type}"
