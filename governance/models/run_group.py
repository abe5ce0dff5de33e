from typing import ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, new_id, one_of
from governance.models.event import Event
from governance.rules.states import RunState


class RunGroupManager(LedgerManager["RunGroup"]):
    def open(self, group: "RunGroup", event: Event) -> None:
        group.state, group.started_at = RunState.RUNNING, event.created_at
        self._add(group)

    def end(self, group: "RunGroup", state: RunState, detail: str | None, event: Event) -> None:
        self._change(group, {"state": state, "detail": detail, "ended_at": event.created_at}, ended_at=None)


class RunGroup(LedgerRow):
    """The executions that one start of a tree or a team made."""

    id = models.TextField(primary_key=True, default=new_id)
    root = models.ForeignKey("Task", models.PROTECT, related_name="+", db_index=False)
    size = models.IntegerField()
    state = models.TextField(choices=choices(RunState))
    detail = models.TextField(null=True)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)

    objects: ClassVar[RunGroupManager] = RunGroupManager()

    class Meta:
        indexes = [models.Index(fields=["started_at"], name="run_groups_in_order")]
        constraints = [one_of("state", RunState, "run_group_state_is_known")]

    def __str__(self) -> str:
        return f"{self.size} tasks ({self.state})"
