"""The agent tools: their rules in this process, and MCP with the SDK's client and real agents."""

import html
import json
import os
import re
import subprocess
import sys

import anyio
import json5
import psutil
import pytest
from mcp import Client, StdioServerParameters

from kingdom_site import tool_server
from stage.tools.recipes import recipes
from tests.conftest import CLEAN
from tests.support import runtimes, workers
from tests.support.machine import OWN_AGENTS, ROOT, eventually, own_agent
from tests.support.model import MockModel

ID = "[0-9a-f-]{36}"


def test_no_tool_takes_a_command_or_confirms_a_permission(court):
    offered = court.get("/api/tools")["results"]
    assert [sum(tool["name"].startswith(kind) for tool in offered) for kind in ("kingdom_", "task_board_")] == [14, 8]
    names = set(re.findall(r'"(\w+)": {', json.dumps([tool["inputSchema"] for tool in offered])))
    assert not names & {"command", "checks", "setup", "env", "runtime_type", "endpoint", "digest"}
    for name, arguments in {
        "kingdom_plan_task": {"title": "x", "checks": [{"name": "a", "command": "id"}]},
        "kingdom_bind_role": {"role_type": "WORKER", "command": ["id"]},
        "kingdom_create_territory": {"name": "South", "setup": "id"},
    }.items():
        assert "is not a parameter" in court.tool(name, **arguments)["message"]
    task_id = court.tool("task_board_create", title="Bold", permission="danger-full-access")["task"]["id"]
    refusal = court.tool("task_board_run", taskId=task_id)
    assert (refusal["code"], "No tool can" in refusal["next"]) == ("confirmation-required", True)
    assert court.task(task_id)["status"] == "CREATED"


def test_a_tool_is_limited_by_the_tokens_roles(court):
    planner, task_id = court.token_for("CHANCELLOR"), court.in_review()
    assert court.tool("kingdom_plan_task", planner, title="x")["ok"]
    assert (
        court.tool("kingdom_review_task", planner, task_id=task_id, decision="accept")["code"]
        == "UNAUTHORIZED_PRINCIPAL"
    )
    assert not court.tool("task_board_create", planner, title="Half", schedule={"cron": "0 9 * * *"})["ok"]
    assert court.tool("task_board_list", query="half")["total"] == 0


def test_the_governing_tools_set_up_look_and_control(court):
    south = court.tool("kingdom_create_territory", name="South")["territory"]["territoryId"]
    court.tool("kingdom_bind_role", role_type="supervisor", role_name="Second")
    assert court.tool("kingdom_plan_task", title="x")["next"] == "See kingdom_list_territories."
    court.planned(territory_id=court.territory_id)
    execution_id = court.start(task_id := court.assigned(territory_id=south))
    assert (
        court.tool("kingdom_execution_control", execution_id=execution_id, action="pause")["execution"]["state"]
        == "PAUSED"
    )
    assert [task["taskId"] for task in court.tool("kingdom_list_tasks", status="running")["tasks"]] == [task_id]
    assert court.tool("kingdom_init")["kingdom"]["name"] == "Test Kingdom"
    assert court.tool("kingdom_status")["counts"]["running"] == 1
    assert court.tool("kingdom_list_bindings")["bindings"][-1]["roleName"] == "Second"
    assert court.tool("kingdom_snapshot")["territories"] == court.tool("kingdom_list_territories")["territories"]


