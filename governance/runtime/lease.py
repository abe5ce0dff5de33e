"""A runner's own side of its lease: its heartbeat, what it offers, and knowing when it has lost its place."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from governance.actions import runners
from governance.backends import backend
from governance.bells import Bell
from governance.executors.registry import can_run
from governance.models import Binding, ChoreLease, RunnerRecord, Territory
from governance.runtime.endurance import patiently
from governance.runtime.recovery import sign_of_life
from governance.workspace import remotes
from governance.workspace.git import WorkspaceError
from governance.workspace.locks import acquire

REACH_SECONDS = 60
FIRST_ANSWER_SECONDS = 0.3  # so that a new territory on a near remote can be started at once


class Lease:
    def __init__(self, *, draining: bool) -> None:
        self.id = uuid.uuid4().hex
        # Locked before it is moved into sight, or a sweep would take it for a dead runner's.
        unseen = settings.KINGDOM_HOME / f"runner-{self.id}"
        self._life = acquire(unseen)
        unseen.rename(sign_of_life(self.id))
        self.record = runners.enrol(self.id, draining=draining)
        self._unrenewed = 0.0
        self._reach: dict[str, tuple[bool, float]] = {}  # by remote: whether it answered, and when to ask again

    def renew(self) -> bool:
        """False if it had been struck off. It waits for no writer's turn where that could cost it the lease."""
        with nullcontext() if backend().is_shared else transaction.atomic():
            found = RunnerRecord.objects.filter(pk=self.id).update(beats=F("beats") + 1, heartbeat_at=timezone.now())
        self._unrenewed = 0
        return bool(found)

    def enrol_again(self) -> None:
        self.record = runners.enrol(self.id, draining=self.record.draining)

    def has_lapsed(self, rested: float) -> bool:
        """Only time that this process was awake counts, so a machine that slept first asks how things stand."""
        self._unrenewed += rested
        return backend().is_shared and self._unrenewed > settings.KINGDOM_LEASE_SECONDS

    def refresh(self) -> RunnerRecord:
        """Read whether it is to drain, and say what it can do."""
        record = self.record = RunnerRecord.objects.find(self.id) or self.record
        if backend().is_shared:
            offer = {
                "workers": [seat.pk for seat in Binding.objects.seated() if can_run(seat.agent)],
                "territories": [each.pk for each in Territory.objects.order_by("pk") if self._has(each)],
            }
            if offer != {"workers": record.workers, "territories": record.territories}:
                RunnerRecord.objects.filter(pk=self.id).update(**offer)
                record.workers, record.territories = offer.values()
        return record

    def _has(self, territory: Territory) -> bool:
        if territory.folder:
            return territory.home == self.record.home if territory.home else territory.folder.is_dir()
        if not territory.remote:
            return True
        answered, due = self._reach.get(territory.remote, (False, 0))
        if time.monotonic() >= due:  # on the side, since it may take long
            self._reach[territory.remote] = answered, float("inf")
            (asking := threading.Thread(target=self._try, args=[territory.remote], daemon=True)).start()
            asking.join(0 if due else FIRST_ANSWER_SECONDS)
        return self._reach[territory.remote][0]

    def _try(self, url: str) -> None:
        try:
            remotes.heads(url, "HEAD")
            self._reach[url] = True, time.monotonic() + REACH_SECONDS
        except WorkspaceError:
            self._reach[url] = False, time.monotonic() + settings.KINGDOM_LEASE_SECONDS / 3
        Bell.RUNNERS.ring_here()

    @contextmanager
    def over(self, mark: str) -> Iterator[bool]:
        """Whether a chore is this runner's to do. On one machine, its file lock says that already."""
        if not backend().is_shared:
            yield True
            return
        try:
            yield runners.lease_chore(self.id, mark)
        finally:
            patiently(ChoreLease.objects.filter(pk=mark, runner=self.id).delete)
