"""DeepSeek Harness, in its headless profile. It prints only its last message, so the host follows its session log."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from governance.executors import desk
from governance.executors.agent import AgentExecutor, Json, Messages, Turn, blame, only, text_of, users_settings
from governance.executors.base import Job
from governance.executors.desk import Ticket
from governance.executors.meter import amount
from governance.executors.streams import Lines
from governance.executors.transcript import Kind
from governance.rules.claims import Failed, Interrupted
from governance.rules.limits import Usage
from governance.workspace import files
from governance.workspace.environment import assignments

ARGUMENT_LIMIT = 100_000  # Linux takes 128 KiB in one argument
DEFAULT_MODEL = "agent-default-model"


def users_folder() -> Path:
    return Path(os.environ.get("DSH_HOME") or Path.home() / ".dsh")


def tools_patch(url: str, headers: dict[str, str]) -> Json:
    server = {"serverName": desk.SERVER_NAME, "transport": "streamable-http", "url": url, "headers": headers}
    return {"insert": [{"id": "mcp-kingdom", "name": "@deepseek-ai/dsh-mcp-client", "config": server}]}


class Dsh(AgentExecutor):
    name = "dsh"
    title = "DeepSeek Harness"
    program = ("dsh",)
    install = "npm install -g @deepseek-ai/dsh"
    variables = ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL")
    can_continue = False

    def sign_ins(self) -> list[Path]:
        return [users_folder() / ".credentials.yaml", users_folder() / ".env"]

    def furnish(self, job: Job) -> dict[str, str]:
        import yaml

        home, (credentials, dotenv) = job.cell.home, self.sign_ins()
        sections = (DEFAULT_MODEL, "llm-deepseek", "llm-pi-ai")
        settings = users_settings(dotenv.with_name("settings.yaml"), sections, yaml.safe_load)
        if job.agent.model:
            provider = settings.get(DEFAULT_MODEL, {}).get("provider", "deepseek-official")
            settings[DEFAULT_MODEL] = {"provider": provider, "model": job.agent.model}
        home.put(".dsh/settings.yaml", settings)  # JSON is YAML
        wanted = [*self.variables, *orjson.dumps(settings).decode().split('"')]
        home.put(".dsh/.credentials.yaml", users_settings(credentials, wanted, yaml.safe_load))
        home.note_secrets(assignments(dotenv))
        home.put(".dsh/.env", "".join(f"{name}={text}\n" for name, text in only(assignments(dotenv), wanted).items()))
        return {"DSH_PERMISSION_MODE": "danger-full-access"}  # the host does the confining

    @contextmanager
    def conversation(self, job: Job, ticket: Ticket) -> Iterator[Turn]:
        env, home, job.session_id = self.furnish(job), job.cell.home, None
        files.remove_tree(home.path / "log")
        patch = [
            {"id": "session-persistence-jsonl", "config": {"root": str(home.path / "log"), "compression": "none"}},
            tools_patch(ticket.url, ticket.headers),
        ]
        argv = [*self.command(job.agent), "--profile", "headless", "--patch", str(home.put("patch.yml", patch))]

        def turn(text: str) -> Failed | Interrupted | None:
            if len(text.encode()) > ARGUMENT_LIMIT:
                text = f"Your task is in the file {home.put('task.md', text)}. Read all of it, and do as it says."
            log = SessionLog(job)
            with job.spawn([*argv, text], env) as child:
                messages = Messages(job, child)
                for _ in messages.read(b""):
                    log.catch_up()
                log.catch_up()
                crash = messages.crash()
            error = messages.last_words.rpartition("dsh: ")[2]
            return blame(error) if crash and "dsh: " in messages.last_words else crash

        yield turn


class SessionLog:
    def __init__(self, job: Job) -> None:
        self._job, self._used = job, Usage()
        self._offsets: dict[Path, int] = defaultdict(int)
        self._lines: dict[Path, Lines] = defaultdict(Lines)

    def catch_up(self) -> None:
        home = self._job.cell.home
        for name in home.find("log/*/*/session.jsonl"):
            while not self._job.cell.leash.cause and (chunk := files.read(home.path, name, self._offsets[name])):
                self._offsets[name] += len(chunk)
                self._job.meter.heard()
                for line in self._lines[name].add(chunk).splitlines():
                    with suppress(orjson.JSONDecodeError):
                        self._note(orjson.loads(line))

    def _note(self, record: Json) -> None:
        transcript = self._job.transcript
        match record:
            case {"type": "assistant/message", "data": {"message": message, "usage": dict(usage)}}:
                transcript.add(Kind.MESSAGE, text_of(message))
                read = sum(amount(usage.get(name)) for name in ("inputTokens", "cacheReadTokens", "cacheWriteTokens"))
                self._used += Usage(read, amount(usage.get("outputTokens")))
                self._job.meter.report(self._used)
            case {"type": "tool/call", "data": {"name": name, "arguments": arguments}}:
                transcript.add(Kind.TOOL, f"{name} {arguments}")
            case {"type": "tool/result", "data": {"message": message}}:
                transcript.add(Kind.RESULT, text_of(message))
