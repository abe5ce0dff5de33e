from pathlib import Path
from typing import Any, ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, new_id, one_of
from governance.models.binding import Binding
from governance.models.event import Event
from governance.models.statements import Prepared
from governance.rules.errors import Code, Refusal
from governance.rules.states import TerritoryStatus

_by_id: "Prepared[Territory]" = Prepared(lambda territory_id: Territory.objects.filter(pk=territory_id))
_oldest_first: "Prepared[Territory]" = Prepared(lambda: Territory.objects.order_by("created_seq"))


class TerritoryManager(LedgerManager["Territory"]):
    def require(self, territory_id: str) -> "Territory":
        if territory := _by_id.first(territory_id):
            return territory
        raise Refusal(Code.TERRITORY_NOT_IN_KINGDOM, f"This kingdom has no territory {territory_id}.")

    def oldest_first(self) -> list["Territory"]:
        return _oldest_first()

    def found(self, territory: "Territory", event: Event) -> None:
        territory.created_at, territory.created_seq = event.created_at, event.seq
        self._add(territory)

    def amend(self, territory: "Territory", **changes: Any) -> None:
        self._change(territory, changes)


class Territory(LedgerRow):
    """A project."""

    id = models.TextField(primary_key=True, default=new_id)
    name = models.TextField(unique=True)
    summary = models.TextField(null=True)
    workspace_path = models.TextField(null=True)
    remote = models.TextField(null=True, help_text="A git address. Each runner then works in a clone of its own.")
    home = models.TextField(null=True, help_text="The home on whose machine the folder is.")
    branch = models.TextField(null=True)
    checks = models.JSONField(default=list)
    protected_paths = models.JSONField(default=list)
    landing = models.TextField(default="merge", choices=[("merge", "merge"), ("branch", "branch")])
    autopilot = models.JSONField(null=True)
    setup = models.TextField(null=True)
    carry = models.JSONField(default=list)
    limits = models.JSONField(default=dict)
    supervisor_binding = models.ForeignKey(Binding, models.PROTECT, null=True, related_name="territories")
    status = models.TextField(choices=choices(TerritoryStatus), default=TerritoryStatus.ACTIVE.value)
    created_seq = models.IntegerField()
    created_at = models.DateTimeField()

    objects: ClassVar[TerritoryManager] = TerritoryManager()

    class Meta:
        verbose_name_plural = "territories"
        constraints = [one_of("status", TerritoryStatus, "territory_status_is_known")]

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> Path | None:
        return Path(self.workspace_path) if self.workspace_path else None

    def require_active(self) -> None:
        if TerritoryStatus(self.status) is TerritoryStatus.ARCHIVED:
            raise Refusal(Code.TERRITORY_ARCHIVED, f"The territory {self.name} is archived. Restore it first.")
