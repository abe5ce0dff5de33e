"""Takes executions from the queue, and keeps their processes in step with the ledger."""

import logging
import threading
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

from django.conf import settings
from huey.api import Huey
from huey.contrib import djhuey

from governance.actions import holds, reports
from governance.actions.entry import Work
from governance.bells import Bell, Listener
from governance.models import Execution
from governance.rules.claims import Interrupted
from governance.runtime.attempt import Attempt
from governance.runtime.duty import Chore, Duty, explain
from governance.runtime.examination import Examination
from governance.runtime.merge_queue import MergeQueue
from governance.runtime.recovery import reclaim_orphans, sign_of_life
from governance.runtime.reviewer import AgentReview
from governance.runtime.team_run import Lead
from governance.workspace.locks import acquire, is_held, locked

HUEY = cast(Huey, djhuey.HUEY)
CHORES: dict[Work, type[Chore]] = {chore.work: chore for chore in (Examination, MergeQueue, AgentReview)}
BEAT_SECONDS = 5
TICK_SECONDS = 0.5
RECALLED = Interrupted("aborted", "The execution was ended in the ledger.")

log = logging.getLogger(__name__)


def _lock_for(chore: type[Chore], subject_id: str) -> Path:
    return Path(settings.KINGDOM_HOME, "locks", chore.mark_for(subject_id))


class Runner:
    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        # Locked before it is moved into sight, or a sweep would take it for a dead runner's.
        unseen = settings.KINGDOM_HOME / f"runner-{self.id}"
        self._life = acquire(unseen)
        unseen.rename(sign_of_life(self.id))
        self._attempts: dict[str, Attempt] = {}
        self._chores: set[Chore] = set()
        self._changed = threading.Condition()
        self._closing = False

    def run(self, execution_id: str) -> None:
        with self._changed:
            if not (taken := reports.take(execution_id, self.id, self._free_slots()) if self._free_slots() else []):
                return
            attempt = Lead(taken, self._hand_in) if taken[0].team_name else Attempt(taken[0])
            crew = [attempt, *attempt.teammates] if isinstance(attempt, Lead) else [attempt]
            self._attempts |= {each.execution.pk: each for each in crew}
            self._changed.notify_all()
        if taken[0].slots > 1:  # it may have kept others from slots that it does not need
            self.ring_for_ready()
        try:
            reports.finish(execution_id, self.id, attempt.run())
        finally:
            self._let_go(*crew)
        self.ring_for_ready()

    def _hand_in(self, teammate: Attempt, report: reports.Report) -> None:
        try:
            reports.finish(teammate.execution.pk, self.id, report)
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
        with suppress(BlockingIOError), locked(lock, wait=False) as holding:
            chore = CHORES[work](subject_id, holding)
            with self._changed:
                if self._closing:
                    return
                self._chores.add(chore)
                self._changed.notify_all()
            try:
                chore.run()
            finally:
                lock.unlink()
                with self._changed:
                    self._chores.discard(chore)
                    self._changed.notify_all()
        self.ring_for_ready()

    def _free_slots(self) -> int:
        return 0 if self._closing else max(0, int(settings.KINGDOM_CONCURRENCY) - len(self._attempts))

    def _duties(self) -> list[Duty]:
        with self._changed:
            return [*self._attempts.values(), *self._chores]

    def watch(self) -> None:
        """Heartbeats and sweeps. They need a thread of their own, since Huey's workers may all be busy for hours."""
        listener, swept = Listener(Bell.RUNNERS), float("-inf")
        while not self._closing:
            settled = True
            try:
                settled = self.obey()
                if time.monotonic() - swept >= BEAT_SECONDS:
                    swept = time.monotonic()
                    self.sweep()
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
                    duty.tick()
                except Exception as error:  # without its meter it would run unbounded
                    duty.leash.cut(Interrupted("host-error", explain(error)))

    def obey(self) -> bool:
        """Make the processes match the ledger, and say whether they do."""
        with self._changed:
            leashes = {execution_id: attempt.leash for execution_id, attempt in self._attempts.items()}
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
        if self._closing or HUEY.pending_count():
            return
        for execution_id in Execution.objects.ready().values_list("pk", flat=True)[: self._free_slots()]:
            Work.EXECUTION.ring(execution_id)
        for chore in CHORES.values():
            for subject_id in chore.due():
                if not is_held(_lock_for(chore, subject_id)):
                    chore.work.ring(subject_id)

    def close(self, seconds: float) -> None:
        """End every execution as lost, and wait a while for their files to be saved."""
        with self._changed:
            self._closing = True
            for duty in self._duties():
                duty.leash.cut(reports.LOST)
            self._changed.wait_for(lambda: not self._duties(), seconds)


@cache
def this_runner() -> Runner:
    return Runner()
