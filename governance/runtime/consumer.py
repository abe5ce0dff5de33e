"""The process that runs executions: Huey's consumer, with the runner's upkeep beside it."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress

from django.conf import settings

from governance.rules.errors import Refusal
from governance.runtime.runner import HUEY, this_runner
from governance.runtime.tidying import tidy
from governance.workspace.confinement.mechanisms import choose

GRACE_SECONDS = 10
TIDY_SECONDS = 20

log = logging.getLogger(__name__)


def consume(*, tied_to_stdin: bool) -> None:
    """Run until a signal comes or, if tied, until the parent's end of stdin closes, as it does when the parent dies."""
    runner, stop = this_runner(), threading.Event()
    consumer = HUEY.create_consumer(workers=settings.KINGDOM_CONCURRENCY, periodic=False, scheduler_interval=60)
    consumer.start()
    # Huey's own handlers either wait for hours or drop a task without running its clean-up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=runner.watch, name="upkeep", daemon=True).start()
    threading.Thread(target=runner.monitor, name="monitor", daemon=True).start()
    threading.Thread(target=_keep_tidy, args=[stop], name="tidying", daemon=True).start()
    if tied_to_stdin:
        threading.Thread(target=_set_at_end_of_input, args=[stop], name="tie", daemon=True).start()
    while not stop.wait(10):
        consumer.check_worker_health()
    consumer.stop_flag.set()
    runner.close(GRACE_SECONDS)


def _keep_tidy(stop: threading.Event) -> None:
    with suppress(Refusal):
        choose(settings.KINGDOM_SITE.confinement)  # now, so that the first execution does not wait for the trial
    while not stop.wait(TIDY_SECONDS):
        try:
            tidy()
        except Exception:
            log.exception("Tidying failed, and will be tried again")


def _set_at_end_of_input(stop: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    stop.set()
