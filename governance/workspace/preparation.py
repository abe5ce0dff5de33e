"""What a fresh tree needs before anything can run in it: the user's ignored files, and the territory's set-up."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from governance.rules.claims import Interrupted
from governance.rules.text import excerpt
from governance.workspace import files
from governance.workspace.cell import Cell
from governance.workspace.environment import assignments
from governance.workspace.git import Git, Repository
from governance.workspace.homes import secrets_in
from governance.workspace.processes import Cut
from governance.workspace.workspaces import Workspace
from governance.workspace.worktrees import is_litter


class Carried(NamedTuple):
    names: list[Path]  # relative to the territory's folder
    secrets: list[str]  # of tracked matches too, which the tree has from git


def copy_carried(repository: Repository, target: Path, patterns: Sequence[str]) -> Carried:
    """Copy the user's untracked files that match, unless the target has them."""
    source = repository.checkout / repository.subfolder
    matches = {match for pattern in patterns for match in source.glob(pattern)}
    found = [path for match in matches for path in (match.rglob("*") if match.is_dir() else [match]) if path.is_file()]
    names = [name for name in (path.relative_to(source) for path in found) if ".git" not in name.parts]
    tracked = set(Git(source).entries("ls-files", "-z")) if names and not repository.bare else ()
    untracked = [name for name in names if str(name) not in tracked]
    for name in untracked:
        if not os.path.lexists(target / name):
            files.put(target, name, source / name, (source / name).stat().st_mode & 0o777)
    return Carried(untracked, list(_secrets(source, names)))


def _secrets(source: Path, names: list[Path]) -> Iterator[str]:
    for name in names:
        if ".env" in name.name:
            yield from secrets_in(assignments(source / name))


def carry(workspace: Workspace, patterns: Sequence[str]) -> list[str]:
    """Carry files into a worktree, never to be committed. Return the secrets that they hold."""
    if not (patterns and (worktree := workspace.worktree)):
        return []
    names, secrets = copy_carried(worktree.repository, workspace.folder, patterns)
    worktree.note_furnished((str(worktree.repository.subfolder / name) for name in names), secret=True)
    return secrets


def set_up_once(workspace: Workspace, cell: Cell, command: str, show: Callable[[bytes], None]) -> None:
    done, worktree = workspace.root / "set-up", workspace.worktree
    if done.exists() and done.read_bytes() == command.encode():
        return
    before, last_words = worktree.unsaved() if worktree else set(), b""
    try:
        with cell.shell(command) as child:
            for _, chunk in child.output():
                if chunk:
                    show(chunk)
                    last_words = (last_words + chunk)[-1000:]
            status = child.status()
    finally:
        if worktree:
            worktree.note_furnished(path for path in worktree.unsaved() - before if not is_litter(path))
    if status:
        cause = (
            f"The territory's setup command failed with status {status}. {excerpt(last_words.decode(errors='replace'))}"
        )
        raise Cut(Interrupted("setup-failed", cause))
    done.write_bytes(command.encode())
