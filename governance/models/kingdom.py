from typing import ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, new_id
from governance.models.event import Event


class KingdomManager(LedgerManager["Kingdom"]):
    def found(self, kingdom: "Kingdom", event: Event) -> None:
        kingdom.created_at = event.created_at
        self._add(kingdom)


class Kingdom(LedgerRow):
    id = models.TextField(primary_key=True, default=new_id)
    name = models.TextField()
    owner_id = models.TextField(default=new_id)
    owner_name = models.TextField()
    created_at = models.DateTimeField()

    objects: ClassVar[KingdomManager] = KingdomManager()

    def __str__(self) -> str:
        return self.name
