"""The commands that call a running server."""

import json
import socket

import pytest

from tests.support import workers
from tests.support.machine import eventually

pytestmark = pytest.mark.anywhere


def test_a_task_goes_from_plan_to_done_by_its_short_id(server, repo):
    server.territory("Repo", repo, checks=[{"name": "greets", "command": "grep -q world hello || ! echo No world"}])
    server.use(workers.shell(r"printf 'working \033[2J\n'; echo hello > hello", summary="Greeted"))
    planned = server.run("plan", "Greet [bold]世界", "--territory", "repo", "--criteria", "-", input="It greets")
    short = planned.stdout.split()[0]

    followed = server.run("start", short, "--follow")
    assert (len(short), followed.returncode) == (8, 4)
    assert all(words in followed.stdout for words in ("working \ufffd[2J", "Greeted", "FAILED  greets", "No world"))
    assert server.cli("list").splitlines()[1].split() == [
        short,
        "REVIEW",
        "claims",
        "completed,",
        "contradicted",
        "Greet",
        "[bold]世界",
    ]
    refused = server.run("review", short, "accept", "--json")
    assert (refused.returncode, json.loads(refused.stdout)["errorCode"]) == (1, "REASON_REQUIRED")

    server.cli("review", short, "rework", "--reason", "Greet the world")
    server.use(workers.shell("echo world >> hello"))
    server.cli("start", short)
    assert "supported, proven" in server.cli("follow", short[:4])
    assert server.cli("diff", short, "--since", "1").splitlines() == [
        "--- a/hello",
        "+++ b/hello",
        "@@ -1 +1,2 @@",
        " hello",
        "+world",
    ]
    assert all(words in server.cli("show", short) for words in ("It greets", "Greet the world", "review:accept"))
    server.cli("review", short, "ACCEPT", "--attempt", "2")
    eventually(lambda: "landed" in server.cli("list", "--status", "done"))


def test_a_failed_task_is_run_again_and_kept_work_is_landed_from_the_projects_folder(server, repo):
    server.territory("Repo", repo, landing="branch")
    server.use(workers.bare("exit 1"))
    server.seat("WORKER", role_name="Able", command=workers.shell("touch made"))
    assert "(North, Repo). Name one with --territory" in server.run("plan", "Lost").stderr
    short = server.run("plan", "Here", cwd=repo).stdout.split()[0]
    assert "(Worker, Able). Name one with --worker" in server.run("start", short).stderr
    server.cli("assign", short, "--worker", "able")
    server.cli("assign", short, "--worker", "worker")
    assert server.run("start", short, "--follow").returncode == 4
    assert "`kingdom rerun`" in server.run("start", short).stderr
    server.use(["no-such-program"])
    assert json.loads(server.run("rerun", short, "--json").stdout)["task"]["rerunOfTaskId"].startswith(short)
    copy = server.cli("rerun", short, "--worker", "able", "--follow").split()[0]
    assert ((slip := server.run("revew", copy)).returncode, "Did you mean review?" in slip.stderr) == (2, True)
    server.cli("review", copy, "accept")
    server.cli("land", copy)
    eventually((repo / "made").exists)


def test_a_remote_server_is_called_with_the_tokens_roles_and_each_trouble_has_its_exit_status(server, tmp_path):
    def afar(*args, **env):
        place = {"KINGDOM_HOME": str(tmp_path / "nowhere"), "KINGDOM_URL": f"{server.url}/", "KINGDOM_TOKEN": token}
        return server.run(*args, env=place | env)

    token, ids = server.token_for("CHANCELLOR"), [server.planned(f"Task {number}") for number in range(17)]
    listed = json.loads(afar("list", "--limit", "2", "--json").stdout)
    assert ([task["taskId"] for task in listed["results"]], listed["more"]) == (ids[:-3:-1], True)
    shared = next(each[0] for each in ids if sum(other[0] == each[0] for other in ids) > 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for done, status, cause in [
            (afar("assign", ids[0]), 1, "UNAUTHORIZED_PRINCIPAL"),
            (afar("show", shared), 1, "Several ids"),
            (afar("show", "zzz"), 1, "No task's id"),
            (afar("plan", "x", "--territory", "Atlantis"), 1, "North"),
            (afar("review", ids[0], "maybe"), 2, "invalid choice"),
            (afar("list", KINGDOM_TOKEN=""), 2, "Set KINGDOM_TOKEN"),
            (afar("list", KINGDOM_TOKEN="local_guess"), 3, "UNAUTHORIZED"),
            (afar("list", KINGDOM_URL=f"127.0.0.1:{closed.getsockname()[1]}"), 3, "cannot be reached"),
            (afar("list", KINGDOM_URL=""), 3, "No server is running"),
        ]:
            assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (status, True, False), done
    assert not (tmp_path / "nowhere").exists()
