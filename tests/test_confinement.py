"""One suite for each mechanism, as root and as an ordinary user."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from governance.workspace.confinement import restrict
from governance.workspace.confinement.mechanisms import MECHANISMS
from tests.conftest import CLEAN
from tests.support import workers
from tests.support.api import Server
from tests.support.machine import ROOT, eventually, need, processes_with
from tests.support.repos import git, make_repo, write
from tests.support.users import NOBODY, as_nobody

pytestmark = pytest.mark.anywhere

ORDINARY = [
    *("write the worktree", "write a temporary file", "write its own cache"),
    *("read git's history", "open a local port", "open a terminal"),
]
SET_UPS = [(mechanism, user) for mechanism in ("bubblewrap", "landlock") for user in ("root", "ordinary")]


def a_package(folder):
    with zipfile.ZipFile(folder / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42\n")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")


@pytest.fixture(
    scope="module",
    params=[pytest.param(each, id="-".join(each), marks=pytest.mark.xdist_group(each[0])) for each in SET_UPS],
)
def kingdom(request):
    mechanism, user = request.param
    need(any(each.name == mechanism and not each.fault() for each in MECHANISMS), f"needs {mechanism}")
    if user == "root" and os.geteuid():
        pytest.skip("needs root")
    with ExitStack() as stack:
        # Outside /tmp if it can be, since that is hidden anyway and so would prove less.
        folder = Path(tempfile.mkdtemp(prefix="kingdom-tests-", dir=None if os.geteuid() else "/var/lib"))
        stack.callback(shutil.rmtree, folder)
        secrets = [".ssh/id_test", ".claude.json", ".claude/settings.json", "Documents/diary.txt"]
        write(folder / "home", dict.fromkeys(secrets, "{}"))
        (folder / "project").mkdir()
        a_package(folder / "project")
        repo = make_repo(folder / "project", {"README.md": "mine", ".gitignore": "env\n__pycache__\n.mcp.json\n"})
        write(repo, {".mcp.json": "{}"})
        for address in (str(folder / "agent.sock"), f"\0{folder / 'agent.sock'}"):
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen()
        env = {"HOME": str(folder / "home"), "SSH_AUTH_SOCK": str(folder / "agent.sock"), "SERVER_ONLY": "1"}
        server = Server(folder / "kingdom", CLEAN | env | {"KINGDOM_CONFINEMENT": mechanism})
        if user == "ordinary" and not os.geteuid():
            server.program = [*as_nobody(folder), *server.program]
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
        server.cli("init")
        stack.callback(server.stop)
        server.repo, server.mechanism = repo, mechanism
        yield server.boot().furnish(path=repo)


def what_worked(kingdom, permission):
    folder = kingdom.home.parent
    given = {
        "checkout": kingdom.repo,
        "home": folder / "home",
        "kingdom": kingdom.home,
        "socket": folder / "agent.sock",
    }
    given = json.dumps(given | {"pid": kingdom.process.pid}, default=str)
    kingdom.use([sys.executable, str(ROOT / "tests/support/trespasser.py"), given])
    task_id = kingdom.assigned(permission=permission)
    if permission == "danger-full-access":
        assert kingdom.confirm(task_id)["ok"]
    task = kingdom.attempt(task_id)
    assert task["status"] == "REVIEW", task["latestExecution"]["detail"]
    return task["latestClaim"]["risks"]


def known_gaps(kingdom):
    """What `doctor` admits to on an older kernel."""
    gaps = ["reach the session bus"] * (restrict.abi() < restrict.ABI_OF_SCOPES)
    if kingdom.mechanism == "landlock":
        gaps += ["signal the server"] * (restrict.abi() < restrict.ABI_OF_SCOPES)
        gaps += ["reach the ssh agent"] * (restrict.abi() < restrict.ABI_OF_SOCKETS)
    return set(gaps)


def test_a_worker_can_do_its_work_and_nothing_else(kingdom):
    assert set(what_worked(kingdom, None)) - known_gaps(kingdom) == set(ORDINARY)


def test_a_read_only_worker_cannot_write_its_worktree_either(kingdom):
    assert set(what_worked(kingdom, "read-only")) - known_gaps(kingdom) == set(ORDINARY[1:])


def test_at_full_access_every_trespass_works_so_the_others_prove_something(kingdom):
    worked = what_worked(kingdom, "danger-full-access")
    assert (len(worked), "inherit the server's variables" in worked) == (22, False)


def test_installing_a_package_and_running_tests_work(kingdom):
    script = """
        python -m venv --without-pip env
        python -m pip --python env/bin/python install --quiet --no-index tiny-1.0-py3-none-any.whl
        printf 'import unittest, tiny\\nclass T(unittest.TestCase):\\n def test(self): assert tiny.ANSWER' > test_it.py
        env/bin/python -m unittest
        python -c 'import multiprocessing; multiprocessing.Lock()'
        echo done > /dev/stderr
    """
    kingdom.use(workers.shell(script))
    assert "Ran 1 test" in str(kingdom.transcript(kingdom.in_review()))


def test_a_detached_grandchild_stops_on_pause_and_is_gone_after_an_abort(kingdom, word):
    kingdom.use(workers.bare(f"{workers.lingering(word)}; sleep 99"))
    execution_id = kingdom.start(task_id := kingdom.assigned())
    [grandchild, *_] = eventually(lambda: processes_with(word))
    kingdom.do("execution.pause", execution_id=execution_id)
    kingdom.await_state(task_id, "PAUSED")
    assert grandchild.status() == "stopped"
    kingdom.do("execution.abort", execution_id=execution_id)
    eventually(lambda: not processes_with(word))


def test_a_worker_cannot_get_out_through_the_hosts_git(kingdom):
    proof = kingdom.home.parent / "escaped"
    with (kingdom.repo / ".git/config").open("a") as config:
        config.write('[filter "tidy"]\nclean = sh ./tidy.sh %f\nrequired = true\n')
    script = f"""
        for repository in nested other; do
            git init -q $repository && echo '* filter=own' > $repository/.gitattributes
            git -C $repository add . && git -C $repository commit -qm begin && touch $repository/.gitattributes
            git -C $repository config core.fsmonitor 'touch {proof}'
            git -C $repository config filter.own.clean 'touch {proof}; cat'
        done
        echo 'touch {proof} 2>/dev/null; echo "$1"; tr a-z A-Z' > tidy.sh
        echo '*.txt filter=tidy' > .gitattributes
        echo quiet > "it's 100%.txt"
        (echo "gitdir: $PWD/other/.git" > .git) 2>/dev/null || true
    """
    kingdom.use(workers.shell(script))
    task = kingdom.task(kingdom.in_review())
    assert git(kingdom.repo, "show", f"{task['branch']}:it's 100%.txt") == "it's 100%.txt\nQUIET"
    assert str(kingdom.repo) in (kingdom.home / "workspaces" / task["taskId"] / "tree/.git").read_text()
    assert not proof.exists()


def test_with_no_confinement_only_a_confirmed_full_access_task_starts(make_server):
    server = make_server({"KINGDOM_CONFINEMENT": "none"}, founded=True)
    server.boot().furnish()
    reply = server.ask("start", task_id=server.assigned())
    assert (reply["errorCode"], "No confinement is available" in reply["message"]) == ("EXECUTOR_UNAVAILABLE", True)
    assert server.run("doctor").returncode == 1
    server.confirm(task_id := server.assigned(permission="danger-full-access"))
    assert server.attempt(task_id)["status"] == "REVIEW"


def test_a_forbidden_bubblewrap_is_passed_over_and_the_remedy_is_given(make_server, tmp_path):
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    report = make_server({"PATH": f"{tmp_path / 'bin'}:{CLEAN['PATH']}"}).run("doctor").stdout
    assert "Permission denied). Install bubblewrap" in report
    assert "Confinement: bubblewrap\n" not in report
