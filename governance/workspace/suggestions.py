"""Checks that a folder seems to call for. They are only offered: nothing runs until the Owner confirms it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from governance.rules.evidence.facts import Check
from governance.workspace import files

INSTALLERS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install",
    "package-lock.json": "npm ci",
}


class Suggestion(NamedTuple):
    check: Check
    setup: str | None = None


def suggest(folder: Path) -> Iterator[Suggestion]:
    def text(name: str) -> str:
        return files.read(folder, name).decode(errors="replace")

    if any("pytest" in text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")) or any(
        any(folder.glob(pattern)) for pattern in ("test_*.py", "test*/test_*.py", "test*/conftest.py")
    ):
        if text("uv.lock"):
            python, setup = "uv run python", "uv sync"
        else:
            wanted = [
                f"-r {path.name}"
                for path in sorted(folder.glob("requirements*.txt"))
                if re.fullmatch(r"[\w.-]+", path.name)
            ]
            wanted += ["-e ."] if "[project]" in text("pyproject.toml") or text("setup.py") else []
            python, setup = (
                ".venv/bin/python",
                " ".join(["python3 -m venv .venv && .venv/bin/pip install -q pytest", *wanted]),
            )
        yield Suggestion(Check("pytest", f"{python} -m pytest -q --junitxml=.junit.xml", ".junit.xml"), setup)
    if re.search(r'"test"\s*:\s*"(?!echo \\"Error)', package := text("package.json")):
        install = next((command for lock, command in INSTALLERS.items() if text(lock)), "npm install")
        needed = install if "ependencies" in package else None
        yield Suggestion(Check(f"{install.split()[0]} test", f"{install.split()[0]} test"), needed)
    if text("Cargo.toml"):
        yield Suggestion(Check("cargo test", "cargo test"))
    if text("go.mod"):
        yield Suggestion(Check("go test", "go test -v ./..."))
    if target := re.search(r"(?m)^(test|check) *:", text("Makefile")):
        yield Suggestion(Check(f"make {target[1]}", f"make {target[1]}"))
