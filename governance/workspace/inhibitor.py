"""Keeps the machine from idle sleep, through a program of its system. The display and the lid are left alone."""

import os
import platform
import subprocess
import time
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

BACK_OFF = (1, 2, 5, 10, 30)
SETTLED_SECONDS = 1  # a program that is refused has ended by then
STEADY_SECONDS = 60


class Wakefulness(StrEnum):
    DISABLED = "disabled"
    IDLE = "idle"
    ACQUIRING = "acquiring"
    ACTIVE = "active"
    ERROR = "error"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class Means:
    """Each ends by itself if this process is killed."""

    hold: tuple[str, ...]
    probe: tuple[str, ...] = ()


def means_of(system: str, release: str, root: Path = Path("/")) -> Means | None:
    if system == "Darwin" and (program := root / "usr/bin/caffeinate").exists():
        return Means((str(program), "-i", "-w", str(os.getpid())))
    if system == "Linux" and "microsoft" not in release.lower():  # under WSL it is Windows that falls asleep
        for program in (root / "usr/bin/systemd-inhibit", root / "bin/systemd-inhibit"):
            if program.exists():
                labels = ("--who=Kingdom", "--why=Tasks are running or scheduled")
                hold = (str(program), "--what=idle", "--mode=block", *labels, "/bin/cat")
                return Means(hold, (str(program), "--list", "--no-pager"))
    return None


def this_machines_means() -> Means | None:
    return means_of(platform.system(), platform.release())


class Inhibitor:
    def __init__(self, means: Means | None) -> None:
        self._means = means if means and _works(means) else None
        self._process: subprocess.Popen[bytes] | None = None
        self._began = self._retry_at = 0.0
        self._failures = 0

    def keep(self, wanted: bool, now: float | None = None) -> Wakefulness:
        """Take one step towards what is wanted, and say how things stand."""
        now = time.monotonic() if now is None else now
        if self._means is None:
            return Wakefulness.UNSUPPORTED
        if not wanted:
            self.release()
            self._failures = self._retry_at = 0
            return Wakefulness.IDLE
        if self._process is None and now >= self._retry_at:
            self._began = now
            try:
                self._process = subprocess.Popen(self._means.hold, stdin=subprocess.PIPE, **_QUIETLY)
            except OSError:
                self._back_off(now)
        elif self._process and self._process.poll() is not None:
            self.release()
            self._back_off(now)
        if self._process is None:
            return Wakefulness.ERROR
        return Wakefulness.ACTIVE if now - self._began >= SETTLED_SECONDS else Wakefulness.ACQUIRING

    def _back_off(self, now: float) -> None:
        self._failures = 0 if now - self._began > STEADY_SECONDS else self._failures
        self._retry_at = now + BACK_OFF[min(self._failures, len(BACK_OFF) - 1)]
        self._failures += 1

    def release(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.terminate()


_QUIETLY: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {}, "cwd": "/"}


def _works(means: Means) -> bool:
    """systemd-inhibit is often installed where no login manager runs, as in a container."""
    try:
        return not means.probe or not subprocess.call(means.probe, stdin=subprocess.DEVNULL, timeout=2, **_QUIETLY)
    except (OSError, subprocess.TimeoutExpired):
        return False