def test_the_board_tools_speak_the_boards_words(court):
    made = court.tool("task_board_create", title="Root", mode="Worker", tags=[{"name": "a", "promptPrefix": "Hush"}])[
        "task"
    ]
    root, child = made["id"], court.tool("task_board_create", title="Child", prompt="a needle")["task"]["id"]
    assert (made["mode"], made["status"], made["workspaceId"]) == (court.worker, "todo", court.territory_id)
    assert court.tool("task_board_set_parent", taskId=child, parentId=root)["task"]["parentId"] == root
    cleared = court.tool("task_board_update", taskId=root, mode="", tags=[], goalRun=False)["task"]
    assert ("mode" in cleared, "tags" in cleared, cleared["goalRun"]) == (False, False, False)
    for query, found in [({"query": "NEEDLE"}, [child]), ({"rootsOnly": True}, [root]), ({"status": "backlog"}, [])]:
        assert [task["id"] for task in court.tool("task_board_list", **query)["tasks"]] == found
    assert [each["taskId"] for each in court.tool("task_board_run", taskId=root)["started"]] == [root, child]
    court.tool("task_board_manage", taskId=root, action="settle")
    assert court.tool("task_board_get", taskId=root)["task"]["subtasks"][0]["latestExecution"]["state"] == "ABORTED"
    court.do("task.abandon", task_id=child)
    assert court.tool("task_board_run", taskId=child, rerun=True)["started"][0]["taskId"] != child
    nightly = court.tool("task_board_create", title="Nightly", schedule={"enabled": True, "cron": "0 3 * * *"})["task"]
    assert (
        court.tool("task_board_schedule", taskId=nightly["id"], timeZone="Asia/Tokyo")["schedule"]["nextRunAt"][11:13]
        == "18"
    )
    for name, arguments, code in [
        ("get", {"taskId": "nothing"}, "task-not-found"),
        ("create", {"title": " "}, "title-required"),
        ("create", {"title": "x", "mode": "nobody"}, "create-failed"),
        ("update", {"taskId": root}, "nothing-to-change"),
        ("manage", {"taskId": root, "action": "move-done"}, "unknown-action"),
        ("manage", {"taskId": root, "action": "delete"}, "refused"),
    ]:
        assert court.tool(f"task_board_{name}", **arguments)["code"] == code
    assert court.tool("task_board_manage", taskId=nightly["id"], action="delete")["taskId"] == nightly["id"]


def test_a_board_tool_changes_what_really_holds_whatever_the_handover_said(court):
    task_id = court.planned(handover={"permission": "danger-full-access", "territory_id": court.territory_id})
    assert court.tool("task_board_get", taskId=task_id)["task"]["permission"] == "danger-full-access"
    court.do("task.update", task_id=task_id, territory_id=(south := court.territory("South")))
    court.tool("task_board_update", taskId=task_id, permission="read-only", mode="Worker")
    detail = court.detail(task_id)
    assert (detail["permission"]["level"], detail["task"]["territoryId"]) == ("read-only", south)


def test_a_result_is_bounded_and_says_so(court):
    task_id = court.planned("字" * 500, description="x" * 100_000, prompt="字" * 100_000)
    for _ in range(60):
        court.planned("字" * 500, description="字" * 1000, parent_task_id=task_id)
    for name, arguments in {
        "task_board_get": {"taskId": task_id},
        "kingdom_task_detail": {"task_id": task_id},
        "task_board_list": {},
        "kingdom_snapshot": {},
    }.items():
        result = court.tool(name, **arguments)
        assert (result["truncated"], task_id in str(result) or name == "kingdom_snapshot") == (True, True)
        assert len(json.dumps(result, ensure_ascii=False, separators=",:").encode()) < 48_100


def test_a_long_start_reports_progress_and_then_says_how_to_go_on_waiting(court, monkeypatch):
    monkeypatch.setattr(tool_server, "LONGEST_WAIT", 0.2)
    task_id, heard = court.assigned(), []

    async def ask(path, body):
        return (
            await anyio.to_thread.run_sync(
                lambda: court.request("POST", f"/api/{path}", json.dumps(body), court.headers())[1]
            )
            if body is not None
            else {"results": []}
        )

    async def hear(progress, total, message):
        heard.append(message)

    async def start():
        async with Client(tool_server.tool_server(ask)) as client:
            return await client.call_tool("kingdom_start_task", {"task_id": task_id}, progress_callback=hear)

    result = anyio.run(start).structured_content
    assert (set(heard), "wait: true" in result["next"]) == ({"Attempt 1 is STARTING."}, True)


