"""The web server, and the processes that it keeps running beside it."""

import asyncio
import logging
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence

import uvicorn

from governance.runtime.endurance import collect_less_often, repeat
from kingdom_site.front import Front
from stage.extensions.keeper import Keeper

log = logging.getLogger(__name__)


class Companion:
    """It ends by itself when its stdin closes, so it cannot outlive the server even if that is killed."""

    def __init__(self, *arguments: str, sharing: Sequence[int] = ()) -> None:
        self._arguments, self._sharing = arguments, sharing
        self._closing = threading.Event()
        self._turn = threading.Lock()
        self._process = self._launch()
        threading.Thread(target=self._supervise, name=f"{arguments[0]} watch", daemon=True).start()

    def _launch(self) -> subprocess.Popen[bytes]:
        # -P: a project in the current folder must not stand in for Kingdom's own modules.
        argv = [sys.executable, "-P", "-m", "kingdom_site", *self._arguments]
        return subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=self._sharing)

    def _supervise(self) -> None:
        while True:
            status = self._process.wait()
            if self._closing.wait(1):
                return
            with self._turn:
                if not self._closing.is_set():
                    log.warning("The %s process ended with status %s, and is started again", self._arguments[0], status)
                    self._process = self._launch()

    def close(self) -> None:
        with self._turn:
            self._closing.set()
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()


class Server(uvicorn.Server):
    def __init__(self, companions: Sequence[Companion] = ()) -> None:
        """The one that has companions also keeps the extensions running."""
        self._front, self._companions, self._stop = Front(), companions, threading.Event()
        config = uvicorn.Config(
            self._front,
            interface="asgi3",
            loop="asyncio",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would record sign-in links
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._front.listen()
        collect_less_often()
        if self._companions:
            threading.Thread(target=repeat, args=[Keeper().step, self._stop], name="extensions", daemon=True).start()
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stop.set()
        for companion in self._companions:  # the runner first, so that waiting callers learn how their runs ended
            await asyncio.to_thread(companion.close)
        self._front.release()
        await super().shutdown(sockets)
