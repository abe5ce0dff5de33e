from dataclasses import dataclass
from enum import StrEnum

from governance.rules.states import Role


class AuthMode(StrEnum):
    SESSION_BOUND = "session-bound"
    DECLARATIVE = "declarative"


@dataclass(frozen=True)
class Caller:
    """Someone who has proved who they are."""

    name: str  # as events record it
    roles: frozenset[Role]
    seat_id: str | None = None
    is_person: bool = False  # signed in, in a browser
    is_automatic: bool = False  # autopilot, or a reviewing agent

    @property
    def is_trusted(self) -> bool:
        """Whether its words may steer a task whose permission a person has confirmed."""
        return self.is_person or Role.OWNER in self.roles or self is AUTOPILOT

    def may_act_as(self, role: Role, mode: AuthMode) -> bool:
        if Role.OWNER in self.roles or role in self.roles:
            return True
        return mode is AuthMode.DECLARATIVE and role is not Role.OWNER

    def may_act_for_any_seat(self, mode: AuthMode) -> bool:
        return Role.OWNER in self.roles or mode is AuthMode.DECLARATIVE


# Whoever can run `kingdom` on the home can read and write its files anyway.
COMMAND_LINE = Caller("command line", frozenset({Role.OWNER}))
HOST = Caller("host", frozenset())
AUTOPILOT = Caller("autopilot", frozenset({Role.SUPERVISOR}), is_automatic=True)
SCHEDULER = Caller("scheduler", frozenset({Role.SUPERVISOR}))