@pytest.mark.anywhere
def test_over_stdio_a_start_waits_for_the_evidence_and_a_token_is_needed(server, repo):
    server.use(workers.shell("sleep 0.5; touch made"))
    territory_id = server.territory("Repo", repo, checks=[{"name": "made", "command": "sleep 0.5; test -f made"}])
    env = CLEAN | {"KINGDOM_URL": server.url, "KINGDOM_TOKEN": server.token_for("SUPERVISOR")}
    task_id = server.assigned(territory_id=territory_id)

    async def start():
        async with Client(
            StdioServerParameters(command=sys.executable, args=[str(ROOT / "manage.py"), "mcp"], env=env)
        ) as client:
            return await client.list_tools(), await client.call_tool("kingdom_start_task", {"task_id": task_id})

    offered, result = anyio.run(start)
    assert (len(offered.tools), result.is_error) == (22, False)
    assert result.structured_content["task"]["latestClaim"]["evidence"]["verdict"] == "supported"
    assert "Set KINGDOM_TOKEN" in server.run("mcp").stderr

    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    for headers, status in [
        ({}, 401),
        ({"Cookie": server.cookie}, 401),
        (server.headers() | {"Origin": "http://a.example"}, 403),
    ]:
        assert server.request("POST", "/mcp", call, headers)[0] == status


@pytest.mark.anywhere
def test_a_server_whose_tools_were_called_has_them_loaded_before_the_next_call(server):
    def has_the_sdk():
        return any("cryptography" in each.path for each in psutil.Process(server.process.pid).memory_maps())

    assert not has_the_sdk()
    server.request("POST", "/mcp", "{}", server.headers())
    server.stop()
    server.boot()
    eventually(has_the_sdk)


AGENTS = {
    "claude": ("Claude Code", "claude --print --allowedTools mcp__kingdom -- Govern"),
    "codex": (
        "Codex",
        "codex exec -c mcp_servers.kingdom.required=true "
        "--skip-git-repo-check --dangerously-bypass-approvals-and-sandbox Govern",
    ),
    "gemini": ("Gemini CLI", "gemini --model gemini-2.5-pro --approval-mode yolo --prompt Govern"),
    "opencode": ("OpenCode", "opencode run Govern"),
}


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.anywhere
def test_a_real_agent_set_up_by_the_pasted_line_takes_a_task_to_done(server, tmp_path, name):
    def about_the_task(tool, **more):
        return lambda request: {"tool": tool, "args": {"task_id": re.search(rf"taskId\W+({ID})", request)[1], **more}}

    script = [
        {"tool": "kingdom_plan_task", "args": {"title": "By an agent"}},
        about_the_task("kingdom_assign_task"),
        about_the_task("kingdom_start_task"),
        about_the_task("kingdom_review_task", decision="ACCEPT"),
        {"text": "It is done."},
    ]
    own_agent(name)
    [line] = [recipe.text for recipe in recipes(f"{server.url}/mcp") if recipe.agent == AGENTS[name][0]]
    line = re.sub(r"\bTOKEN\b", server.token_for("CHANCELLOR", "SUPERVISOR", name="agent"), line)
    (tmp_path / "work").mkdir()
    with MockModel(script) as model:
        env = CLEAN | getattr(runtimes, name)(tmp_path / "home", model.url)[0] | {"HOME": str(tmp_path / "home")}
        env |= {"PATH": f"{OWN_AGENTS}{os.pathsep}{CLEAN['PATH']}", "ENABLE_TOOL_SEARCH": "false"}
        env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
        if name == "gemini":
            settings = json5.loads((file := tmp_path / "home/.gemini/settings.json").read_text())
            file.write_text(json.dumps(settings | {"security": {"auth": {"selectedType": "gemini-api-key"}}}))
        done = subprocess.run(
            f"{line} && {AGENTS[name][1]}",
            shell=True,
            env=env,
            cwd=tmp_path / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
    assert [task["status"] for task in server.get("/api/tasks")["results"]] == ["DONE"], done
    assert server.get("/api/snapshot")["recentEvents"][0]["caller"].startswith("token agent")


def test_the_manual_gives_the_same_lines_as_the_settings_page(court):
    manual, page = (ROOT / "docs/tools.md").read_text(), court.signed_in().get("/settings/tokens").text
    assert all(recipe.text in manual for recipe in recipes("http://127.0.0.1:8420/mcp"))
    assert all(recipe.text in html.unescape(page) for recipe in recipes("http://localhost/mcp"))
