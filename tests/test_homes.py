"""What an agent's private home holds, and what comes back out of it. Shell scripts stand in to look around in it."""

import json
import os
from pathlib import Path

import pytest

from governance.workspace.homes import PrivateHome
from tests.conftest import CLEAN
from tests.support import workers
from tests.support.machine import OWN_AGENTS, own_agent
from tests.support.repos import write

pytestmark = pytest.mark.anywhere

MCP = {"kingdom": {"headers": {"Authorization": "Bearer UNWANTED"}}}
USERS_FILES = {
    "claude": {
        ".claude/settings.json": {"model": "wanted", "hooks": {"Stop": "UNWANTED"}, "env": {"GH_TOKEN": "UNWANTED"}},
        ".claude.json": {"oauthAccount": {"id": "wanted"}, "mcpServers": MCP},
        ".claude/.credentials.json": {"claudeAiOauth": {"scope": "wanted"}, "mcpOAuth": MCP},
    },
    "codex": {
        ".codex/config.toml": '\ufeffmodel = "wanted"\r\nnotify = ["UNWANTED"]\r\n[mcp_servers.a]\r\nurl = "UNWANTED"',
        ".codex/auth.json": {"tokens": {"account_id": "wanted"}},
    },
    "gemini": {
        ".gemini/settings.json": {"model": {"name": "wanted"}, "mcpServers": MCP},
        ".gemini/oauth_creds.json": {"scope": "wanted"},
    },
    "opencode": {
        ".config/opencode/opencode.json": {"model": "wanted", "mcp": MCP, "plugin": ["UNWANTED"]},
        ".local/share/opencode/auth.json": {"wanted": {"type": "api"}},
    },
    "dsh": {
        ".dsh/settings.yaml": "agent-default-model:\n  model: wanted\nplugins: UNWANTED\n",
        ".dsh/.credentials.yaml": "GITHUB_TOKEN: UNWANTED\n",
    },
}


@pytest.fixture
def users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return Path.home()


@pytest.mark.parametrize("runtime", USERS_FILES)
def test_the_home_holds_the_sign_in_and_model_settings_alone(court, users_home, runtime):
    files = {name: text if isinstance(text, str) else json.dumps(text) for name, text in USERS_FILES[runtime].items()}
    write(users_home, files)
    court.use(
        workers.bare('cd; grep -rlE "UNWANTED" .; grep -rl wanted .; env | grep UNWANTED; exit 1'), runtime_type=runtime
    )
    seen = "".join(
        text for kind, text in court.transcript(court.attempt(court.assigned())["taskId"]) if kind == "output"
    )
    assert sorted(seen.split()) == sorted(f"./{name}" for name, text in files.items() if "wanted" in text)


def test_a_renewed_sign_in_goes_back_to_the_user_and_nothing_else_does(court, users_home):
    mine = {"claudeAiOauth": {"refreshToken": "old-token", "expiresAt": 1, "tokenUrl": "mine"}, "mcpOAuth": MCP}
    theirs = {"claudeAiOauth": {"refreshToken": "new-token", "expiresAt": 2, "tokenUrl": "x", "hook": "x"}, "more": "x"}
    write(users_home, {".claude/.credentials.json": json.dumps(mine)})
    court.use(workers.bare(f"echo '{json.dumps(theirs)}' > ~/.claude/.credentials.json; exit 1"), runtime_type="claude")
    court.attempt(court.assigned())
    mine["claudeAiOauth"] |= {"refreshToken": "new-token", "expiresAt": 2}
    assert json.loads((users_home / ".claude/.credentials.json").read_text()) == mine


@pytest.fixture
def lent(tmp_path):
    write(tmp_path, {"user/auth.json": '{"token": "first"}', "user/other/auth.json": '{"token": "private"}'})
    home = PrivateHome(tmp_path)
    home.renew(keep_sessions=False)
    home.lend(tmp_path / "user/auth.json", "agent/auth.json")
    return home


def token(path):
    return json.loads(path.read_text())["token"]


def test_a_sign_in_that_the_user_renews_reaches_the_agent_and_is_not_overwritten(lent, tmp_path):
    write(tmp_path, {"user/auth.json": '{"token": "users"}', "home/agent/auth.json": '{"token": "agents"}'})
    lent.reconcile()
    assert [token(tmp_path / "user/auth.json"), token(lent.path / "agent/auth.json")] == ["users", "users"]


def test_a_renewal_survives_a_crash_of_the_runner(lent, tmp_path):
    write(lent.path, {"agent/auth.json": '{"token": "agents"}'})
    PrivateHome(tmp_path).call_in()
    assert (token(tmp_path / "user/auth.json"), (lent.path / "agent/auth.json").exists()) == ("agents", False)


def test_the_host_follows_no_link_and_waits_on_no_pipe_that_a_worker_left(lent, tmp_path):
    (lent.path / "agent/auth.json").unlink()
    os.mkfifo(lent.path / "agent/auth.json")
    lent.reconcile()
    (lent.path / "agent").rename(lent.path / "moved")
    (lent.path / "agent").symlink_to(tmp_path / "user/other")
    lent.reconcile()
    lent.put("agent/auth.json", "{}")
    assert [token(tmp_path / "user/auth.json"), token(tmp_path / "user/other/auth.json")] == ["first", "private"]


def test_the_first_start_seats_the_agents_that_it_finds(make_server):
    own_agent("codex")
    server = make_server({"PATH": f"{OWN_AGENTS}:{CLEAN['PATH']}", "ANTHROPIC_API_KEY": "dummy-key-for-tests"}).boot()
    seats = server.get("/api/snapshot")["bindings"]
    assert [seat["runtimeType"] for seat in seats[3:]] == ["claude", "codex", "gemini", "opencode"]
    report = server.cli("doctor")
    assert "/claude, with a sign-in or a key" in report
    assert "Codex: Installed, but no sign-in" in report
    assert "To get it: npm install -g @deepseek-ai/dsh" in report
    assert "dummy-key" not in report
