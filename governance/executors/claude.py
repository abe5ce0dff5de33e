"""Claude Code, in its headless mode."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import orjson

from governance.executors import desk
from governance.executors.agent import (
    AgentExecutor,
    Json,
    Messages,
    Turn,
    blame,
    call_of,
    refused,
    text_of,
    users_settings,
)
from governance.executors.base import Job
from governance.executors.desk import Ticket
from governance.executors.meter import amount, dollars
from governance.executors.transcript import Kind
from governance.rules import limits
from governance.rules.claims import Failed, Interrupted
from governance.rules.limits import Usage
from governance.workspace import files

MODEL_SETTINGS = ("model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled", "apiKeyHelper", "env")
ACCOUNT = ("oauthAccount", "primaryApiKey", "userID", "hasCompletedOnboarding")
NEED_A_PERSON = "AskUserQuestion,EnterPlanMode,EnterWorktree,CronCreate,ScheduleWakeup"
# IS_SANDBOX lets it skip its own permission prompts under root. The host does the confining.
HEADLESS = {"IS_SANDBOX": "1", "ENABLE_TOOL_SEARCH": "false", "DISABLE_AUTOUPDATER": "1"}


class Claude(AgentExecutor):
    name = "claude"
    title = "Claude Code"
    program = ("claude",)
    install = "npm install -g @anthropic-ai/claude-code"
    variables = (
        *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_MAX_*", "CLAUDE_CODE_DISABLE_*"),
        *(
            "CLAUDE_CODE_SUBAGENT_MODEL",
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_REGION",
            "API_TIMEOUT_MS",
            "DISABLE_TELEMETRY",
        ),
    )

    def _folder(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")

    def sign_ins(self) -> list[Path]:
        return [self._folder() / ".credentials.json"]

    def furnish(self, job: Job) -> dict[str, str]:
        home, folder = job.cell.home, self._folder()
        settings = users_settings(folder / "settings.json", MODEL_SETTINGS, orjson.loads)
        patterns = (*self.variables, "*_PROXY")
        env = settings.pop("env", None) or {}
        settings["env"] = {name: env[name] for name in env if any(fnmatchcase(name, each) for each in patterns)}
        home.put(".claude/settings.json", settings)
        account = (folder if "CLAUDE_CONFIG_DIR" in os.environ else Path.home()) / ".claude.json"
        home.put(".claude.json", users_settings(account, ACCOUNT, orjson.loads))
        home.lend(self.sign_ins()[0], ".claude/.credentials.json", only="claudeAiOauth")
        return HEADLESS | {"CLAUDE_CODE_TMPDIR": job.cell.env["TMPDIR"]}

    @contextmanager
    def conversation(self, job: Job, ticket: Ticket) -> Iterator[Turn]:
        env, home = self.furnish(job), job.cell.home
        server = {"type": "http", "url": ticket.url, "headers": ticket.headers}
        argv = [
            *self.command(job.agent),
            *("--print", "--output-format", "stream-json", "--verbose", "--setting-sources", "user,project"),
            *(
                "--strict-mcp-config",
                f"--mcp-config={home.put('mcp.json', {'mcpServers': {desk.SERVER_NAME: server}})}",
            ),
            *("--permission-mode", "bypassPermissions", f"--disallowedTools={NEED_A_PERSON}"),
            *([f"--model={job.agent.model}"] if job.agent.model else []),
        ]
        if job.session_id and not home.find(f".claude/projects/*/{job.session_id}.jsonl"):
            job.session_id = None

        def turn(text: str) -> Failed | Interrupted | None:
            # It reports cost only at the end, and for the whole session, so it has to keep to that limit itself.
            paid = _paid_so_far(job)
            budget = f"--max-budget-usd={paid + max(job.meter.dollars_left, 0.0001):.4f}"
            resume = [f"--resume={job.session_id}"] if job.session_id else []
            with job.spawn([*argv, budget, *resume], env) as child:
                messages = Messages(job, child)
                return _follow(job, paid, messages.read(text.encode())) or messages.crash()

        yield turn


def _paid_so_far(job: Job) -> float:
    with suppress(ValueError):
        return dollars(float(files.read(job.cell.home.path, f"cost-of-{job.session_id}")))
    return 0


def _follow(job: Job, paid: float, events: Iterator[Json]) -> Failed | Interrupted | None:
    by_message: dict[str, Usage] = {}
    used, trouble = Usage(), None
    for event in events:
        match event:
            case {"type": "system", "subtype": "init"}:
                job.name_session(event.get("session_id"))
            case {"type": "system", "subtype": "api_retry"}:
                job.transcript.add(Kind.NOTE, f"The provider answered {event.get('error_status')}. Trying again.")
                # Left alone it tries for minutes. The first 401 may only mean that its sign-in needs renewing.
                if event.get("error_status") in (401, 403) and amount(event.get("attempt")) > 1:
                    return refused(f"{event['error_status']} {event.get('error')}")
            case {"type": "assistant" | "user", "message": {"content": list(blocks)} as message}:
                _record(job, blocks)
                if "usage" in message:  # each block of a message repeats its usage
                    latest, key = _usage(message["usage"]), str(message.get("id"))
                    used, by_message[key] = used + latest - by_message.get(key, Usage()), latest
                    job.meter.report(used)
            case {"type": "result"}:
                used = max(used, _usage(event.get("usage")), key=lambda usage: usage.tokens)
                cost = dollars(event.get("total_cost_usd"))
                job.cell.home.put(f"cost-of-{job.session_id}", str(cost))
                job.meter.report(replace(used, cost_usd=cost - paid if cost >= paid else cost))
                trouble = _trouble(job, event)
    return trouble


def _trouble(job: Job, result: Json) -> Failed | Interrupted | None:
    if result.get("subtype") == "error_max_budget_usd":
        return limits.spent(job.meter.limits, "cost_usd")
    if not result.get("is_error"):
        return None
    words, status = (
        text_of(result.get("result") or result.get("errors") or result.get("subtype")),
        result.get("api_error_status"),
    )
    if status == 404:
        return Interrupted("model-unavailable", words)
    return blame(f"{status} {words}" if status else words)


def _usage(reported: object) -> Usage:
    counts = reported if isinstance(reported, dict) else {}
    read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(sum(amount(counts.get(name)) for name in read), amount(counts.get("output_tokens")))


def _record(job: Job, blocks: list[Json]) -> None:
    for block in blocks:
        match block:
            case {"type": "text"}:
                job.transcript.add(Kind.MESSAGE, text_of(block))
            case {"type": "tool_use"}:
                job.transcript.add(Kind.TOOL, call_of(block.get("name"), block.get("input")))
            case {"type": "tool_result"}:
                job.transcript.add(Kind.RESULT, text_of(block))
