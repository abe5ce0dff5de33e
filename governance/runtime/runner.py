"""Takes executions from the queue, and keeps their processes in step with the ledger."""

import logging
import threading
import time
import uuid
from functools import cache
from typing import cast

from django.conf import settings
from huey.api import Huey
from huey.contrib import djhuey

from governance.actions import holds, reports
from governance.actions.entry import execution_queued
from governance.bells import Bell, Listener
from governance.models import Execution
from governance.rules.claims import Interrupted
from governance.rules.text import excerpt
from governance.runtime.attempt import Attempt
from governance.runtime.recovery import reclaim_orphans, sign_of_life
from governance.workspace.locks import acquire

HUEY = cast(Huey, djhuey.HUEY)
BEAT_SECONDS = 5
TICK_SECONDS = 0.5
RECALLED = Interrupted("aborted", "The execution was ended in the ledger.")

log = logging.getLogger(__name__)


class Runner:
    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        # Locked before it is moved into sight, or a sweep would take it for a dead runner's.
        unseen = settings.KINGDOM_HOME / f"runner-{self.id}"
        self._life = acquire(unseen)
        unseen.rename(sign_of_life(self.id))
        self._attempts: dict[str, Attempt] = {}
        self._changed = threading.Condition()
        self._closing = False

    def run(self, execution_id: str) -> None:
        with self._changed:
            execution = None if self._closing else reports.take(execution_id, self.id)
            if execution:
                attempt = self._attempts[execution_id] = Attempt(execution)
                self._changed.notify_all()
        if execution:
            try:
                reports.finish(execution_id, self.id, attempt.run())
            finally:
                with self._changed:
                    del self._attempts[execution_id]
                    self._changed.notify_all()
            self.ring_for_ready()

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
                self._changed.wait_for(lambda: self._attempts)
            time.sleep(TICK_SECONDS)
            for attempt in list(self._attempts.values()):
                try:
                    attempt.tick()
                except Exception as error:  # without its meter it would run unbounded
                    log.exception("Execution %s cannot be watched", attempt.execution.pk)
                    attempt.leash.cut(Interrupted("host-error", excerpt(f"Kingdom could not watch it: {error!r}")))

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
        """Ring again for queued executions whose message was lost, or came while they had to wait."""
        if not self._closing and not HUEY.pending_count():
            for execution_id in Execution.objects.ready().values_list("pk", flat=True)[: settings.KINGDOM_CONCURRENCY]:
                execution_queued.send(Execution, execution_id=execution_id)

    def close(self, seconds: float) -> None:
        """End every execution as lost, and wait a while for their files to be saved."""
        with self._changed:
            self._closing = True
            for attempt in self._attempts.values():
                attempt.leash.cut(reports.LOST)
            self._changed.wait_for(lambda: not self._attempts, seconds)


@cache
def this_runner() -> Runner:
    return Runner()
