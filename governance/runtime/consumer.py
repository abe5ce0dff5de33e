"""The process that runs executions: Huey's consumer, with the runner's upkeep beside it."""

import logging
import os
import signal
import sys
import threading

from django.conf import settings

from governance.bells import Bell, Listener
from governance.runtime.autopilot import LOOK_AGAIN_SECONDS, Autopilot
from governance.runtime.runner import HUEY, this_runner
from governance.runtime.tidying import tidy
from governance.workspace.confinement.mechanisms import is_available
from governance.workspace.processes import spare_keeper

GRACE_SECONDS = 10
SPARE_WORKERS = 2  # checks and landings go on while every slot holds an agent
TIDY_SECONDS = 20

log = logging.getLogger(__name__)


def consume(*, tied_to_stdin: bool) -> None:
    """Run until a signal comes or, if tied, until the parent's end of stdin closes, as it does when the parent dies."""
    runner, stop = this_runner(), threading.Event()
    consumer = HUEY.create_consumer(
        workers=settings.KINGDOM_CONCURRENCY + SPARE_WORKERS, periodic=False, scheduler_interval=60
    )
    spare_keeper.prepare()
    consumer.start()
    # Huey's own handlers either wait for hours or drop a task without running its clean-up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=runner.watch, name="upkeep", daemon=True).start()
    threading.Thread(target=runner.monitor, name="monitor", daemon=True).start()
    threading.Thread(target=_keep_tidy, args=[stop], name="tidying", daemon=True).start()
    threading.Thread(target=_fly, args=[stop], name="autopilot", daemon=True).start()
    if tied_to_stdin:
        threading.Thread(target=_set_at_end_of_input, args=[stop], name="tie", daemon=True).start()
    while not stop.wait(10):
        consumer.check_worker_health()
    consumer.stop_flag.set()
    runner.close(GRACE_SECONDS)


def _keep_tidy(stop: threading.Event) -> None:
    is_available(settings.KINGDOM_SITE.confinement)  # now, so that the first execution does not wait for the trial
    while not stop.wait(TIDY_SECONDS):
        try:
            tidy()
        except Exception:
            log.exception("Tidying failed, and will be tried again")


def _fly(stop: threading.Event) -> None:
    autopilot, listener = Autopilot(), Listener(Bell.LEDGER)
    while not stop.wait(0.2):  # so that a burst of changes is looked at once
        try:
            autopilot.step()
        except Exception:
            log.exception("Autopilot failed, and will try again")
        listener.wait(LOOK_AGAIN_SECONDS)


def _set_at_end_of_input(stop: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    stop.set()
