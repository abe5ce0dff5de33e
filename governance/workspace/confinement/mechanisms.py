"""Each way to confine a program, as the words to put before its command."""

import json
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from governance.rules.errors import Code, Refusal
from governance.rules.text import excerpt
from governance.workspace.confinement import restrict
from governance.workspace.confinement.bounds import Access, Bounds

RESTRICT = (sys.executable, "-I", "-S", restrict.__file__)
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


class Choice(StrEnum):
    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    SEATBELT = "seatbelt"
    NONE = "none"


class Mechanism(ABC):
    name: ClassVar[Choice]
    platform: ClassVar[str] = "linux"
    remedy: ClassVar[str]
    _works = False

    @abstractmethod
    def prefix(self, bounds: Bounds, folder: Path) -> list[str]: ...

    @abstractmethod
    def gaps(self) -> list[str]:
        """What it cannot enforce on this machine."""

    def fault(self) -> str | None:
        """Why it does not work here. It is really tried, since it may be installed and still be forbidden."""
        if not self._works:
            try:
                argv = [*self.prefix(Bounds(), Path("/")), "/bin/sh", "-c", "exit 0"]
                trial = subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=20, cwd="/")
            except (OSError, subprocess.TimeoutExpired) as error:
                return str(error)
            if trial.returncode:
                return excerpt(trial.stderr, 300)
            self._works = True
        return None


class Bubblewrap(Mechanism):
    name = Choice.BUBBLEWRAP
    remedy = "Install bubblewrap (`apt install bubblewrap`) and allow it user namespaces."
    SCRATCH = (Path("/tmp"), Path("/var/tmp"))  # hidden, but many programs write there whatever TMPDIR says

    def prefix(self, bounds: Bounds, folder: Path) -> list[str]:
        words = [*RESTRICT, "--"] if restrict.abi() >= restrict.ABI_OF_SCOPES else []
        words += [shutil.which("bwrap") or "bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent"]
        words += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        emptied = []
        # What is hidden inside a scratch folder must refuse a write too, not take it and forget it.
        inside = {path: access for path, access in bounds.rules.items() if set(path.parents) & set(self.SCRATCH)}
        rules = dict(bounds.in_order()) | inside
        for path, access in sorted(rules.items()):
            if access is not Access.HIDE:
                words += ["--bind" if access is Access.WRITE else "--ro-bind", str(path), str(path)]
            elif path.is_dir():
                words += ["--tmpfs", str(path)]
                emptied += [] if path in self.SCRATCH else ["--remount-ro", str(path)]
            else:
                words += ["--ro-bind", "/dev/null", str(path)]
        for link, target in sorted(bounds.links.items()):
            if bounds.access(link) is Access.HIDE:
                words += ["--symlink", target, str(link)]
        return [*words, *emptied, "--chdir", str(folder), "--"]

    def gaps(self) -> list[str]:
        if restrict.abi() >= restrict.ABI_OF_SCOPES:
            return []
        return ["Abstract sockets, such as X11's, can be reached. Linux 6.12 with Landlock closes them."]


class Landlock(Mechanism):
    name = Choice.LANDLOCK
    remedy = "Or use Linux 6.2 or later with Landlock enabled."

    def fault(self) -> str | None:
        return "the kernel lacks it, or it is too old" if restrict.abi() < restrict.ABI_OF_TRUNCATE else super().fault()

    def prefix(self, bounds: Bounds, folder: Path) -> list[str]:
        bounds = bounds.copy()
        bounds.grant(Access.HIDE, "/dev")
        bounds.grant(Access.WRITE, "/dev/shm")
        hidden = [path for path, access in bounds.in_order() if access is Access.HIDE]
        above_hidden = {parent for path in hidden for parent in path.parents}

        def allowed(path: Path, access: Access) -> Iterator[str]:
            """Landlock can only allow, so a folder that holds something hidden is allowed entry by entry."""
            if path not in above_hidden:
                yield f"{access.value}={path}"
                return
            with suppress(OSError):
                for entry in path.iterdir():
                    if entry not in hidden and not entry.is_symlink():
                        yield from allowed(entry, access)

        shown = [(Path("/"), Access.READ), *(rule for rule in bounds.in_order() if rule[1] is not Access.HIDE)]
        rules = [rule for path, access in shown for rule in allowed(path, access)]
        return [*RESTRICT, "list=/", *rules, *(f"device=/dev/{name}" for name in DEVICES), "--"]

    def gaps(self) -> list[str]:
        gaps = [
            "The names, modes and times of hidden files can be seen, and the modes and times can be changed.",
            "Other processes' command lines, the user's terminals and /dev/shm are shared. /tmp cannot be written.",
        ]
        if restrict.abi() < restrict.ABI_OF_SCOPES:
            gaps.append("Kingdom's processes can be signalled, and abstract sockets reached. Linux 6.12 stops both.")
        if restrict.abi() < restrict.ABI_OF_SOCKETS:
            gaps.append("The Docker, ssh-agent and session-bus sockets can be reached. Linux 7.1 stops that.")
        return gaps


class Seatbelt(Mechanism):
    name = Choice.SEATBELT
    platform = "darwin"
    remedy = "Run Kingdom outside any other sandbox, so that /usr/bin/sandbox-exec works."
    OPENING = (
        "(version 1) (allow default) (deny file-write*) (deny lsopen) (deny appleevent-send) (deny job-creation)",
        "(deny signal) (allow signal (target same-sandbox))",
        '(deny network-outbound (remote unix-socket (subpath "/")))',
        '(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))',
        '(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|fd/.*|dtracehelper)$"))',
    )
    RULES = {
        Access.HIDE: "(deny file-read-data file-write* (subpath {0}))",
        Access.READ: "(allow file-read-data (subpath {0})) (deny file-write* (subpath {0}))",
        Access.WRITE: (
            "(allow file-read-data file-write* (subpath {0})) "
            "(allow network-outbound (remote unix-socket (subpath {0})))"
        ),
    }

    def prefix(self, bounds: Bounds, folder: Path) -> list[str]:
        rules = [self.RULES[access].format(json.dumps(str(at), ensure_ascii=False)) for at, access in bounds.in_order()]
        listing = "(allow file-read-data (vnode-type DIRECTORY))"
        return ["/usr/bin/sandbox-exec", "-p", "\n".join([*self.OPENING, *rules, listing])]  # the last match wins

    def gaps(self) -> list[str]:
        return ["The names of hidden files can be seen, and system services can be reached. It has never been tested."]


MECHANISMS = [each for each in (Bubblewrap(), Landlock(), Seatbelt()) if each.platform == sys.platform]
_chosen: dict[Choice, Mechanism] = {}


def choose(choice: Choice) -> Mechanism:
    if choice not in _chosen:
        candidates = [each for each in MECHANISMS if choice in (Choice.AUTO, each.name)]
        if not (working := next((each for each in candidates if not each.fault()), None)):
            remedies = [each.remedy for each in candidates] if choice is Choice.AUTO else ["Unset KINGDOM_CONFINEMENT."]
            last_resort = "Without it, only a danger-full-access task that a person has confirmed can start."
            message = " ".join(["No confinement is available on this machine.", *remedies, last_resort])
            raise Refusal(Code.EXECUTOR_UNAVAILABLE, message)
        _chosen[choice] = working
    return _chosen[choice]


def is_available(choice: Choice) -> bool:
    try:
        return bool(choose(choice))
    except Refusal:
        return False
