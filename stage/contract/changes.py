"""For views that are kept in memory and brought up to date, since working them out afresh grows with the ledger."""

import threading
from abc import ABC, abstractmethod

from django.db.models import Q

from governance.models import Event, Execution, Task


class Follower(ABC):
    """Hold `turn` and `reading()` while catching up, and while using what is kept."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._as_of: Event | None = None

    def catch_up(self) -> None:
        known, newest = self._as_of, Event.objects.order_by("-seq").first()
        if not (known and Event.objects.filter(seq=known.seq, id=known.id).exists()):
            known = None  # for the first time, after a restore, or for a reader that is behind the last one
            self.forget()
        self._as_of = None  # if this fails halfway, the next reader begins afresh
        self.note(known.seq if known else 0)
        self._as_of = newest

    @abstractmethod
    def forget(self) -> None: ...

    @abstractmethod
    def note(self, since: int) -> None:
        """Take in what has happened after this revision."""


def changed_tasks(since: int) -> list[tuple[int, str]]:
    """Each one's `created_seq` and id, in that order. Live executions change with no event, so their tasks count."""
    live = Execution.objects.live().order_by().values_list("task", flat=True)
    changed = Q(changed_seq__gt=since) | Q(pk__in=list(live)) if since else Q()
    return sorted(Task.objects.with_deleted().filter(changed).values_list("created_seq", "pk"))
