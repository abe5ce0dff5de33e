"""What a process needs to run for weeks."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from django.conf import settings

from governance.backends import OUTAGE

REST_SECONDS, RETRY_SECONDS = 0.5, 5

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def patiently(write: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """Ride out a restart of the database, or a full disk. `write` must be safe to repeat."""
    for _ in range(2 * settings.KINGDOM_LEASE_SECONDS):
        with suppress(*OUTAGE):
            return write(*args, **kwargs)
        time.sleep(REST_SECONDS)
    return write(*args, **kwargs)


def repeat(step: Callable[[], float], stop: threading.Event, rest: float = 0) -> None:
    """`step` says how long to rest after it."""
    while not stop.wait(rest):
        try:
            rest = step()
        except OUTAGE as error:
            log.warning("The ledger cannot be used just now: %s", error)
            rest = 1
        except Exception:
            log.exception("The %s failed, and will try again", threading.current_thread().name)
            rest = RETRY_SECONDS


def collect_less_often() -> None:
    """Left as it is, Python's collector goes through the loaded code again and again, and through rows still in use."""
    gc.freeze()
    gc.set_threshold(10_000)
