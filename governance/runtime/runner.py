"""Takes executions from the queue, and keeps their processes in step with the ledger."""

import logging
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

from django.conf import settings
from huey.contrib import djhuey

from governance.actions import holds, reports, runners
from governance.actions.entry import Work
from governance.backends import OUTAGE, backend
from governance.bells import Bell, Listener
from governance.doorbell import DoorbellHuey
from governance.models import ChoreLease, Execution
from governance.rules.claims import Interrupted
from governance.rules.events import RECLAIMED
from governance.runtime.attempt import Attempt
from governance.runtime.duty import Chore, Duty, explain
from governance.runtime.endurance import patiently
from governance.runtime.examination import Examination
from governance.runtime.lease import Lease
from governance.runtime.merge_queue import MergeQueue
from governance.runtime.recovery import Lookout, reclaim_orphans
from governance.runtime.reviewer import AgentReview
from governance.runtime.team_run import Lead
from governance.workspace.locks import is_held, locked

HUEY = cast(DoorbellHuey, djhuey.HUEY)
CHORES: dict[Work, type[Chore]] = {chore.work: chore for chore in (Examination, MergeQueue, AgentReview)}
BEAT_SECONDS = settings.KINGDOM_LEASE_SECONDS / 6
TICK_SECONDS = 0.5
LEASE_LOST = Interrupted(RECLAIMED, "Its runner lost touch with the ledger, and stopped it.")
RECALLED = Interrupted("aborted", "The execution was ended in the ledger.")

log = logging.getLogger(__name__)


def _lock_for(chore: type[Chore], subject_id: str) -> Path:
    return Path(settings.KINGDOM_HOME, "locks", chore.mark_for(subject_id))


