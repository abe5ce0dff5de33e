"""The inhibitor runs real processes here, but they are scripts in the places of the systems' programs."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from django.test import override_settings

from governance.runtime.vigil import Vigil, wakefulness
from governance.workspace.inhibitor import Inhibitor, means_of
from tests.support.machine import ROOT, eventually

pytestmark = pytest.mark.anywhere
SYSTEMD = ["--what=idle", "--mode=block", "--who=Kingdom", "--why=Tasks are running or scheduled", "/bin/cat"]


def install(root, path, holding="exec /bin/cat", listing="exit 0"):
    """Returns a function that gives the process id and the arguments of each call to hold."""
    program, calls = root / path, root / "calls"
    program.parent.mkdir(parents=True)
    program.write_text(f"""#!/bin/sh\n[ "$1" = --list ] && {listing}\nIFS='|'; echo "$$|$*" >> {calls}\n{holding}\n""")
    program.chmod(0o755)
    calls.touch()
    return lambda: [line.split("|") for line in calls.read_text().splitlines()]


def has_ended(pid):
    return not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == "zombie"


@pytest.mark.parametrize(
    ("system", "path", "arguments"),
    [
        ("Darwin", "usr/bin/caffeinate", lambda: ["-i", "-w", str(os.getpid())]),
        ("Linux", "usr/bin/systemd-inhibit", lambda: SYSTEMD),
        ("Linux", "bin/systemd-inhibit", lambda: SYSTEMD),
    ],
)
def test_each_system_gets_its_exact_command_until_it_is_released(tmp_path, system, path, arguments):
    calls, inhibitor = install(tmp_path, path), Inhibitor(means_of(system, "6.1", tmp_path))
    assert [inhibitor.keep(wanted, now) for wanted, now in [(False, 0), (True, 1), (True, 3)]] == [
        "idle",
        "acquiring",
        "active",
    ]
    [[pid, *given]] = eventually(calls)
    assert (given, has_ended(pid)) == (arguments(), False)
    assert (inhibitor.keep(False), has_ended(pid)) == ("idle", True)


def test_a_refusal_is_tried_again_after_a_bounded_back_off(tmp_path):
    calls = install(tmp_path, "usr/bin/systemd-inhibit", holding="exit 1")
    inhibitor, tried = Inhibitor(means_of("Linux", "6.1", tmp_path)), []
    for now in range(110):
        if inhibitor.keep(True, now) == "acquiring":
            tried.append(now)
            eventually(lambda: len(calls()) == len(tried) and has_ended(calls()[-1][0]))
            assert inhibitor.keep(True, now) == "error"
    assert tried == [0, 1, 3, 8, 18, 48, 78, 108]


@pytest.mark.parametrize(
    ("system", "release", "listing"),
    [
        ("Darwin", "23.0", "exit 0"),
        ("Windows", "11", "exit 0"),
        ("Linux", "5.15-microsoft-standard-WSL2", "exit 0"),
        ("Linux", "6.1", "exit 1"),
    ],
)
def test_without_a_working_means_it_is_unsupported(tmp_path, system, release, listing):
    calls = install(tmp_path, "usr/bin/systemd-inhibit", listing=listing)
    assert (Inhibitor(means_of(system, release, tmp_path)).keep(True), calls()) == ("unsupported", [])


def test_the_hold_ends_when_kingdom_is_killed(tmp_path):
    calls = install(tmp_path, "usr/bin/systemd-inhibit")
    holder = f"""
from governance.workspace.inhibitor import *
(inhibitor := Inhibitor(means_of("Linux", "6.1", Path("{tmp_path}")))).keep(True)
time.sleep(600)"""
    with subprocess.Popen([sys.executable, "-c", holder], cwd=ROOT) as process:
        [[pid, *_]] = eventually(calls)
        process.send_signal(signal.SIGKILL)
    eventually(lambda: has_ended(pid))


def test_the_machine_is_held_while_anything_runs_or_is_scheduled_and_the_settings_say_so(court, tmp_path):
    install(tmp_path, "usr/bin/caffeinate")
    assert wakefulness() == "disabled"
    with override_settings(KINGDOM_PREVENT_IDLE_SLEEP=True), closing(Vigil(means_of("Darwin", "", tmp_path))) as vigil:

        def is_held():
            vigil.step()
            return wakefulness() in ("acquiring", "active")

        assert not is_held()
        execution_id = court.taken(court.assigned())
        assert is_held()
        court.report(execution_id)
        assert not is_held()
        court.do("schedule.set", task_id=court.planned(), cron="0 9 * * *")
        assert is_held()
        assert f"Keeping awake: {wakefulness()}" in court.signed_in().get("/settings/machine").text
