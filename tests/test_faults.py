"""Short runs of the trials in `tests/faults`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.machine import AS_STARTED, ROOT, need

pytestmark = pytest.mark.anywhere


def trial(name, *options):
    need(os.getuid() == 0, "needs root, for mounts and network namespaces")
    argv = [sys.executable, "-m", f"tests.faults.{name}", *options]
    done = subprocess.run(argv, cwd=ROOT, env=AS_STARTED, capture_output=True, text=True, timeout=600)
    return done.stdout + done.stderr


def test_every_promise_holds_in_a_storm_of_faults():
    assert "Every promise held." in (said := trial("storm", "--faults", "12")), said


def test_a_runner_that_is_cut_off_stops_its_workers_and_its_late_result_is_refused():
    assert "Every promise held." in (said := trial("partition", "--tasks", "18")), said


def test_thirty_two_writers_in_two_processes_never_find_the_database_locked(make_server):
    server = make_server(founded=True).boot("--processes", "2").furnish()

    def write(number):
        return [server.do("assign", task_id=server.planned(f"{number} {each}"))["revision"] for each in range(8)]

    with ThreadPoolExecutor(32) as pool:
        revisions = [revision for found in pool.map(write, range(32)) for revision in found]
    assert (len(set(revisions)), server.log.read_text(), server.run("verify").returncode) == (256, "", 0)
