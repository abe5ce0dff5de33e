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
        if known and Event.objects.filter(seq=known.seq, id=known.id).exists():
            live = Execution.objects.live().order_by().values_list("task", flat=True)  # these change with no event
            changed = Q(changed_seq__gt=known.seq) | Q(pk__in=list(live))
        else:  # for the first time, after a restore, or for a reader that is behind the last one
            self.forget()
            changed = Q()
        self.note(sorted(Task.objects.with_deleted().filter(changed).values_list("created_seq", "pk")))
        self._as_of = newest

    @abstractmethod
    def forget(self) -> None: ...

    @abstractmethod
    def note(self, changed: list[tuple[int, str]]) -> None:
        """Each task's `created_seq` and id, in that order."""
