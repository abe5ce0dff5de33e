"""The process that runs executions: Huey's consumer, with the runner's upkeep beside it."""

import resource
import signal
import threading
from contextlib import closing, suppress

from django.conf import settings

from governance.backends import backend
from governance.bells import Bell, Listener, relay
from governance.runtime.autopilot import LOOK_AGAIN_SECONDS, Autopilot
from governance.runtime.endurance import collect_less_often, patiently, repeat
from governance.runtime.runner import HUEY, this_runner
from governance.runtime.scheduler import Scheduler
from governance.runtime.tidying import tidy
from governance.runtime.vigil import Vigil
from governance.workspace.confinement.mechanisms import is_available
from governance.workspace.errands import when_the_parent_ends
from governance.workspace.inhibitor import this_machines_means
from governance.workspace.processes import spare_keeper

GRACE_SECONDS = 10
SPARE_WORKERS = 2  # checks and landings go on while every slot holds an agent
TIDY_SECONDS = 20


def consume(*, tied_to_stdin: bool) -> None:
    """Run until a signal comes or, if tied, until the parent's end of stdin closes, as it does when the parent dies."""
    runner, stop = patiently(this_runner), threading.Event()
    _allow_many_open_files()
    collect_less_often()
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
    threading.Thread(target=repeat, args=[Scheduler().step, stop], name="scheduler", daemon=True).start()
    threading.Thread(target=repeat, args=[runner.beat, stop], name="heartbeat", daemon=True).start()
    if backend().is_shared:
        threading.Thread(target=repeat, args=[runner.mind_the_lease, stop], name="lease", daemon=True).start()
        threading.Thread(target=repeat, args=[relay, stop], name="relay", daemon=True).start()
    if settings.KINGDOM_PREVENT_IDLE_SLEEP:
        threading.Thread(target=_keep_awake, args=[stop], name="vigil").start()
    if tied_to_stdin:
        when_the_parent_ends(stop.set)
    while not stop.wait(10):
        consumer.check_worker_health()
    consumer.stop_flag.set()
    runner.close(GRACE_SECONDS)


def _allow_many_open_files() -> None:
    """Each execution holds about a dozen."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(allowed, min(most, 256 + 16 * settings.KINGDOM_CONCURRENCY)), most)
        )


def _keep_tidy(stop: threading.Event) -> None:
    def step() -> float:
        tidy()
        return TIDY_SECONDS

    is_available(settings.KINGDOM_SITE.confinement)  # now, so that the first execution does not wait for the trial
    repeat(step, stop, TIDY_SECONDS)


def _keep_awake(stop: threading.Event) -> None:
    with closing(Vigil(this_machines_means())) as vigil:
        repeat(vigil.step, stop)


def _fly(stop: threading.Event) -> None:
    autopilot, listener = Autopilot(), Listener(Bell.LEDGER)

    def step() -> float:
        autopilot.step()
        listener.wait(LOOK_AGAIN_SECONDS)
        return 0.2  # so that a burst of changes is looked at once

    repeat(step, stop)