class Runner:
    def __init__(self, *, draining: bool = False) -> None:
        self.lease, self._lookout = Lease(draining=draining), Lookout()
        self.id = self.lease.id
        self._attempts: dict[str, Attempt] = {}
        self._chores: set[Chore] = set()
        self._changed = threading.Condition()
        self._taking = threading.Lock()  # apart, so that workers can be stopped while the database does not answer
        self._closing = False

    def run(self, execution_id: str) -> None:
        if not (crew := self._take(execution_id)):
            if self._free_slots() and not Execution.objects.ready().filter(pk=execution_id).exists():
                self.ring_for_ready()  # another runner was quicker
            return
        try:
            if crew[1:]:  # a team may have kept others from slots that it does not need
                self.ring_for_ready()
            patiently(reports.finish, execution_id, self.id, crew[0].run())
        finally:
            self._let_go(*crew)
        self.ring_for_ready()

    def _take(self, execution_id: str) -> list[Attempt]:
        with self._taking:
            if not self._free_slots():
                return []
            if backend().is_shared:
                self.lease.refresh()
            if not (taken := reports.take(execution_id, self.id, self._free_slots())):
                return []
            attempt = Lead(taken, self._hand_in) if taken[0].team_name else Attempt(taken[0])
            crew: list[Attempt] = [attempt, *attempt.teammates] if isinstance(attempt, Lead) else [attempt]
            with self._changed:
                self._attempts |= {each.execution.pk: each for each in crew}
                self._changed.notify_all()
            return crew

    def _hand_in(self, teammate: Attempt, report: reports.Report) -> None:
        try:
            patiently(reports.finish, teammate.execution.pk, self.id, report)
        finally:
            self._let_go(teammate)
        self.ring_for_ready()

    def _let_go(self, *attempts: Attempt) -> None:
        with self._changed:
            for attempt in attempts:
                self._attempts.pop(attempt.execution.pk, None)
            self._changed.notify_all()

    def do(self, work: Work, subject_id: str) -> None:
        """The lock is kept until the last of its processes has ended, so no two runners do one chore at once."""
        lock = _lock_for(CHORES[work], subject_id)
        if not CHORES[work].suits(self.lease.refresh(), subject_id):
            return
        with suppress(BlockingIOError), locked(lock, wait=False) as holding:
            try:
                with self.lease.over(lock.name) as is_ours:
                    if not is_ours:
                        return
                    self._see_through(CHORES[work](subject_id, holding))
            finally:
                lock.unlink()
        self.ring_for_ready()

    def _see_through(self, chore: Chore) -> None:
        with self._changed:
            if self._closing:
                return
            self._chores.add(chore)
            self._changed.notify_all()
        try:
            chore.run()
        finally:
            with self._changed:
                self._chores.discard(chore)
                self._changed.notify_all()

    def _free_slots(self) -> int:
        return 0 if self._closing else max(0, int(settings.KINGDOM_CONCURRENCY) - len(self._attempts))

    def _duties(self) -> list[Duty]:
        with self._changed:
            return [*self._attempts.values(), *self._chores]

    def watch(self) -> None:
        """Sweeps. They need a thread of their own, since Huey's workers may all be busy for hours."""
        listener, swept = Listener(Bell.RUNNERS), float("-inf")
        while not self._closing:
            settled = True
            try:
                settled = self.obey()
                if time.monotonic() - swept >= BEAT_SECONDS:
                    swept = time.monotonic()
                    self.sweep()
                elif settled:
                    self.ring_for_ready()
            except OUTAGE as error:
                log.warning("The ledger cannot be used just now: %s", error)
            except Exception:
                log.exception("The runner's upkeep failed, and will be tried again")
            listener.wait(BEAT_SECONDS if settled else 0.1)

    def monitor(self) -> None:
        """Transcripts and limits."""
        while True:
            with self._changed:
                self._changed.wait_for(self._duties)
            time.sleep(TICK_SECONDS)
            for duty in self._duties():
                try:
                    with suppress(*OUTAGE):  # what it could not store is kept for the next time
                        duty.tick()
                except Exception as error:  # without its meter it would run unbounded
                    duty.leash.cut(Interrupted("host-error", explain(error)))

    def beat(self) -> float:
        if not self.lease.renew():
            self.stop_all(LEASE_LOST)
            self.lease.enrol_again()
        self._lookout.look()
        return BEAT_SECONDS

    def mind_the_lease(self) -> float:
        if self.lease.has_lapsed(TICK_SECONDS):
            self.stop_all(LEASE_LOST)
        return TICK_SECONDS

    def stop_all(self, cause: Interrupted) -> None:
        for duty in self._duties():
            duty.leash.cut(cause)

    def obey(self) -> bool:
        """Make the processes match the ledger, and say whether they do."""
        with self._taking:
            leashes = {execution_id: attempt.leash for execution_id, attempt in self._attempts.copy().items()}
            held = {execution.pk: execution for execution in Execution.objects.held().filter(runner=self.id)}
        for execution_id in held.keys() - leashes.keys():  # its report could not be written
            reports.reclaim(execution_id, self.id)
        settled = True
        for execution_id, leash in leashes.items():
            execution = held.get(execution_id)
            if execution is None:
                leash.cut(RECALLED)
            elif execution.pause_requested_at is None:
                leash.resume()
            elif execution.pause_pending:
                if leash.pause():
                    reports.stopped(execution_id, self.id)
                else:
                    settled = False
        return settled

    def sweep(self) -> None:
        if held := list(self._attempts):
            reports.beat(self.id, held)
        reclaim_orphans()
        holds.release_the_due()
        self.ring_for_ready()

    def ring_for_ready(self) -> None:
        """Ring again for work whose message was lost, or came while it had to wait."""
        if self._closing or (record := self.lease.refresh()).draining or HUEY.is_backed_up():
            return
        for execution_id in Execution.objects.ready_for(record).values_list("pk", flat=True)[: self._free_slots()]:
            Work.EXECUTION.ring(execution_id)
        leases = ChoreLease.objects.exclude(runner=self.id).values_list("pk", flat=True)
        elsewhere = set(leases) if backend().is_shared else set()
        for chore in CHORES.values():
            for subject_id in chore.due():
                lock = _lock_for(chore, subject_id)
                if lock.name not in elsewhere and not is_held(lock) and chore.suits(record, subject_id):
                    chore.work.ring(subject_id)

    def close(self, seconds: float) -> None:
        """End every execution as lost, and wait a while for their files to be saved."""
        with self._changed:
            self._closing = True
            if self._attempts:
                log.warning("Stopping. Attempts that are interrupted, with their files kept: %s", len(self._attempts))
            self.stop_all(reports.LOST)
            self._changed.wait_for(lambda: not self._duties(), seconds)
        with suppress(*OUTAGE):
            runners.strike_off(self.id)


@cache
def this_runner() -> Runner:
    return Runner(draining=settings.KINGDOM_DRAINED)
