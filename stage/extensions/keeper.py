"""Keeps a process running for each extension that is switched on, and for no other."""

import subprocess
import time

from governance.actions import extensions
from governance.backends import backend
from governance.bells import Bell, Listener
from governance.models import Extension
from governance.workspace import errands
from stage.extensions.service import PROCESS

LONGEST_REST = 300


class Child:
    def __init__(self, row: Extension) -> None:
        self._id, self.settings = row.pk, row.settings
        self._process: subprocess.Popen[bytes] | None = None
        self._rest, self._due = 1.0, 0.0

    def keep(self) -> None:
        if self._process and (status := self._process.poll()) is not None:
            self.end()
            self._rest = 2 if time.monotonic() - self._due > LONGEST_REST else min(LONGEST_REST, self._rest * 2)
            self._due = time.monotonic() + self._rest
            if status:
                extensions.fared(self._id, PROCESS, f"Its process hung or ended, with status {status}.")
        if not self._process and time.monotonic() >= self._due:
            self._due, arguments = time.monotonic(), ["-m", "kingdom_site", "extension", self._id]
            self._process = errands.launch(arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def end(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                errands.end(process)


class Keeper:
    def __init__(self) -> None:
        self._children: dict[str, Child] = {}
        self._listener = Listener(Bell.EXTENSIONS)

    def step(self) -> float:
        wanted = Extension.objects.filter(enabled=True).only("settings").in_bulk()
        has_work = bool(wanted)
        wanted = wanted if has_work and backend().leads("extensions") else {}  # one server runs them, of several
        for name, child in list(self._children.items()):
            if name not in wanted or wanted[name].settings != child.settings:
                self._children.pop(name).end()
        for name, row in wanted.items():
            self._children.setdefault(name, Child(row)).keep()
        self._listener.wait(2 if has_work else 60)
        return 0
