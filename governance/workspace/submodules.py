"""Submodules are filled from the user's own copies, as plain files: no network, and no repository to tamper with."""

import tempfile
from dataclasses import replace
from pathlib import Path

from governance.workspace.git import Git, WorkspaceError

GITLINK = "160000"


def gitlinks(staged: list[str]) -> dict[str, str]:
    """Each submodule's path and commit, from the entries of `ls-files --stage`."""
    links = (entry.partition("\t") for entry in staged if entry.startswith(GITLINK))
    return {path: facts.split()[1] for facts, _, path in links}


def fill(git: Git, checkout: Path, env: dict[str, str] | None = None) -> list[Path]:
    """Fill the submodules of `git`'s tree that the user has checked out, and return their folders."""
    if not (git.folder / ".gitmodules").exists():
        return []
    filled = []
    for path, commit in gitlinks(git("ls-files", "-z", "--stage", env=env or {}).split("\0")).items():
        if not (checkout / path / ".git").exists():
            continue
        git_dir = Path(Git(checkout / path)("rev-parse", "--absolute-git-dir"))
        inner = replace(git, folder=git.folder / path, git_dir=git_dir)
        if not inner.commit_of(commit):
            raise WorkspaceError(f"The submodule {path} lacks commit {commit[:12]}. Run `git submodule update`.")
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            inner("read-tree", "--reset", "-u", commit, env=index)
            fill(inner, checkout / path, index)
        filled.append(inner.folder)
    return filled
