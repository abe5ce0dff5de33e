"""Any agent that speaks the Agent Client Protocol."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import orjson

from governance.executors import desk
from governance.executors.agent import AgentExecutor, Json, Messages, Turn, blame, call_of, refused, text_of
from governance.executors.base import Job
from governance.executors.desk import Ticket
from governance.executors.meter import amount, dollars
from governance.executors.transcript import Kind
from governance.rules.claims import Failed, Interrupted
from governance.rules.limits import Usage
from governance.workspace.processes import Child, Cut

AUTH_REQUIRED = -32000
FAREWELL_SECONDS = 3


class Acp(AgentExecutor):
    name = "acp"
    title = "ACP agent"

    def launch(self, job: Job) -> tuple[list[str], dict[str, str], str | None]:
        """The command, its variables, and the model that is still to be chosen over the protocol."""
        return list(self.command(job.agent)), self.furnish(job), job.agent.model

    def logged_usage(self, job: Job) -> Usage | None:
        """All that the agent has used in this home, for one that does not say so over the protocol."""
        return None

    @contextmanager
    def conversation(self, job: Job, ticket: Ticket) -> Iterator[Turn]:
        argv, env, model = self.launch(job)
        with job.spawn(argv, env) as child, asyncio.Runner() as loop:
            session = Session(self, job, child, ticket, model)
            try:
                yield lambda text: loop.run(session.turn(text))
            finally:
                loop.run(session.close())


class Session:
    """Also the SDK's transport, so that the agent's output is read in bounded memory like any other's."""

    def __init__(self, executor: Acp, job: Job, child: Child, ticket: Ticket, model: str | None) -> None:
        self._executor, self._job, self._child, self._ticket, self._model = executor, job, child, ticket, model
        self._messages = Messages(job, child)
        self._incoming = (message for message in self._messages.read(None) if message)
        self._connection: Any = None
        self._ended, self._writing = asyncio.Event(), asyncio.Lock()
        self._prompting = False  # a session that is loaded replays its old updates
        self._used, self._cost, self._cost_before = Usage(), 0.0, 0.0
        self._logged_before: Usage | None = None
        self._calls: dict[str, Json] = {}

    async def send(self, message: Json) -> None:
        async with self._writing:
            await asyncio.to_thread(self._write, orjson.dumps(message) + b"\n")

    def _write(self, line: bytes) -> None:
        while line:
            line = line[self._child.stdin.write(line) :]

    async def receive(self) -> Json | None:
        message = await asyncio.to_thread(self._next_for_the_sdk)
        if message is None:
            self._ended.set()
        return message

    def _next_for_the_sdk(self) -> Json | None:
        for message in self._incoming:
            match message:
                case {"method": "session/update", "params": {"update": dict(update)}}:
                    if self._prompting:
                        self._note(update)
                case _:
                    return message
        return None

    async def close(self) -> None:
        """Give the agent a moment to save its session."""
        if connection := self._connection:
            self._connection = None
            self._child.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), FAREWELL_SECONDS)
            self._child.let_go()
            await connection.close()

    async def turn(self, text: str) -> Failed | Interrupted | None:
        from acp import RequestError

        try:
            if self._connection is None:
                await self._open()
            self._used, self._cost_before = Usage(), self._cost
            self._logged_before = self._executor.logged_usage(self._job)
            self._prompting = True
            reply = await self._ask(
                "session/prompt", sessionId=self._job.session_id, prompt=[{"type": "text", "text": text}]
            )
        except RequestError as error:
            words = f"{error.code} {error} {orjson.dumps(error.data).decode() if error.data else ''}"
            return refused(words) if error.code == AUTH_REQUIRED else blame(words)
        except ConnectionError:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), FAREWELL_SECONDS)
            self._child.let_go()
            return self._messages.crash() or Failed("The agent exited in the middle of its turn.")
        if isinstance(usage := reply.get("usage"), dict):
            written = amount(usage.get("outputTokens"))
            self._used = Usage(
                max(amount(usage.get("totalTokens")) - written, amount(usage.get("inputTokens"))), written
            )
        self._report()
        return None

    async def _ask(self, method: str, **params: Any) -> Json:
        reply = await self._connection.send_request(method, params)
        return reply if isinstance(reply, dict) else {}

    async def _open(self) -> None:
        from acp import PROTOCOL_VERSION, RequestError
        from acp.connection import Connection

        job, self._connection = self._job, Connection(self._answer, self)
        greeting = await self._ask("initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities={})
        able = greeting.get("agentCapabilities") or {}
        if not (able.get("mcpCapabilities") or {}).get("http"):
            raise Cut(Interrupted("cannot-launch", "The agent takes no MCP server over HTTP, so it could not claim."))
        headers = [{"name": name, "value": value} for name, value in self._ticket.headers.items()]
        server = {"type": "http", "name": desk.SERVER_NAME, "url": self._ticket.url, "headers": headers}
        place, session = {"cwd": str(job.cell.folder), "mcpServers": [server]}, None
        resumes = "resume" in (able.get("sessionCapabilities") or {})
        if job.session_id and (resumes or able.get("loadSession")):
            with suppress(RequestError):
                session = await self._ask(
                    f"session/{'resume' if resumes else 'load'}", sessionId=job.session_id, **place
                )
        if session is None:
            job.session_id = None
            session = await self._ask("session/new", **place)
            job.name_session(session.get("sessionId"))
        if self._model:
            await self._choose_model(session.get("configOptions") or [])

    async def _choose_model(self, options: list[Json]) -> None:
        from acp import RequestError

        option = next((each for each in options if "model" in (each.get("category"), each.get("id"))), {})
        offered = [
            choice.get("value") for group in option.get("options", []) for choice in group.get("options", [group])
        ]
        with suppress(RequestError):
            if self._model in offered:
                choice = {"configId": option["id"], "value": self._model}
                await self._ask("session/set_config_option", sessionId=self._job.session_id, **choice)
                return
        raise Cut(Interrupted("model-unavailable", f"The agent does not offer the model {self._model}."))

    async def _answer(self, method: str, params: Any, is_notification: bool) -> Json | None:
        """Everything is allowed, since the host confines the agent and nobody is there to ask."""
        from acp import RequestError

        if is_notification:
            return None
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        by_kind = {option["kind"]: option["optionId"] for option in params["options"]}
        chosen = by_kind.get("allow_once") or by_kind.get("allow_always")
        return {"outcome": {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}}

    def _note(self, update: Json) -> None:
        transcript = self._job.transcript
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                transcript.stream(Kind.MESSAGE, text_of(update.get("content")))
            case "tool_call" | "tool_call_update" as kind:
                key = str(update.get("toolCallId"))
                call = self._calls.setdefault(key, {})
                call.update((name, value) for name, value in update.items() if value)
                if call.get("status", "pending") != "pending" and not call.get("shown"):
                    call["shown"] = True
                    transcript.add(Kind.TOOL, call_of(call.get("title"), call.get("rawInput")))
                if call.get("status") in ("completed", "failed"):
                    transcript.add(Kind.RESULT, text_of(self._calls.pop(key).get("content")))
                if kind == "tool_call":
                    self._report()
            case "usage_update":
                # `used` is the size of the context, all of which a call reads. The turn's own total replaces this sum.
                self._used += Usage(amount(update.get("used")))
                if isinstance(cost := update.get("cost"), dict) and cost.get("currency") == "USD":
                    self._cost = dollars(cost.get("amount"))
                self._report()

    def _report(self) -> None:
        if self._logged_before is None:
            self._job.meter.report(replace(self._used, cost_usd=self._cost - self._cost_before))
            return
        with suppress(Cut):
            logged = self._executor.logged_usage(self._job)
            if logged and logged.tokens > self._logged_before.tokens:
                self._job.meter.report(logged - self._logged_before)
