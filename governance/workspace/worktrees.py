"""A task's own worktree and branch. The worker only edits files; the host commits them."""

import os
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import orjson

from governance.workspace import files
from governance.workspace.git import Git, Repository
from governance.workspace.submodules import gitlinks

ALWAYS = "always"
LITTER = re.compile(r"(^|/)(__pycache__/|\.DS_Store$)")


def is_litter(path: str, *, vendored: bool = False) -> bool:
    """What running a project leaves behind, which is not work. Packages count, unless the repository tracks them."""
    return bool(LITTER.search(path)) or (not vendored and "/node_modules/" in f"/{path}")


def set_aside(path: Path, root: Path) -> None:
    """Keep what cannot be committed, out of the way and for good."""
    folder = root.parent.parent / "set-aside" / root.name
    folder.mkdir(0o700, parents=True, exist_ok=True)
    path.rename(folder / f"{uuid.uuid4().hex[:8]}-{path.name}")


def identity(author: str) -> dict[str, str]:
    person = {"NAME": f"{author} (Kingdom)", "EMAIL": "worker@kingdom.invalid"}
    return {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in person.items()}


@dataclass
class Worktree:
    root: Path
    repository: Repository
    git: Git
    branch: str
    base_commit: str
    trunk_commit: str | None = None  # if the base holds work that is not on the territory's branch

    @property
    def tree(self) -> Path:
        return self.git.folder

    def save(self, author: str, message: str) -> str:
        """Commit all that is not ignored, on top of the task's branch, and return the branch's tip."""
        git, reference = self.git, f"refs/heads/{self.branch}"
        assert git.git_dir
        (git.git_dir / "index.lock").unlink(missing_ok=True)  # only a killed git can have left it
        self._restore_pointer(git.git_dir)
        staged = git.entries("ls-files", "-z", "--stage")
        submodules = gitlinks(staged)
        if sum("__pycache__/" not in entry for entry in staged) > len(submodules):
            # Looking into a submodule would run git there, under a configuration that the worker could have written.
            left_out = [*submodules, *self._as_set_up(entry.partition("\t")[2] for entry in staged)]
            wanted = [".", ":(exclude,glob)**/__pycache__/**", *(f":(exclude,literal){path}" for path in left_out)]
            git("add", "--update", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul", stdin="\0".join(wanted))
        vendored = any("node_modules/" in entry for entry in staged)
        if new := self._not_furnished([path for path in self.untracked() if not is_litter(path, vendored=vendored)]):
            git("update-index", "--add", "--replace", "-z", "--stdin", stdin="".join(f"{path}\0" for path in new))
        tree = git("write-tree")
        tip, tip_tree, head = git(
            "rev-parse", reference, f"{reference}^{{tree}}", "--symbolic-full-name", "HEAD"
        ).split()
        if tree != tip_tree:
            commit = git("commit-tree", "--no-gpg-sign", "-p", tip, tree, stdin=message, env=identity(author))
            git("update-ref", "-m", "kingdom: save", reference, commit, tip, env=identity(author))
            tip = commit
        if head != reference:
            git("symbolic-ref", "HEAD", reference)
        return tip

    def save_leftovers(self, task_id: str) -> str:
        return self.save("Host", f"Save what an interrupted attempt left\n\nKingdom-Task: {task_id}\n")

    def untracked(self) -> list[str]:
        """Git would record a repository that the worker made, as `cargo new` does, without any of its files."""
        while True:
            found = self.git.entries("ls-files", "-z", "--others", "--exclude-standard")
            if not (nested := [path for path in found if path.endswith("/")]):
                return found
            for path in nested:
                set_aside(self.tree / path / ".git", self.root)

    def unsaved(self) -> set[str]:
        changed = self.git.entries("diff-files", "-z", "--name-only", "--ignore-submodules=all")
        return set(self._not_furnished([*self.untracked(), *changed]))

    def note_artifacts(self, paths: list[str]) -> list[str]:
        """Of these files and folders, those of which nothing is committed. They are set aside when the tree goes."""
        if paths := [path for path in self._not_furnished(paths) if not is_litter(f"{path}/")]:
            saved = "".join(f"\0{path}/" for path in self.git.entries("ls-files", "-z"))
            paths = [path for path in paths if f"\0{path}/" not in saved and not self._is_empty_folder(path)]
        if paths:
            files.put(self.root, "artifacts.json", orjson.dumps(sorted({*self._uncommitted_artifacts(), *paths})))
        return paths

    def set_aside_uncommitted_artifacts(self) -> None:
        for path in (self.tree / name for name in self._uncommitted_artifacts()):
            if path.resolve() == path and path.exists():
                set_aside(path, self.root)

    def _is_empty_folder(self, path: str) -> bool:
        return (self.tree / path).is_dir() and not any(names for _, _, names in os.walk(self.tree / path))

    def _uncommitted_artifacts(self) -> list[str]:
        record = self.root / "artifacts.json"
        return list(orjson.loads(record.read_bytes())) if record.exists() else []

    def note_furnished(self, paths: Iterable[str], *, secret: bool = False) -> None:
        """The host put these here, so they are not work: a secret never, and others until the worker changes them."""
        if stamps := {os.fsencode(path).hex(): ALWAYS if secret else self._stamp(path) for path in paths}:
            files.put(self.root, "furnished.json", orjson.dumps(self._furnished() | stamps))

    def set_aside_submodule_edits(self) -> None:
        for path in gitlinks(self.git.entries("ls-files", "-z", "--stage")):
            folder = self.tree / path
            if folder.resolve() == folder and self._not_furnished(self.files_in(folder)):
                set_aside(folder, self.root)

    def files_in(self, folder: Path) -> list[str]:
        return [
            str(Path(parent, name).relative_to(self.tree)) for parent, _, names in os.walk(folder) for name in names
        ]

    def _not_furnished(self, paths: list[str]) -> list[str]:
        stamps = self._furnished()
        return [path for path in paths if stamps.get(os.fsencode(path).hex()) not in (ALWAYS, self._stamp(path))]

    def _as_set_up(self, tracked: Iterable[str]) -> list[str]:
        """Those that the set-up changed, and the worker has left alone."""
        if not (stamps := self._furnished()):
            return []
        return [
            path for path in tracked if (stamp := stamps.get(os.fsencode(path).hex())) and stamp == self._stamp(path)
        ]

    def _furnished(self) -> dict[str, str]:
        record = self.root / "furnished.json"
        return dict(orjson.loads(record.read_bytes())) if record.exists() else {}

    def _stamp(self, path: str) -> str:
        try:
            facts = (self.tree / path).lstat()
        except (FileNotFoundError, NotADirectoryError):
            return "gone"
        return f"{facts.st_size} {facts.st_ctime_ns}"

    def _restore_pointer(self, git_dir: Path) -> None:
        """The host never reads it, but the user's git would, in this folder."""
        pointer, wanted = self.tree / ".git", b"gitdir: %b\n" % os.fsencode(git_dir)
        if files.read(self.tree, ".git") != wanted:
            if pointer.is_dir() and not pointer.is_symlink():
                set_aside(pointer, self.root)
            files.put(self.tree, ".git", wanted, 0o644)
