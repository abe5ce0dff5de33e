"""Where a task is worked on, and what it begins from."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from governance.workspace import merging
from governance.workspace.cell import Site
from governance.workspace.git import Repository, WorkspaceError
from governance.workspace.remotes import Remote


class Piece(NamedTuple):
    """Another task's work."""

    commit: str
    began: str  # the territory's commit under it


@dataclass(frozen=True)
class Ground:
    """What the ledger knows about where a task is worked on."""

    task_id: str
    title: str
    path: str | None
    trunk: str | None  # the territory's branch. Only a git territory has one.
    remote_url: str | None = None  # with one, `path` is this machine's clone
    branch: str | None = None
    base_commit: str | None = None
    trunk_commit: str | None = None
    continues: "Ground | None" = None  # the task whose branch it goes on from
    to_merge: Piece | None = None  # accepted work that could not land
    groundwork: tuple[Piece, ...] = ()  # its dependencies' work, where that was kept off the territory's branch
    related: tuple[str, ...] = ()  # the branches of all those

    def remote(self, site: Site) -> Remote | None:
        return Remote(site, Path(self.path), self.remote_url) if self.remote_url and self.path else None


class Beginning(NamedTuple):
    start: str | None  # None if the branch exists
    base: str  # what the work is measured from
    trunk_commit: str | None = None  # the territory's commit under that, if they differ


def beginning(site: Site, repository: Repository, ground: Ground, branch: str) -> Beginning:
    """Nothing that the user has taken out of the territory's history comes back with another task's work."""
    git, earlier = repository.git, ground.continues
    tips = git.tips(ground.trunk, branch, earlier.branch if earlier else None)
    if not (trunk := tips.get(ground.trunk)):
        raise WorkspaceError(f"The branch {ground.trunk} has no commit to start from. Commit something first.")
    joiner = Joiner(site, repository, ground.task_id)
    if branch in tips:
        return (
            Beginning(None, ground.base_commit)
            if ground.base_commit
            else _unrecorded(joiner, ground, trunk, tips[branch])
        )
    if ground.branch:
        raise WorkspaceError(f"The task's branch {branch} is gone. Restore it, or abandon the task and run it again.")
    if not earlier:
        return _afresh(joiner, ground, trunk)
    if not (start := tips.get(earlier.branch)):
        raise WorkspaceError(f"The branch to continue from, {earlier.branch}, is gone.")
    return _continued(joiner, earlier, trunk, start)


class Joiner(NamedTuple):
    site: Site
    repository: Repository
    task_id: str

    def holds(self, tip: str, commit: str) -> bool:
        return merging.contains(self.repository.git, tip, commit)

    def join(self, start: str, piece: Piece) -> merging.Merge:
        message = f"Begin from the work of another task\n\nKingdom-Task: {self.task_id}\n"
        if self.holds(start, piece.commit):
            return merging.Merge(start, [])
        since = None if self.holds(start, piece.began) else piece.began
        if since is None and self.holds(piece.commit, start):
            return merging.Merge(piece.commit, [])
        return merging.merge(self.site, self.repository, start, piece.commit, message, since=since)

    def underlay(self, base: str, piece: Piece) -> str:
        """What is under the work shows in no diff, so it may hold no conflict."""
        if (merge := self.join(base, piece)).conflicts:
            listed = ", ".join(merge.conflicts[:10])
            raise WorkspaceError(f"The work of its dependencies conflicts in {listed}. Land them first.")
        return merge.commit


def _unrecorded(joiner: Joiner, ground: Ground, trunk: str, tip: str) -> Beginning:
    """An attempt made the branch, and ended before the ledger knew of it."""
    git = joiner.repository.git
    fork = git.ask("merge-base", trunk, tip) or tip
    for commit in git("rev-list", "--first-parent", "--reverse", f"{fork}..{tip}").split() if ground.groundwork else ():
        if all(joiner.holds(commit, piece.commit) for piece in ground.groundwork):
            return Beginning(None, commit, fork)
    return Beginning(None, fork)


def _afresh(joiner: Joiner, ground: Ground, trunk: str) -> Beginning:
    base, commits = trunk, [piece.commit for piece in ground.groundwork]
    outermost = joiner.repository.git("merge-base", "--independent", *commits).split() if commits[1:] else commits
    for piece in ground.groundwork:
        if piece.commit in outermost:
            base = joiner.underlay(base, piece)
    start = joiner.join(base, ground.to_merge).commit if ground.to_merge else base
    return Beginning(start, base, trunk if base != trunk else None)


def _continued(joiner: Joiner, earlier: Ground, trunk: str, start: str) -> Beginning:
    """The earlier task's dependencies stay out of what counts as this one's work."""
    git, base, under = joiner.repository.git, earlier.base_commit, earlier.trunk_commit
    fork = git.ask("merge-base", trunk, start) or start
    if not (base and git.commit_of(base) and joiner.holds(start, base)) or joiner.holds(trunk, base):
        return Beginning(start, fork)
    if under and joiner.holds(trunk, under):
        return Beginning(start, base, fork)
    moved = joiner.underlay(trunk, Piece(base, under)) if under else trunk
    return Beginning(joiner.join(moved, Piece(start, base)).commit, moved, trunk if under else None)
