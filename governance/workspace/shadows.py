"""Snapshots of a folder that is not a repository, kept in Kingdom's home, so that work there can be checked too."""

from dataclasses import dataclass
from pathlib import Path

from governance.workspace import drivers
from governance.workspace.cell import Site
from governance.workspace.git import Git, Repository
from governance.workspace.locks import named_lock
from governance.workspace.worktrees import identity, is_litter


def shadow_of(site: Site, folder: Path) -> Repository:
    return Repository(folder, site.home / "shadows" / named_lock(site.home, folder).name, Path(), bare=True)


@dataclass
class Shadow:
    git: Git
    reference: str

    @classmethod
    def open(cls, site: Site, folder: Path, task_id: str, holding: tuple[int, ...], *, confined: bool) -> "Shadow":
        repository = shadow_of(site, folder)
        if not (repository.common_dir / "HEAD").exists():
            Git(site.home)("init", "--quiet", "--bare", "--template=", repository.common_dir)
        git = drivers.guarded(Git(folder, repository.common_dir, holding=holding), repository, site, confined=confined)
        return cls(git, f"refs/kingdom/{task_id}")

    def save(self, author: str, message: str) -> str:
        git = self.git
        assert git.git_dir
        (git.git_dir / "index.lock").unlink(missing_ok=True)
        git("add", "--update")
        found = git.entries("ls-files", "-z", "--others", "--exclude-standard")
        new = "".join(f"{path}\0" for path in found if not path.endswith("/") and not is_litter(path))
        git("update-index", "--add", "--replace", "-z", "--stdin", stdin=new)
        parent = ["-p", tip] if (tip := git.commit_of(self.reference)) else []
        commit = git("commit-tree", "--no-gpg-sign", *parent, git("write-tree"), stdin=message, env=identity(author))
        git("update-ref", self.reference, commit)
        return commit
