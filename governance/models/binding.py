import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, new_id, one_of
from governance.models.event import Event
from governance.models.statements import Prepared
from governance.rules.agents import Agent
from governance.rules.errors import Code, Refusal
from governance.rules.states import Role

if TYPE_CHECKING:
    from governance.models.territory import Territory

_seated: "Prepared[Binding]" = Prepared(lambda: Binding.objects.filter(retired_at=None).order_by("created_seq"))


def _at_home(word: str) -> str:
    """Only a path that is there: any other may be shell text, or be meant for another machine."""
    return path if word.startswith("~/") and os.path.exists(path := f"{Path.home()}{word[1:]}") else word  # noqa: PTH110


class BindingManager(LedgerManager["Binding"]):
    def seated(self, role: Role | None = None) -> list["Binding"]:
        """The seats that are not retired, oldest first."""
        return [seat for seat in _seated() if role in (None, seat.role_type)]

    def require(self, seat_id: str) -> "Binding":
        if seat := self.filter(pk=seat_id, retired_at=None).first():
            return seat
        raise Refusal(Code.BINDING_NOT_FOUND, f"There is no seat {seat_id}, or it is retired.")

    def reviewer_of(self, territory: "Territory") -> "Binding | None":
        """The territory's Supervisor, if that seat is held by an agent."""
        seats = self.filter(role_type=Role.SUPERVISOR, retired_at=None).order_by("created_seq")
        seat = territory.supervisor_binding or seats.first()
        return seat if seat and seat.runtime_type else None

    def bind(self, seat: "Binding", event: Event) -> None:
        seat.created_at, seat.created_seq = event.created_at, event.seq
        self._add(seat)

    def amend(self, seat: "Binding", **changes: Any) -> None:
        self._change(seat, changes)


class Binding(LedgerRow):
    """A seat. It outlives any session or model, and is retired, never deleted."""

    id = models.TextField(primary_key=True, default=new_id)
    role_type = models.TextField(choices=choices(Role))
    role_name = models.TextField()
    session_id = models.TextField(null=True)
    runtime_type = models.TextField(null=True)
    command = models.JSONField(default=list)
    model = models.TextField(null=True)
    endpoint = models.TextField(null=True)
    env = models.JSONField(default=list)
    created_seq = models.IntegerField()
    created_at = models.DateTimeField()
    held_until = models.DateTimeField(null=True)
    hold_reason = models.TextField(null=True)
    retired_at = models.DateTimeField(null=True)

    objects: ClassVar[BindingManager] = BindingManager()

    class Meta:
        constraints = [
            one_of("role_type", Role, "binding_role_is_known"),
            models.UniqueConstraint(fields=["role_type"], condition=models.Q(role_type="OWNER"), name="one_owner"),
        ]

    def __str__(self) -> str:
        return self.role_name

    @property
    def agent(self) -> Agent:
        command = tuple(map(_at_home, self.command))
        return Agent(self.role_name, self.runtime_type, command, self.model, tuple(self.env), self.endpoint)
