"""Where a task's worker works: a worktree on its own branch, the territory's plain folder, or a scratch folder."""

import hashlib
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from governance.workspace.git import Git, Repository, WorkspaceError
from governance.workspace.locks import locked

GITLINK = "160000"


@dataclass(frozen=True)
class Ground:
    """What the ledger knows about where a task is worked on."""

    task_id: str
    title: str
    path: str | None
    trunk: str | None  # the territory's branch
    branch: str | None = None
    start_point: str | None = None
    base_commit: str | None = None


def branch_name(task_id: str, title: str) -> str:
    slug = "-".join(re.findall("[a-z0-9]+", title.lower()))[:40].strip("-")
    return f"kingdom/{slug or 'task'}-{re.sub('[^a-z0-9]', '', task_id.lower())[:12]}"


def named_lock(home: Path, name: object) -> Path:
    return home / "locks" / hashlib.sha256(str(name).encode(errors="surrogateescape")).hexdigest()[:32]


@dataclass
class Workspace:
    """A folder with no history."""

    root: Path  # the host's own folder for the task
    tree: Path  # all that the worker may change
    folder: Path  # where it starts
    holding: tuple[int, ...]

    def save(self, author: str, message: str) -> str | None:
        return None


@dataclass
class Worktree(Workspace):
    repository: Repository
    git: Git
    branch: str
    base_commit: str

    def save(self, author: str, message: str) -> str:
        """Commit all that is not ignored, on top of the task's branch, and return the branch's tip."""
        git, reference = self.git, f"refs/heads/{self.branch}"
        assert git.git_dir
        (git.git_dir / "index.lock").unlink(missing_ok=True)  # only a killed git can have left it
        self._flatten_nested_repositories()
        # Looking into a submodule would run git there, under a configuration that the worker could have written.
        submodules = [f":(exclude,literal){path}" for path in self.submodules()]
        git("add", "--all", "--", ".", *submodules)
        tree = git("write-tree")
        tip, tip_tree = git("rev-parse", reference, f"{reference}^{{tree}}").split()
        if tree != tip_tree:
            identity = {"NAME": f"{author} (Kingdom)", "EMAIL": "worker@kingdom.invalid"}
            env = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
            commit = git("commit-tree", "--no-gpg-sign", "-p", tip, tree, stdin=message, env=env)
            git("update-ref", "-m", "kingdom: save", reference, commit, tip, env=env)
            tip = commit
        git("symbolic-ref", "HEAD", reference)
        return tip

    def submodules(self) -> list[str]:
        staged = self.git.entries("ls-files", "-z", "--stage")
        return [entry.partition("\t")[2] for entry in staged if entry.startswith(GITLINK)]

    def _flatten_nested_repositories(self) -> None:
        """Git would record a repository that the worker made, as `cargo new` does, without any of its files."""
        untracked = ("ls-files", "-z", "--others", "--exclude-standard")
        while nested := [path for path in self.git.entries(*untracked) if path.endswith("/")]:
            for path in nested:
                _set_aside(self.tree / path / ".git", self.root)


def _set_aside(path: Path, root: Path) -> None:
    folder = root / "set-aside"
    folder.mkdir(exist_ok=True)
    path.rename(folder / f"{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def opened(home: Path, ground: Ground) -> Iterator[Workspace]:
    """The task's workspace, made if need be. It waits until the last attempt's processes have let go of it."""
    root = home / "workspaces" / ground.task_id
    root.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        holding = (stack.enter_context(locked(root / "lock")),)
        if ground.path is None:
            (root / "tree").mkdir(exist_ok=True)
            yield Workspace(root, root / "tree", root / "tree", holding)
            return
        folder = Path(ground.path)
        if not folder.is_dir():
            raise WorkspaceError(f"The territory's folder {folder} is gone.")
        if repository := Repository.holding(folder):
            yield _worktree(home, root, repository, ground, holding)
        elif ground.trunk:
            raise WorkspaceError(f"{folder} is no longer a git repository. Update the territory.")
        else:
            yield Workspace(root, folder, folder, (*holding, stack.enter_context(locked(named_lock(home, folder)))))


def _worktree(home: Path, root: Path, repository: Repository, ground: Ground, holding: tuple[int, ...]) -> Worktree:
    git = replace(repository.git, holding=holding)
    tree, ready = root / "tree", root / "ready"
    branch = ground.branch or branch_name(ground.task_id, ground.title)
    git_dir = Path(ready.read_text()) if ready.exists() else None
    base = ground.base_commit
    if not (git_dir and _belongs(git_dir, repository, tree) and base and git.tip(branch)):
        start, base = _start(git, ground, branch)
        if tree.exists() and ready.exists():
            _set_aside(tree, root)  # git has forgotten it, but it may hold work
        shutil.rmtree(tree, ignore_errors=True)  # half made, and never worked in
        ready.unlink(missing_ok=True)
        with locked(named_lock(home, repository.common_dir)):  # git cannot add two worktrees at once
            git("update-ref", f"refs/heads/{branch}", start)
            git("worktree", "add", "--force", "--force", "--no-checkout", tree, branch)
        git_dir = tree / (tree / ".git").read_text().removeprefix("gitdir:").strip()
        git.at(tree, git_dir)("reset", "--hard", "--quiet")
        ready.write_text(str(git_dir.resolve()))
    folder = tree / repository.subfolder
    if not folder.resolve().is_relative_to(tree):
        raise WorkspaceError(f"{repository.subfolder} has become a link that leads out of the worktree.")
    folder.mkdir(parents=True, exist_ok=True)
    return Worktree(root, tree, folder, holding, repository, git.at(tree, git_dir), branch, base)


def _belongs(git_dir: Path, repository: Repository, tree: Path) -> bool:
    """Git gives a pruned worktree's name to the next one, so the link back is checked too."""
    backlink = git_dir / "gitdir"
    return (
        git_dir.is_relative_to(repository.common_dir)
        and tree.is_dir()
        and backlink.is_file()
        and (git_dir / backlink.read_text().strip()).parent.resolve() == tree
    )


def _start(git: Git, ground: Ground, branch: str) -> tuple[str, str]:
    """The commit to check out, and the commit of the territory's branch that the work is measured from."""
    trunk = ground.trunk or git.checked_out()
    trunk_tip = git.tip(trunk) if trunk else git.commit_of("HEAD")
    if trunk_tip is None:
        raise WorkspaceError(f"The branch {trunk} has no commit to start from. Commit something, or pick a branch.")
    start = git.tip(branch)
    if start is None and ground.branch:
        raise WorkspaceError(f"The task's branch {branch} is gone. Restore it, or abandon the task and run it again.")
    if start is None and ground.start_point and not (start := git.tip(ground.start_point)):
        raise WorkspaceError(f"The branch to continue from, {ground.start_point}, is gone.")
    if start is None:
        return trunk_tip, trunk_tip
    return start, ground.base_commit or git.ask("merge-base", trunk_tip, start) or start
