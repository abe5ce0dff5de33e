"""What Kingdom asks of a database beyond what Django does. On both, writers take turns."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, cast

from django.db import InterfaceError, InternalError, OperationalError, connections

OUTAGE = (OperationalError, InterfaceError, InternalError)  # the database is away or full, or has dropped a writer

Guard = tuple[str, str, str, str]  # a table, a statement, the condition that breaks the rule, and what the rule says


class Backend(Protocol):
    read_only: bool  # whether the next transaction only reads, and so needs no turn
    is_shared: bool  # whether several machines may use it
    differs: str
    hidden_keys: tuple[str, ...]

    def triggers_for(self, guards: list[Guard], counting: dict[str, str]) -> dict[str, list[str]]:
        """By name, what creates each."""

    def triggers_present(self) -> dict[str, str]:
        """By name, what removes each."""

    def lift_triggers(self, lifted: bool) -> bool:
        """For this transaction. False if that cannot be done without removing them."""

    def may_hold(self, words: list[str]) -> list[str] | None:
        """The ids of the few tasks whose text may hold all these words. None if an index cannot narrow it down."""

    def announce(self, words: str) -> None:
        """To the other machines."""

    def announcements(self) -> Iterator[str]: ...

    def leads(self, duty: str) -> bool:
        """Whether this connection is the one, of all that ask, to do it."""

    def damage(self) -> Iterator[str]: ...

    def back_up(self, path: Path) -> None: ...

    def restore(self, path: Path) -> None: ...


def backend() -> Backend:
    return cast(Backend, connections["default"])


def named(table: str, definition: str) -> str:
    """A trigger's name changes with its definition."""
    return f"ledger_{table}_{hashlib.sha256(definition.encode()).hexdigest()[:10]}"
