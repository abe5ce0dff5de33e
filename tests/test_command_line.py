import socket
import stat
import subprocess
import sys

import pytest

from tests.support import workers
from tests.support.machine import AS_STARTED, ROOT
from tests.support.repos import git

pytestmark = pytest.mark.anywhere


def test_init_founds_once_and_tokens_can_be_listed_and_revoked(make_server):
    kingdom = make_server()
    assert "no kingdom" in kingdom.cli("status")
    assert "KINGDOM_NOT_INITIALIZED" in kingdom.run("token", "create", "--role", "owner").stderr
    kingdom.cli("init", "--name", "北国", "--owner", "first")
    assert "北国, owned by first, exists already" in kingdom.cli("init", "--name", "Other")
    assert "\\u5317" in kingdom.run("status", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "OWNER" in (status := kingdom.cli("status"))
    assert "CHANCELLOR" not in status

    secret = kingdom.cli("token", "create", "--role", "Supervisor", "--role", "chancellor", "--name", "ci")
    kingdom.cli("token", "revoke", "ci")
    listed = kingdom.cli("token", "list")
    assert listed.split()[2:] == ["revoked", "CHANCELLOR,SUPERVISOR", "ci"]
    assert secret not in listed
    assert "No server is running" in kingdom.run("login").stderr


def test_the_first_start_seats_a_court_and_keeps_its_files_private(make_server):
    server = make_server({"KINGDOM_NAME": "Fresh"})
    server.home.mkdir(0o755)
    snapshot = server.boot().get("/api/snapshot")
    assert snapshot["kingdom"]["name"] == "Fresh"
    assert [seat["roleType"] for seat in snapshot["bindings"]] == ["OWNER", "CHANCELLOR", "SUPERVISOR"]
    assert server.cli("login").startswith(f"{server.url}/login/")
    assert [path.name for path in server.home.glob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert f"runs at {server.url}" in server.run("serve", "--port", "0").stderr


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"KINGDOM_AUTH_MODE": "open"}, "KINGDOM_AUTH_MODE must be one of"),
        ({"KINGDOM_CONCURRENCY": "0"}, "KINGDOM_CONCURRENCY must be a whole number"),
        ({"KINGDOM_AUTH_MODE": "declarative", "KINGDOM_ALLOW_HOSTS": "kingdom.example"}, "loopback only"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops_the_start(make_server, env, cause):
    done = make_server(env).run("serve", "--port", "0")
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_a_port_in_use_is_named(make_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Try another --port" in make_server().run("--port", str(taken.getsockname()[1])).stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.thorough("git")
def test_installed_elsewhere_it_serves_its_pages_and_runs_the_loop(make_server, tmp_path, repo, source):
    def pip(*args):
        done = subprocess.run([sys.executable, "-m", "pip", *args], env=AS_STARTED, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        [wanted] = tmp_path.glob("*.whl")
    else:
        git(tmp_path, "init", "-q", "--bare", "source.git")
        for step in (["add", "-A"], ["commit", "-qm", "As it is now"]):
            git(ROOT, f"--git-dir={tmp_path}/source.git", f"--work-tree={ROOT}", *step)
        wanted = f"git+file://{tmp_path}/source.git"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip("--python", tmp_path / "venv/bin/python", "install", "--no-compile", "-c", ROOT / "constraints.txt", wanted)

    server = make_server(program=[tmp_path / "venv/bin/kingdom"])
    server.cli("init")
    server.boot().furnish(workers.shell("touch made.txt"), repo)
    done = server.do("review", task_id=server.in_review(), decision="ACCEPT")["task"]

    assert "made.txt" in git(repo, "ls-tree", done["branch"])
    assert "Mend the gate" in server.signed_in_page("/")
    assert "Mend the gate" in server.signed_in_page("/admin/governance/task/")
    chinese = server.request("GET", "/", None, {"Cookie": server.cookie, "Accept-Language": "zh-CN"})[1]
    assert "等你处理" in chinese.decode()
    for path in ("/static/css/base.css", "/static/js/live.js", "/static/admin/css/base.css"):
        assert server.request("GET", path, None, {})[0] == 200
