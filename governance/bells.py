"""Wakes other processes at once, so that none of them has to poll.

A ring carries no news, and may be lost if its sender dies: a listener reads the ledger, and also wakes on a timer.
Each listener is a named pipe, which unlike a socket has no limit on the length of its path.
Other machines are reached through the database.
"""

import errno
import os
import selectors
import uuid
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from django.conf import settings

from governance.backends import backend


class Bell(StrEnum):
    LEDGER = "ledger"  # the revision has moved
    QUEUE = "queue"  # Huey holds a message
    EXTENSIONS = "extensions"  # one was switched, or has new settings
    RUNNERS = "runners"  # a live execution is to pause, resume or stop

    @property
    def folder(self) -> Path:
        return Path(settings.KINGDOM_HOME, "bells", self)

    def ring(self) -> None:
        self.ring_here()
        backend().announce(f"{self} {settings.KINGDOM_HOME_ID}")

    def ring_here(self) -> None:
        with suppress(FileNotFoundError):
            for pipe in self.folder.iterdir():
                _ring(pipe)


def relay() -> float:
    """Ring here what other machines ring, until the line breaks."""
    for words in backend().announcements():
        name, _, home_id = words.partition(" ")
        for bell in Bell:
            if name in ("", bell) and home_id != settings.KINGDOM_HOME_ID:  # with a new line, any may have been missed
                bell.ring_here()
    return 1


def _ring(pipe: Path) -> None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener has died
            pipe.unlink(missing_ok=True)
        return
    with suppress(BlockingIOError, BrokenPipeError):  # a full pipe has been rung already
        os.write(descriptor, b".")
    os.close(descriptor)


class Listener:
    def __init__(self, bell: Bell) -> None:
        bell.folder.mkdir(0o700, parents=True, exist_ok=True)
        # Opened before it is moved into sight, or a ring would take it for a dead listener's.
        pipe = bell.folder.with_name(uuid.uuid4().hex)
        os.mkfifo(pipe, 0o600)
        self._descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        pipe.rename(bell.folder / pipe.name)

    def fileno(self) -> int:
        return self._descriptor

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._descriptor, 1 << 16)

    def wait(self, seconds: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self, selectors.EVENT_READ)
            selector.select(seconds)
        self.clear()
