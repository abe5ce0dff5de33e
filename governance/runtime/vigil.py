"""Keeps the machine awake while there is work for it, if the Owner has asked for that."""

import os
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import Error

from governance.models import Binding, Execution, Task
from governance.rules.states import ExecutionState
from governance.runtime.runner import CHORES
from governance.workspace.inhibitor import Inhibitor, Means, Wakefulness
from governance.workspace.locks import acquire, is_held

LOOK_SECONDS = 2


def _record() -> Path:
    """It is locked for as long as its writer lives, so a stale one misleads nobody."""
    return Path(settings.KINGDOM_HOME, "wakefulness")


def wakefulness() -> Wakefulness:
    if not settings.KINGDOM_PREVENT_IDLE_SLEEP:
        return Wakefulness.DISABLED
    return Wakefulness((is_held(_record()) and _record().read_text().strip()) or Wakefulness.IDLE)


def has_work() -> bool:
    try:
        return (
            Execution.objects.unhindered().exclude(state=ExecutionState.PAUSED).exists()
            or Task.objects.filter(next_run_at__isnull=False).exists()
            or Binding.objects.filter(retired_at=None, held_until__isnull=False).exists()
            or any(chore.due() for chore in CHORES.values())
        )
    except Error:  # nothing is known, so something may be running
        return True


class Vigil:
    def __init__(self, means: Means | None) -> None:
        self._inhibitor = Inhibitor(means)
        self._record: int | None = None

    def step(self) -> float:
        """Returns how long to rest. Of a home's runners, the one that holds the record keeps the vigil."""
        with suppress(BlockingIOError):
            self._record = self._record or acquire(_record(), wait=False)
            os.pwrite(self._record, self._inhibitor.keep(has_work()).ljust(16).encode(), 0)
        return LOOK_SECONDS

    def close(self) -> None:
        self._inhibitor.release()
