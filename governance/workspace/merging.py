"""Merging accepted work, and moving the territory's branch without harm to the user's checkout."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from governance.workspace import diffs, drivers
from governance.workspace.cell import Site
from governance.workspace.git import Git, Repository, WorkspaceError
from governance.workspace.worktrees import identity

CONFLICTS = "Kingdom-Conflicts: "
UNDER_WAY = {"rebase-merge/head-name": "rebase", "rebase-apply/head-name": "rebase", "BISECT_START": "bisect"}


@dataclass(frozen=True)
class Merge:
    commit: str  # with conflict markers in it, if there are conflicts
    conflicts: list[str]


def contains(git: Git, tip: str, commit: str) -> bool:
    return git.ask("merge-base", tip, commit) == commit


def merge(
    site: Site, repository: Repository, tip: str, commit: str, message: str, *, since: str | None = None
) -> Merge:
    """No working tree is touched. With `since`, only the changes after that commit come in, and none of its history."""
    git = drivers.guarded(repository.git, repository, site, confined=False)

    def committed(tree: str, *parents: str, remark: str = "") -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        return git("commit-tree", "--no-gpg-sign", *options, tree, stdin=message + remark, env=identity("Host"))

    ours = committed(f"{tip}^{{tree}}", since) if since else tip  # before 2.40, git cannot be told the merge base
    found = git.ask("merge-tree", "--write-tree", "--name-only", "-z", ours, commit) or ""
    names, _, remarks = found.partition("\0\0")
    tree, *conflicts = filter(None, names.split("\0"))
    conflicts = conflicts or remarks.split("\0")[1:2]  # one between folders is named only in git's remarks
    if since and conflicts:
        tree = _without_the_removed(git, tree, tip, conflicts)
    remark = f"{CONFLICTS}{json.dumps(conflicts)}\n" if conflicts else ""
    return Merge(committed(tree, tip, *([] if since else [commit]), remark=remark), conflicts)


def _without_the_removed(git: Git, tree: str, tip: str, conflicts: list[str]) -> str:
    """Git keeps the whole of a file that one side changed and the other removed."""
    removed = set(conflicts) - set(git.paths_in(tip))
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        git("read-tree", tree, env=index)
        removals = "".join(f"0 {'0' * len(tree)}\t{path}\0" for path in removed)
        git("update-index", "-z", "--index-info", stdin=removals, env=index)
        return git("write-tree", env=index)


def untouched_conflicts(git: Git, base: str, commit: str) -> Iterator[str]:
    """Of those that the work began with. A conflict in a binary or a deleted file leaves no markers."""
    for entry in git.entries(
        "log", "-z", "--no-show-signature", "--format=%H %B", f"--grep=^{CONFLICTS}", f"{base}..{commit}"
    ):
        changed = [f"{change.path}/" for change in diffs.changes(git, entry.partition(" ")[0], commit)]
        with suppress(ValueError):
            for path in json.loads(entry.rpartition(CONFLICTS)[2]):
                if not any(each.startswith(f"{path}/") for each in changed):
                    yield path


def advance(site: Site, repository: Repository, branch: str, tip: str, target: str, holding: tuple[int, ...]) -> bool:
    """Move `branch` from `tip` to its descendant `target`. False means that it has moved meanwhile."""
    git = drivers.guarded(replace(repository.git, holding=holding), repository, site, confined=False)
    _require_no_surgery(repository, branch)
    checkout = checked_out_at(git, branch)
    if git.tip(branch) != tip:
        return False
    try:
        if checkout:
            # Git itself refuses to overwrite what is uncommitted. It would overwrite ignored files unless told not to.
            careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", "--quiet")
            settings = (*git.settings, (f"branch.{branch}.mergeOptions", ""), ("maintenance.auto", "false"))
            replace(git, folder=checkout, settings=settings)("merge", *careful, target, env=identity("Host"))
        else:
            git("update-ref", "-m", "kingdom: land", f"refs/heads/{branch}", target, tip, env=identity("Host"))
    except WorkspaceError as error:
        if git.tip(branch) != tip:
            return False
        if names := [line.strip() for line in str(error).splitlines() if line.startswith("\t")]:
            listed = ", ".join(names[:10])
            raise WorkspaceError(
                f"Your uncommitted work in {checkout} is in the way: {listed}. Commit or move it."
            ) from None
        raise
    return True


def checked_out_at(git: Git, branch: str) -> Path | None:
    folder = None
    for entry in git.entries("worktree", "list", "--porcelain", "-z"):
        if entry.startswith("worktree "):
            folder = Path(entry.removeprefix("worktree "))
        elif entry == f"branch refs/heads/{branch}" and folder and folder.is_dir():
            return folder
    return None


def _require_no_surgery(repository: Repository, branch: str) -> None:
    """During these the branch is not checked out, yet git will put it back where it thinks it was."""
    for git_dir in (repository.common_dir, *repository.common_dir.glob("worktrees/*")):
        for name, surgery in UNDER_WAY.items():
            if (git_dir / name).is_file() and os.fsdecode((git_dir / name).read_bytes()).strip() in (
                branch,
                f"refs/heads/{branch}",
            ):
                raise WorkspaceError(f"A {surgery} of {branch} is under way in your repository. Finish it first.")
