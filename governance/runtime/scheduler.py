"""Fires the schedules that are due. Any number may run at once: the ledger lets each time come once."""

import logging
from datetime import datetime, timedelta

from django.utils import timezone

from governance.actions import schedules
from governance.backends import OUTAGE
from governance.models import Task

GRACE = timedelta(seconds=60)  # how late a time may be noticed, and still fire
LOOK_SECONDS = 15

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self) -> None:
        self._last_look = self._awake_since = timezone.now()

    def step(self) -> float:
        """Returns how long to rest."""
        began = self._look()
        due = Task.objects.filter(next_run_at__lte=began).order_by("next_run_at")
        for task_id in list(due.values_list("pk", flat=True)):
            self._look()
            try:
                schedules.fire(task_id, self._awake_since - GRACE)
            except OUTAGE:
                raise
            except Exception:
                log.exception("The schedule of task %s broke down. The others go on", task_id)
        next_minute = began.replace(second=0, microsecond=0) + timedelta(minutes=1)
        return min(LOOK_SECONDS, max(0, (next_minute - self._look()).total_seconds()))

    def _look(self) -> datetime:
        """A time is late only if nobody was watching. One that waits its turn behind a thousand others is not."""
        now = timezone.now()
        if now - self._last_look > GRACE:
            self._awake_since = now
        self._last_look = now
        return now
