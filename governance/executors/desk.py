"""The MCP server at which agents hand in their claims. It listens on loopback, inside the runner.

A ticket is the only Kingdom credential that a worker ever holds, and it is good for that execution's claim and its
team's tools alone.
"""

import math
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from governance.rules.claims import CLAIM_SCHEMA, NOT_TAKEN, TAKEN, Claimed, MalformedClaim, read_claim

SERVER_NAME = "kingdom"
TOOL = "submit_claim"
HOW_TO_CLAIM = f"End by calling the {TOOL} tool. Without it your work is not handed in."


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    call: Callable[[dict[str, Any]], str]  # it may block. A ValueError tells the agent what it did wrong.


@dataclass
class Ticket:
    url: str
    secret: str
    team_tools: Sequence[Tool] = ()
    claim: Claimed | None = None
    flaw: str | None = None  # what was wrong with the last claim that was turned down

    @property
    def tools(self) -> dict[str, Tool]:
        description = "Hand in your claim about the task. Call it once, as the last thing you do."
        return {tool.name: tool for tool in (Tool(TOOL, description, CLAIM_SCHEMA, self.hand_in), *self.team_tools)}

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.secret}"}

    def hand_in(self, raw: object) -> str:
        try:
            self.claim = read_claim(raw)
        except MalformedClaim as flaw:
            self.flaw = str(flaw)
            raise MalformedClaim(NOT_TAKEN.format(flaw)) from None
        return TAKEN


_tickets: dict[str, Ticket] = {}
_opening = threading.Lock()


@contextmanager
def ticket(team_tools: Sequence[Tool] = ()) -> Iterator[Ticket]:
    with _opening:
        url = _open_desk()
    issued = Ticket(url, secrets.token_urlsafe(32), team_tools)
    key = issued.headers["Authorization"]
    _tickets[key] = issued
    try:
        yield issued
    finally:
        del _tickets[key]


@cache
def _open_desk() -> str:
    """The port is open at once. The SDK takes a second to import, which passes while the agent starts."""
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_serve, args=[listener], name="claim desk", daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"


def _serve(listener: socket.socket) -> None:
    import anyio
    import uvicorn
    from mcp import types
    from mcp.server.lowlevel import Server
    from starlette.datastructures import Headers
    from starlette.responses import Response

    threads = anyio.CapacityLimiter(math.inf)  # every member of every team may be waiting at once

    def tools_of(context: Any) -> dict[str, Tool]:
        return _tickets[context.request.headers["authorization"]].tools

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        offered = tools_of(context).values()
        return types.ListToolsResult(
            tools=[
                types.Tool(name=each.name, description=each.description, input_schema=each.schema) for each in offered
            ]
        )

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in (offered := tools_of(context)):
                raise ValueError(f"The tools here are {', '.join(offered)}.")
            call = offered[params.name].call
            answer, refused = await anyio.to_thread.run_sync(call, params.arguments or {}, limiter=threads), False
        except ValueError as flaw:
            answer, refused = str(flaw), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=answer)], is_error=refused)

    server = Server(SERVER_NAME, on_list_tools=list_tools, on_call_tool=call_tool)
    tools = server.streamable_http_app(stateless_http=True, json_response=True)

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and Headers(scope=scope).get("authorization") not in _tickets:
            await Response(status_code=403)(scope, receive, send)
        else:
            await tools(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guarded, log_config=None, access_log=False, ws="none")).run([listener])
