"""Codex, by `codex exec`."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson
import tomli_w

from governance.executors import desk
from governance.executors.agent import (
    AgentExecutor,
    Json,
    Messages,
    Turn,
    blame,
    call_of,
    only,
    text_of,
    users_settings,
)
from governance.executors.base import Job
from governance.executors.desk import Ticket
from governance.executors.meter import amount
from governance.executors.transcript import Kind
from governance.rules.claims import Failed, Interrupted
from governance.rules.limits import Usage
from governance.workspace import files
from governance.workspace.environment import picked
from governance.workspace.homes import PrivateHome, secrets_in

MODEL_SETTINGS = (
    *("model", "model_provider", "model_providers", "model_reasoning_effort", "model_reasoning_summary"),
    *("model_verbosity", "model_context_window", "model_auto_compact_token_limit", "service_tier", "analytics"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
)
# Apps and plugins would reach the accounts that the user has connected to ChatGPT.
HEADLESS = {"check_for_update_on_startup": False, "features": {"apps": False, "plugins": False}}


class Codex(AgentExecutor):
    name = "codex"
    title = "Codex"
    program = ("codex",)
    install = "npm install -g @openai/codex"
    variables = ("CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL")

    def sign_ins(self) -> list[Path]:
        return [Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "auth.json")]

    def furnish(self, job: Job, more: Json | None = None) -> dict[str, str]:
        home, [sign_in] = job.cell.home, self.sign_ins()
        settings = users_settings(
            sign_in.with_name("config.toml"), (*MODEL_SETTINGS, "profile", "profiles"), tomllib.loads
        )
        settings |= only(settings.pop("profiles", {}).get(settings.pop("profile", None)), MODEL_SETTINGS)
        provider = settings.get("model_providers", {}).get(settings.get("model_provider"), {})
        settings["model_providers"] = {settings["model_provider"]: provider} if provider else {}
        home.put(".codex/config.toml", tomli_w.dumps(settings | HEADLESS | (more or {})))
        home.lend(sign_in, ".codex/auth.json")
        env = picked([provider.get("env_key", ""), *provider.get("env_http_headers", {}).values()])
        home.secrets.update(env.values(), secrets_in(provider | {"env_key": None}))
        if not sign_in.exists() and "CODEX_API_KEY" not in job.cell.env and "OPENAI_API_KEY" in job.cell.env:
            env["CODEX_API_KEY"] = job.cell.env["OPENAI_API_KEY"]
        return env

    @contextmanager
    def conversation(self, job: Job, ticket: Ticket) -> Iterator[Turn]:
        server = {"url": ticket.url, "http_headers": ticket.headers, "required": True, "startup_timeout_sec": 60}
        env = self.furnish(job, {"mcp_servers": {desk.SERVER_NAME: server}})
        # Its own sandbox cannot nest inside the host's when run as root, and would close the network.
        flags = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        flags += [f"--model={job.agent.model}"] if job.agent.model else []
        if job.session_id and not job.cell.home.find(f".codex/sessions/*/*/*/*-{job.session_id}.jsonl"):
            job.session_id = None

        def turn(text: str) -> Failed | Interrupted | None:
            resume = ["resume", job.session_id] if job.session_id else []
            with job.spawn([*self.command(job.agent), "exec", *resume, *flags, "-"], env) as child:
                messages = Messages(job, child)
                return _follow(job, messages.read(text.encode())) or messages.crash()

        yield turn


def _follow(job: Job, events: Iterator[Json]) -> Failed | Interrupted | None:
    logged: dict[Path, Usage] = {}
    before, trouble = _logged_usage(job.cell.home, logged), None
    for event in events:
        match event:
            case {"type": "thread.started"}:
                job.name_session(event.get("thread_id"))
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                job.transcript.add(Kind.TOOL, call_of("shell", item))
            case {"type": "item.started", "item": {"type": "mcp_tool_call"} as item}:
                job.transcript.add(Kind.TOOL, call_of(item.get("tool"), item.get("arguments")))
            case {"type": "item.completed", "item": {"type": "agent_message"} as item}:
                job.transcript.add(Kind.MESSAGE, text_of(item))
            case {"type": "item.completed", "item": {"type": "file_change"} as item}:
                job.transcript.add(Kind.TOOL, call_of("edit", item.get("changes")))
            case {"type": "item.completed", "item": dict(item)}:
                job.transcript.add(Kind.RESULT, text_of(item.get("aggregated_output") or item.get("result")))
            case {"type": "error"}:
                job.transcript.add(Kind.NOTE, text_of(event.get("message")))
            case {"type": "turn.failed", "error": dict(error)}:
                trouble = blame(text_of(error.get("message")))
        job.meter.report(_logged_usage(job.cell.home, logged) - before)
    return trouble


def _logged_usage(home: PrivateHome, logged: dict[Path, Usage]) -> Usage:
    """Its events give usage only when a turn ends, too late for a limit. Its session logs give it after each call."""
    for name in home.find(".codex/sessions/*/*/*/*.jsonl"):
        for line in files.read(home.path, name, -(1 << 16)).splitlines():
            with suppress(ValueError, LookupError, TypeError):
                if b'"total_token_usage"' in line:
                    total = orjson.loads(line)["payload"]["info"]["total_token_usage"]
                    logged[name] = Usage(amount(total["input_tokens"]), amount(total["output_tokens"]))
    return sum(logged.values(), Usage())
