"""The ASGI front. Django runs behind it as WSGI, which is several times cheaper than Django's own ASGI handler.

When Django marks an answer as "nothing yet", the front keeps the request on the event loop and asks again when the
ledger moves. So waiting takes no thread, and each answer has been through Django's checks of the caller.
"""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import unquote

import orjson
from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import reverse

from governance.bells import Bell, Listener
from stage.api.transport import failure
from stage.holding import HOLD, THEN

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

THREADS = 8
LARGEST_UPLOAD = 2 << 30
LOOK_AGAIN_SECONDS = 10  # a ring can be lost
_TOOLS_IN_USE = settings.KINGDOM_HOME / "tools-in-use"
_HOLD, _THEN = _ORDERS = [name.lower().encode() for name in (HOLD, THEN)]


class Front:
    def __init__(self) -> None:
        self._django: Any = WSGIMiddleware(get_wsgi_application(), workers=THREADS)  # type: ignore[arg-type]
        self._moved = asyncio.Event()
        self._closing = False
        self._uploads = reverse("send-upload")

    def listen(self) -> None:
        listener = Listener(Bell.LEDGER)
        asyncio.get_running_loop().add_reader(listener.fileno(), self._wake, listener)
        if _TOOLS_IN_USE.exists():  # Codex waits only a second for a server's tools
            threading.Thread(target=_tool_server, daemon=True).start()

    def release(self) -> None:
        """Answer every held request now, so that the server can stop."""
        self._closing = True
        self._moved.set()

    def _wake(self, listener: Listener) -> None:
        listener.clear()
        moved, self._moved = self._moved, asyncio.Event()
        moved.set()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["path"] == self._uploads and _declared_size(scope) <= LARGEST_UPLOAD:
            await self._django(scope, receive, send)  # Django turns a stranger away before it reads the body
        elif scope["path"] == self._uploads:
            await _refuse(send, 413, "INVALID_BODY", "An upload may have at most 2 GB. Use `kingdom import`.")
        elif scope["path"] in ("/mcp", "/mcp/"):
            await self._serve_tools(scope, receive, send)
        elif (body := await _read_body(scope, receive)) is not None:
            await self._answer(scope, body, receive, send)

    async def _serve_tools(self, scope: Message, receive: Receive, send: Send) -> None:
        passed = [pair for pair in scope["headers"] if pair[0] in (b"host", b"origin", b"authorization")]

        async def call(path: str, body: object) -> list[Message]:
            sent: list[Message] = []

            async def keep(message: Message) -> None:
                sent.append(message)

            inner = {"path": f"/api/{unquote(path)}", "query_string": b"", "method": "GET" if body is None else "POST"}
            inner_scope = scope | inner | {"headers": [*passed, (b"x-kingdom-client", b"mcp")]}
            await self._answer(inner_scope, json.dumps(body).encode(), asyncio.Future, keep)
            return sent

        async def ask(path: str, body: object) -> Any:
            return orjson.loads(b"".join(message.get("body", b"") for message in await call(path, body)))

        if (greeting := await call("me", None))[0]["status"] != 200:
            for message in greeting:
                await send(message)
        elif scope["method"] != "POST":
            await _refuse(send, 405, "METHOD_NOT_ALLOWED", "This server keeps no session, so it takes only POST.")
        else:
            tools = await asyncio.to_thread(_tool_server)
            await tools.serve_http(ask, scope, receive, send)

    async def _answer(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        clock = asyncio.get_running_loop().time
        arrived = clock()
        while True:
            moved = self._moved  # taken before asking, so that no change falls between the answer and the wait
            held = await self._ask(scope, body, send)
            if not held:
                return
            headers = dict(held[0]["headers"])
            left = arrived + float(headers[_HOLD]) - clock()
            if left <= 0 or self._closing:
                held[0]["headers"] = [pair for pair in held[0]["headers"] if pair[0] not in _ORDERS]
                for message in held:
                    await send(message)
                return
            if not await _wait(moved, receive, min(left, LOOK_AGAIN_SECONDS)):
                return
            if _THEN in headers:
                path = headers[_THEN]
                scope, body = scope | {"method": "GET", "path": path.decode(), "raw_path": path}, b""

    async def _ask(self, scope: Message, body: bytes, send: Send) -> list[Message]:
        """Pass Django's answer on, unless it asks to be held. Then return it."""
        held: list[Message] = []

        async def give_body() -> Message:
            return {"type": "http.request", "body": body}

        async def pass_on(message: Message) -> None:
            if held or any(name == _HOLD for name, _ in message.get("headers", ())):
                held.append(message)
            else:
                await send(message)

        headers = [pair for pair in scope["headers"] if pair[0] not in (b"content-length", b"transfer-encoding")]
        headers.append((b"content-length", b"%d" % len(body)))
        await self._django(scope | {"headers": headers}, give_body, pass_on)
        return held


@cache
def _tool_server() -> ModuleType:
    """The SDK takes half a second and 40 MB to import, so only a home whose tools are called loads it."""
    with suppress(OSError):
        _TOOLS_IN_USE.touch()
    return import_module("kingdom_site.tool_server")


def _declared_size(scope: Message) -> int:
    return int(dict(scope["headers"]).get(b"content-length", 0))


async def _refuse(send: Send, status: int, code: str, message: str) -> None:
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": failure(status, code, message).content})


async def _read_body(scope: Message, receive: Receive) -> bytes | None:
    """Read it here, so that a slow client holds no thread. It is cut just past the limit, for Django to refuse."""
    body = bytearray()
    while len(body) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body)


async def _wait(moved: asyncio.Event, receive: Receive, seconds: float) -> bool:
    """Wait for the ledger to move, and say whether the client is still there."""
    change, hang_up = asyncio.ensure_future(moved.wait()), asyncio.ensure_future(receive())
    try:
        done, _ = await asyncio.wait([change, hang_up], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return hang_up not in done
    finally:
        change.cancel()
        hang_up.cancel()
