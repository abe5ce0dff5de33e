"""What the tests take from this machine: never its agents, its variables or its credentials."""

import os
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
OWN_AGENTS = ROOT / ".tools/agents/node_modules/.bin"
AGENT_NAMES = {"claude", "codex", "gemini", "opencode", "dsh"}
AS_STARTED = dict(os.environ)  # for installers, which need the machine's own package settings


def clean_environment(folder):
    """A fresh HOME, and a PATH that has the system's programs but no agent."""
    programs, home = folder / "bin", folder / "home"
    programs.mkdir()
    home.mkdir()
    wanted = [shutil.which(name, path=AS_STARTED["PATH"]) for name in ("git", "node", "npm", "bwrap", "make")]
    system = [path for place in os.defpath.split(os.pathsep) for path in Path(place).iterdir()]
    for path in [*map(Path, filter(None, wanted)), *system]:
        if path.name not in AGENT_NAMES and not (programs / path.name).is_symlink():
            (programs / path.name).symlink_to(path)
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{programs}", "HOME": str(home), "LANG": "C.UTF-8"}


def need(found, remedy):
    """Skip without an extra program, except in CI, where everything must run."""
    if not found:
        (pytest.fail if AS_STARTED.get("CI") else pytest.skip)(remedy)
    return found


def own_agent(name):
    need((OWN_AGENTS / name).exists(), f"needs {name}: run `make agents`")
    return OWN_AGENTS / name


def eventually(look, seconds=30, every=0.02):
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"still {seen!r} after {seconds} s"
        time.sleep(every)
    return seen


def processes_with(word):
    """The living processes that have `word` among their arguments."""
    found = psutil.process_iter(["cmdline", "status"])
    return [each for each in found if word in (each.info["cmdline"] or ()) and each.info["status"] != "zombie"]
