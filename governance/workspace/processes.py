"""Starting, pausing and ending the processes of one execution."""

import marshal
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from governance.rules.claims import Interrupted
from governance.rules.events import RECLAIMED
from governance.rules.text import excerpt
from governance.workspace import keeper
from governance.workspace.confinement import restrict

CHUNK = 1 << 16
STILL = {psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD}
QUIET, STDOUT, STDERR = 0, 1, 2
NOT_LAUNCHED = (b"bwrap: ", b"landlock: ", b"sandbox-exec: ")


class Cut(Exception):
    """The host has ended the execution's processes."""

    def __init__(self, cause: Interrupted) -> None:
        self.cause = cause


class SpareKeeper:
    """One keeper that is ready, so that no worker waits for Python to start."""

    def __init__(self) -> None:
        self._ready: list[tuple[subprocess.Popen[bytes], socket.socket]] = []
        self._turn = threading.Lock()

    def prepare(self) -> None:
        with self._turn:
            self._ready = self._ready or [self._start()]

    def prepare_soon(self) -> None:
        """Not at once, or its start would slow that of the program which has just taken the last one."""
        timer = threading.Timer(0.03, self.prepare)
        timer.daemon = True
        timer.start()

    def take(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        with self._turn:
            ready, self._ready = self._ready, []
        return ready[0] if ready and ready[0][0].poll() is None else self._start()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, str(theirs.fileno()), restrict.__file__],
                cwd="/",
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return process, ours


spare_keeper = SpareKeeper()


class Child:
    """A program under a keeper. Its output ends only when it and all that it started have ended."""

    def __init__(self, leash: "Leash", argv: Sequence[str], env: Mapping[str, str], cwd: Path, holding: Sequence[int]):
        self._leash = leash
        self._first_words = b""
        self.keeper, self._line = spare_keeper.take()
        assert self.keeper.stdin and self.keeper.stdout and self.keeper.stderr  # noqa: PT018
        self.stdin, self.stdout, self.stderr = self.keeper.stdin, self.keeper.stdout, self.keeper.stderr
        library_path = str(Path(psutil.__file__).parent.parent)
        socket.send_fds(self._line, [b"."], holding)
        self._line.sendall(marshal.dumps((list(argv), {**env, keeper.MARK: leash.mark}, str(cwd), library_path)))

    def fileno(self) -> int:
        """Readable once the keeper is done."""
        return self._line.fileno()

    def output(self, feed: bytes | None = b"") -> Iterator[tuple[int, bytes]]:
        """Yield what the program prints, in pieces of bounded size, and QUIET for each half second of nothing.

        `feed` is all of its input. With None, its input is left to the caller.
        """
        unsent = memoryview(feed or b"")
        with selectors.DefaultSelector() as selector:
            if feed is not None:
                os.set_blocking(self.stdin.fileno(), False)
                selector.register(self.stdin, selectors.EVENT_WRITE)
            selector.register(self.stdout, selectors.EVENT_READ, STDOUT)
            selector.register(self.stderr, selectors.EVENT_READ, STDERR)
            selector.register(self, selectors.EVENT_READ)
            ended = False
            # A process that has escaped its keeper may hold the pipes open, so once it is done they are only drained.
            while (ready := selector.select(0 if ended else 0.5)) or not ended:
                if not ready:
                    yield QUIET, b""
                for key, _ in ready:
                    if key.fileobj is self:
                        ended = True
                        selector.unregister(self)
                        self._sweep_if_keeper_was_killed()
                    elif key.fileobj is self.stdin:
                        try:
                            unsent = unsent[os.write(key.fd, unsent[:CHUNK]) :]
                        except BrokenPipeError:
                            unsent = unsent[:0]
                        if not unsent:
                            selector.unregister(self.stdin)
                            self.stdin.close()
                    elif chunk := os.read(key.fd, CHUNK):
                        self._first_words = self._first_words or chunk[:500]
                        yield key.data, chunk
                    else:
                        selector.unregister(key.fileobj)

    def _sweep_if_keeper_was_killed(self) -> None:
        if self.keeper.wait() != 0:
            sweep(self._leash.mark)

    def status(self) -> int:
        """The exit status, negative for a signal. Raises Cut if it was not the program that chose to end."""
        self.keeper.wait()
        self._leash.check()
        word = self._line.recv(CHUNK, socket.MSG_PEEK)
        match marshal.loads(word) if word else None:
            case int(status) if status and self._first_words.startswith(NOT_LAUNCHED):
                cause = excerpt(self._first_words.decode(errors="replace"))
                raise Cut(Interrupted("cannot-launch", f"The program could not be started confined: {cause}"))
            case int(status):
                return status
            case str(error):
                raise Cut(Interrupted("cannot-launch", f"The program could not be started: {error}"))
        raise Cut(Interrupted("killed", "Something outside Kingdom ended the worker's processes."))

    def let_go(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        self.keeper.send_signal(signal.SIGCONT)  # an unconfined worker can stop its keeper

    def close(self) -> None:
        self.let_go()
        self._sweep_if_keeper_was_killed()
        for channel in (self.stdin, self.stdout, self.stderr, self._line):
            channel.close()


class Leash:
    """The runner's hold on an execution. Any thread may pull it."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.cause: Interrupted | None = None
        self.paused = False
        self._children: set[Child] = set()
        self._changed = threading.Condition()

    @property
    def is_closing(self) -> bool:
        return bool(self.cause and self.cause.reason == RECLAIMED)

    def check(self) -> None:
        if self.cause:
            raise Cut(self.cause)

    @contextmanager
    def spawn(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, holding: Sequence[int]) -> Iterator[Child]:
        with self._changed:
            self._changed.wait_for(lambda: self.cause or not self.paused)
            self.check()
            child = Child(self, argv, env, cwd, holding)
            self._children.add(child)
        try:
            spare_keeper.prepare_soon()
            yield child
        finally:
            with self._changed:
                self._children.discard(child)
            child.close()

    def cut(self, cause: Interrupted) -> None:
        with self._changed:
            self.cause = self.cause or cause
            for child in self._children:
                child.let_go()
            self._changed.notify_all()

    def pause(self) -> bool:
        """Stop every process, and say whether all have stopped. If not, ask again."""
        with self._changed:
            self.paused = True
            for _ in range(50):
                families = self._families()
                moving = [process for kin in families for process in kin if _is_moving(process)]
                if not moving and all(families):  # a keeper with no family is still starting its program
                    return True
                keeper.send(moving, signal.SIGSTOP)
                time.sleep(0.004)
            return False

    def resume(self) -> None:
        with self._changed:
            if self.paused:
                self.paused = False
                for kin in self._families():
                    keeper.send(kin[::-1], signal.SIGCONT)  # children first, or a shell would see its job stopped
                self._changed.notify_all()

    def _families(self) -> list[list[psutil.Process]]:
        families = []
        for child in self._children:
            with suppress(psutil.NoSuchProcess):
                if child.keeper.poll() is None:
                    families.append(keeper.family(child.keeper.pid, self.mark))
        return families


def _is_moving(process: psutil.Process) -> bool:
    try:
        return process.status() not in STILL
    except psutil.Error:
        return False


def sweep(mark: str) -> None:
    """End what is left of an execution whose keeper was killed."""
    while keeper.send(keeper.marked(mark), signal.SIGKILL):
        time.sleep(0.002)
