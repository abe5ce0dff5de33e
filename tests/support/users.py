"""Running a server as an ordinary user, when the tests themselves run as root."""

import shlex
import sys
from pathlib import Path

from tests.support.machine import ROOT

NOBODY = 65534


def as_nobody(folder):
    """Words to put before a command. Python may lie in root's closed home, so the command gets its own view of that."""
    needed = {Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), ROOT}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    shown = sorted(path for path in needed if closed & set(path.parents))
    steps = []
    for number, path in enumerate(shown):
        (folder / f"view-{number}").mkdir()
        steps.append(["mount", "--bind", path, folder / f"view-{number}"])
    steps += [
        ["mount", "-t", "tmpfs", "-o", "mode=755", "none", path] for path in closed if not closed & set(path.parents)
    ]
    for number, path in enumerate(shown):
        steps += [["mkdir", "-p", path], ["mount", "--move", folder / f"view-{number}", path]]
    script = "".join(f"{shlex.join(map(str, step))} && " for step in steps)
    become = f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"'
    return ["unshare", "--mount", "sh", "-c", script + become, "sh"]
