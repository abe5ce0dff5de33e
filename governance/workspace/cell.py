"""The surroundings in which an execution's programs run."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from governance.workspace.processes import Child, Leash

PASSED_ON = {"PATH", "HOME", "LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "SHELL", "TMPDIR"}


def passed_on(extra: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in (*PASSED_ON, *extra) if name in os.environ}


@dataclass
class Cell:
    leash: Leash
    folder: Path
    env: dict[str, str]
    holding: tuple[int, ...]

    def spawn(self, argv: Sequence[str], env: Mapping[str, str] = {}) -> AbstractContextManager[Child]:
        program = shutil.which(argv[0]) or argv[0]
        return self.leash.spawn([program, *argv[1:]], self.env | dict(env), self.folder, self.holding)
