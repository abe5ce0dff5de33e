"""Something that a runner does with processes: an attempt, an examination, a landing or a review."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from governance.actions.entry import Work
from governance.rules.errors import Refusal
from governance.rules.text import excerpt
from governance.workspace.git import WorkspaceError
from governance.workspace.processes import Cut, Leash

log = logging.getLogger(__name__)


class Duty:
    def __init__(self, mark: str) -> None:
        self.leash = Leash(mark)

    def tick(self) -> None:
        """Another thread calls this twice a second."""


class Chore(Duty, ABC):
    """The host's own work. It is safe to repeat, so after a crash it is simply found to be due again."""

    work: ClassVar[Work]

    def __init__(self, subject_id: str, holding: int) -> None:
        super().__init__(self.mark_for(subject_id))
        self.subject_id, self.holding = subject_id, (holding,)

    @classmethod
    def mark_for(cls, subject_id: str) -> str:
        return hashlib.sha256(f"{cls.work} {subject_id}".encode()).hexdigest()[:32]

    @classmethod
    @abstractmethod
    def due(cls) -> Iterable[str]:
        """The ids that wait for it, by the ledger."""

    @abstractmethod
    def run(self) -> None: ...


def explain(error: Exception) -> str:
    if isinstance(error, Cut):
        return error.cause.detail
    if isinstance(error, Refusal | WorkspaceError | OSError):
        return excerpt(str(error))
    log.error("A runner's work broke down", exc_info=error)
    return excerpt(f"Kingdom broke down: {error!r}")
