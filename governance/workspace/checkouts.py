"""A clean checkout of a commit, for a check or a reviewer. The user's repository keeps no trace of it."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from governance.workspace import drivers, submodules
from governance.workspace.cell import Site
from governance.workspace.git import Git, Repository

Overlay = Iterable[tuple[str, str, str]]  # mode, object and path. Mode 000000 removes the path.


def check_out(
    site: Site, repository: Repository, commit: str, tree: Path, overlay: Overlay = (), *, confined: bool
) -> None:
    """The checkout has a repository of its own, which borrows the objects. The host never runs git in it again."""
    own = tree / ".git"
    for folder in ("objects/info", "refs"):
        (own / folder).mkdir(parents=True)
    git = drivers.guarded(Git(tree, repository.common_dir), repository, site, confined=confined)
    git = replace(git, settings=(*git.settings, ("core.sparseCheckout", "false"), ("core.splitIndex", "false")))
    index = {"GIT_INDEX_FILE": str(own / "index")}
    git("read-tree", commit, env=index)
    if entries := "".join(f"{mode} {name}\t{path}\0" for mode, name, path in overlay):
        git("update-index", "--add", "--replace", "-z", "--index-info", stdin=entries, env=index)
    git("checkout-index", "--all", "--index", env=index)
    submodules.fill(git, repository.checkout, index)

    (own / "objects/info/alternates").write_bytes(os.fsencode(repository.common_dir / "objects") + b"\n")
    (own / "HEAD").write_text(f"{commit}\n")
    (own / "packed-refs").write_bytes(git.raw("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"))
    sha256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
    (own / "config").write_text(sha256 if len(commit) == 64 else "")
    with suppress(FileNotFoundError):
        shutil.copy(repository.common_dir / "shallow", own)
