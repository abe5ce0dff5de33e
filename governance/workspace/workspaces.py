"""Where a task's worker works: a worktree on its own branch, the territory's plain folder, or a scratch folder."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from governance.rules.text import slug
from governance.workspace import drivers, files, merging, submodules
from governance.workspace.cell import Site
from governance.workspace.git import Git, Repository, WorkspaceError
from governance.workspace.ground import Ground, beginning
from governance.workspace.homes import PrivateHome
from governance.workspace.locks import locked, named_lock
from governance.workspace.remotes import Remote
from governance.workspace.shadows import Shadow, shadow_of
from governance.workspace.worktrees import Worktree, set_aside


@dataclass
class Workspace:
    root: Path  # the host's own folder for the task
    tree: Path  # all that the worker may change
    folder: Path  # where it starts
    holding: tuple[int, ...]
    worktree: Worktree | None = None
    shadow: Shadow | None = None

    @property
    def history(self) -> Worktree | Shadow | None:
        return self.worktree or self.shadow


def branch_name(task_id: str, title: str) -> str:
    # Imported ids need not be random, so two may begin alike.
    is_random = re.fullmatch("[0-9a-f]{8}-[0-9a-f]{4}-4.{21}", task_id)
    mark = task_id.replace("-", "") if is_random else hashlib.sha256(task_id.encode()).hexdigest()
    return f"kingdom/{slug(title, 40) or 'task'}-{mark[:12]}"


def root_of(site: Site, task_id: str) -> Path:
    return site.home / "workspaces" / task_id


def scratch_of(site: Site, task_id: str) -> Path:
    return site.home / "scratch" / task_id


def repository_at(path: str) -> Repository:
    if not Path(path).is_dir():
        raise WorkspaceError(f"The territory's folder {path} is gone.")
    if repository := Repository.holding(Path(path)):
        return repository
    raise WorkspaceError(f"{path} is no longer a git repository. Set the territory's folder again.")


def _plain_folder(site: Site, ground: Ground) -> Path:
    return Path(ground.path) if ground.path else scratch_of(site, ground.task_id)


def history_of(site: Site, ground: Ground, *wanted: str) -> Repository:
    """The repository that holds the task's commits. A clone is fetched, unless it has all that are `wanted`."""
    if (remote := ground.remote(site)) and ground.branch:
        if not (wanted and remote.repository.common_dir.is_dir() and all(map(remote.repository.git.commit_of, wanted))):
            remote.fetch(ground.trunk, [ground.branch])
        return remote.repository
    return repository_at(ground.path or "") if ground.branch else shadow_of(site, _plain_folder(site, ground))


@contextmanager
def opened(site: Site, ground: Ground, *, confined: bool = True, checked: bool = False) -> Iterator[Workspace]:
    """The task's workspace, made if need be. It waits until the last attempt's processes have let go of it."""
    root = root_of(site, ground.task_id)
    with ExitStack() as stack:
        holding: tuple[int, ...] = (stack.enter_context(locked(named_lock(site.home, root))),)
        root.mkdir(0o700, exist_ok=True)
        os.utime(root)
        if ground.trunk is None:
            # Even if a repository has appeared there: a worker may have made it, so the host's git stays out of it.
            folder = _plain_folder(site, ground)
            if ground.path:
                holding += (stack.enter_context(locked(named_lock(site.home, folder))),)
            else:
                folder.mkdir(exist_ok=True)
            shadow = Shadow.open(site, folder, ground.task_id, holding, confined=confined) if checked else None
            yield Workspace(root, folder, folder, holding, shadow=shadow)
        else:
            if ground.continues:
                clear_away(site, ground.continues, wait=True)  # so that what a crash left there is on its branch
            if remote := ground.remote(site):
                _catch_up(site, remote, ground, holding)
            repository = repository_at(ground.path or "")
            worktree = _existing(site, root, repository, ground, holding, confined=confined)
            worktree = worktree or _add(site, root, repository, ground, holding, confined=confined)
            yield Workspace(root, worktree.tree, subfolder(worktree.tree, repository), holding, worktree)


def _catch_up(site: Site, remote: Remote, ground: Ground, holding: tuple[int, ...]) -> None:
    """Take over what other machines have pushed. What was left here and is now behind it is set aside."""
    root, git = root_of(site, ground.task_id), remote.repository.git
    for branch, theirs in remote.fetch(ground.trunk, [ground.branch, *ground.related]).items():
        ours = git.tip(branch or "")
        own = branch == (ground.continues or ground).branch
        if ours and own and merging.contains(git, ours, theirs):
            continue
        if branch == ground.branch and (
            stale := _existing(site, root, remote.repository, ground, holding, confined=True)
        ):
            ours = stale.save_leftovers(ground.task_id)
            (root / "ready").unlink()
        if ours and not merging.contains(git, theirs, ours):
            git("update-ref", f"refs/kingdom/set-aside/{ours}", ours)
        git("update-ref", f"refs/heads/{branch}", theirs)


