"""Something that a runner does with processes: an attempt, an examination, a landing or a review."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from django.db.models import Q

from governance.actions.entry import Work
from governance.backends import OUTAGE, backend
from governance.models import Claim, RunnerRecord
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

    @classmethod
    def suits(cls, runner: RunnerRecord, subject_id: str) -> bool:
        return not runner.draining and (not backend().is_shared or cls.is_within_reach(runner, subject_id))

    @classmethod
    def is_within_reach(cls, runner: RunnerRecord, subject_id: str) -> bool:
        """Whether the runner's machine has the claim's files."""
        here = Q(execution__home=None) | Q(execution__home=runner.home)
        return Claim.objects.filter(here, pk=subject_id, task__territory__in=runner.territories).exists()

    def stays_due(self, error: Exception) -> bool:
        """A runner that is stopping, or has lost the ledger, has learnt nothing about the work."""
        return self.leash.is_closing or isinstance(error, OUTAGE)

    @abstractmethod
    def run(self) -> None: ...


def explain(error: Exception) -> str:
    if isinstance(error, Cut):
        return error.cause.detail
    if isinstance(error, (Refusal, WorkspaceError, OSError, *OUTAGE)):
        return excerpt(str(error))
    log.error("A runner's work broke down", exc_info=error)
    return excerpt(f"Kingdom broke down: {error!r}")
