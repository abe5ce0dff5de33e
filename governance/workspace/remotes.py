"""A territory that lives on a git remote. Each machine keeps a clone, and the remote is all that they share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from governance.workspace import files
from governance.workspace.cell import Site
from governance.workspace.git import Git, Repository, WorkspaceError
from governance.workspace.locks import locked, named_lock

ADDRESS = re.compile(
    r"(https?|git|file)://[^\s@]+|ssh://(\w[\w.-]*@)?\w[^\s@]*|(\w[\w.-]*@)?\w[\w.-]*:[^\s:/][^\s]*|/.+"
)
LOOK_SECONDS = 20
TRIES = 3


def clone_of(site: Site, territory_id: str) -> Path:
    return site.home / "clones" / territory_id


def heads(url: str, *branches: str) -> dict[str, str]:
    """The tips of those of these branches that the remote has. `HEAD` gives the name of its default branch."""
    wanted = [branch if branch == "HEAD" else f"refs/heads/{branch}" for branch in branches]
    listed = Git(Path("/"), seconds=LOOK_SECONDS)("ls-remote", "--symref", "--", url, *wanted).split("\n")
    found = [line.replace("ref: refs/heads/", "").split("\t") for line in reversed(listed) if line]
    return {name.removeprefix("refs/heads/"): value for value, name in found if name in wanted}


@dataclass(frozen=True)
class Remote:
    site: Site
    clone: Path
    url: str

    @property
    def repository(self) -> Repository:
        return Repository(self.clone, self.clone / ".git", Path())

    def fetch(self, trunk: str | None, branches: Iterable[str | None] = ()) -> dict[str | None, str]:
        """Bring the territory's branch up to date, and return the tips of those others that the remote has."""
        git, names = self.repository.git, [name for name in dict.fromkeys(branches) if name]
        with locked(named_lock(self.site.home, self.clone)) as holding:
            if not self.repository.common_dir.is_dir():
                self._make(holding)
            # A pattern, since a plain name would be an error if the remote lacked it.
            wanted = [f"+refs/heads/{name}*:refs/remotes/kingdom/{name}*" for name in names]
            wanted += [f"+refs/heads/{trunk}:refs/heads/{trunk}"] if trunk else []
            Git(self.clone, holding=(holding,))("fetch", "--quiet", "--no-write-fetch-head", "--", self.url, *wanted)
        return {name: tip for name in names if (tip := git.commit_of(f"refs/remotes/kingdom/{name}"))}

    def _make(self, holding: int) -> None:
        """Nothing is checked out in it, so that every branch can move. Its folder holds only the files to carry."""
        files.remove_tree(draft := self.clone.with_name(f"{self.clone.name}.draft"))
        bare = ("--quiet", "--no-checkout", "--single-branch", "--no-local")
        Git(self.site.home, holding=(holding,))("clone", *bare, "--", self.url, draft)
        Git(draft)("symbolic-ref", "HEAD", "refs/heads/kingdom/nothing")
        self.clone.mkdir(0o700, exist_ok=True)
        (draft / ".git").rename(self.repository.common_dir)
        draft.rmdir()

    def publish(self, branch: str, commit: str, is_current: Callable[[], bool]) -> None:
        """Only the task's latest attempt may move its branch.

        The tip is read before that is asked, and the push insists on it, so a late runner overwrites nothing.
        """
        for tries_left in reversed(range(TRIES)):
            tip = heads(self.url, branch).get(branch, "")
            if tip == commit or not is_current():
                return
            try:
                self._push(commit, branch, f"--force-with-lease=refs/heads/{branch}:{tip}")
                return
            except WorkspaceError:
                if not tries_left:
                    raise

    def advance(self, trunk: str, tip: str, target: str) -> bool:
        """Move the territory's branch from `tip` to its descendant. False means that it has moved meanwhile."""
        try:
            self._push(target, trunk, f"--force-with-lease=refs/heads/{trunk}:{tip}")
        except WorkspaceError:
            self.fetch(trunk)
            if self.repository.git.tip(trunk) == tip:
                raise
            return False
        return True

    def _push(self, commit: str, branch: str, condition: str) -> None:
        self.repository.git("push", "--quiet", condition, "--", self.url, f"{commit}:refs/heads/{branch}")