@contextmanager
def joined(site: Site, task_id: str, leads: Workspace) -> Iterator[Workspace]:
    """A teammate's view of its Lead's workspace. Only the host's own folder, with the agent's home, is its own."""
    root = root_of(site, task_id)
    with locked(named_lock(site.home, root)) as holding:
        root.mkdir(0o700, exist_ok=True)
        yield replace(leads, root=root, holding=(*leads.holding, holding))


def subfolder(tree: Path, repository: Repository) -> Path:
    folder = tree / repository.subfolder
    if not folder.resolve().is_relative_to(tree):
        raise WorkspaceError(f"{repository.subfolder} has become a link that leads out of the worktree.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def clear_away(site: Site, ground: Ground, *, wait: bool = False) -> None:
    """Free a resting task's disk, once its work is on its branch. Raises BlockingIOError if it is in use."""
    root = root_of(site, ground.task_id)
    with locked(lock := named_lock(site.home, root), wait=wait) as holding:
        PrivateHome(root).call_in()
        if (root / "ready").exists():
            repository = repository_at(ground.path or "")
            if worktree := _existing(site, root, repository, ground, (holding,), confined=True):
                worktree.save_leftovers(ground.task_id)
                worktree.set_aside_submodule_edits()
                worktree.set_aside_uncommitted_artifacts()
                (root / "ready").unlink()
                with locked(named_lock(site.home, repository.common_dir)):
                    assert worktree.git.git_dir
                    files.remove_tree(worktree.git.git_dir)
            elif (root / "tree").exists():
                set_aside(root / "tree", root)
        files.remove_tree(root)
        with suppress(OSError):
            scratch_of(site, ground.task_id).rmdir()  # only if it is empty: it is the one copy
        lock.unlink()


def _existing(
    site: Site, root: Path, repository: Repository, ground: Ground, holding: tuple[int, ...], *, confined: bool
) -> Worktree | None:
    tree, ready = root / "tree", root / "ready"
    if not (ground.branch and ground.base_commit and ready.exists() and tree.is_dir()):
        return None
    git_dir = Path(ready.read_text())
    backlink = git_dir / "gitdir"
    if not (git_dir.is_relative_to(repository.common_dir) and backlink.is_file()):
        return None
    # Git gives a pruned worktree's name to the next one, so the link back is checked too.
    if (git_dir / backlink.read_text().strip()).parent.resolve() != tree or not repository.git.tip(ground.branch):
        return None
    git = drivers.guarded(Git(tree, git_dir, holding=holding), repository, site, confined=confined)
    return Worktree(root, repository, git, ground.branch, ground.base_commit)


def _add(
    site: Site, root: Path, repository: Repository, ground: Ground, holding: tuple[int, ...], *, confined: bool
) -> Worktree:
    outer, tree, ready = replace(repository.git, holding=holding), root / "tree", root / "ready"
    branch = ground.branch or branch_name(ground.task_id, ground.title)
    start, base, trunk_commit = beginning(site, repository, ground, branch)
    if not start and (theirs := merging.checked_out_at(outer, branch)) not in (None, tree):
        raise WorkspaceError(f"The task's branch is checked out in {theirs}. Switch to another branch there first.")
    if tree.exists() and ready.exists():
        set_aside(tree, root)  # git has forgotten it, but it may hold work
    for record in ("ready", "furnished.json", "set-up"):
        (root / record).unlink(missing_ok=True)
    files.remove_tree(tree)  # half made, and never worked in
    with locked(named_lock(site.home, repository.common_dir)):  # git cannot add two worktrees at once
        where = ["-b", branch, str(tree), start] if start else [str(tree), branch]
        outer("worktree", "add", "--force", "--force", "--no-checkout", *where)
    git_dir = (tree / (tree / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
    git = drivers.guarded(outer.at(tree, git_dir), repository, site, confined=confined)
    git("read-tree", "--reset", "-u", "HEAD")
    worktree = Worktree(root, repository, git, branch, base, trunk_commit)
    for folder in submodules.fill(git, repository.checkout):
        worktree.note_furnished(worktree.files_in(folder))
    ready.write_text(str(git_dir))
    return worktree
