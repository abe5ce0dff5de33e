"""Keeps the host's git from being a way out.

The user's git configuration may name programs: filters and merge drivers. A worker picks which files they are run on,
with .gitattributes, and they run in its tree, where `./scripts/clean.sh` or `python -m strip` is the worker's own code.
Switching them off would commit what git-crypt should have encrypted, so they are run confined.
"""

import re
import shlex
from dataclasses import replace

from governance.workspace.cell import Site
from governance.workspace.confinement.bounds import Access
from governance.workspace.confinement.mechanisms import choose
from governance.workspace.environment import ALLOWED, picked
from governance.workspace.git import Git, Repository

PROGRAMS = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver|hook\..*\.command)$"


def guarded(git: Git, repository: Repository, site: Site, *, confined: bool = True) -> Git:
    """`git`, with the programs of its configuration confined to reading its folder, and its hooks switched off."""
    listed = (git.ask("config", "--null", "--get-regexp", PROGRAMS) or "").split("\0")
    programs = {key: command for key, _, command in (entry.partition("\n") for entry in listed) if command}
    settings = [(key.removesuffix("command") + "enabled", "false") for key in programs if key.startswith("hook.")]
    # A merge driver would need to write where git works, so its files count as a conflict, for a person.
    settings += [(key, "false") for key in programs if key.startswith("merge.")]
    if confined and (drivers := {key: text for key, text in programs.items() if key.startswith("filter.")}):
        env = picked(ALLOWED)
        bounds = site.bounds(repository.checkout, env)
        bounds.grant(Access.READ, git.folder, repository.common_dir)
        if any(key.startswith("filter.lfs.") for key in drivers):
            (repository.common_dir / "lfs").mkdir(exist_ok=True)
            bounds.grant(Access.WRITE, repository.common_dir / "lfs")
        for text in drivers.values():
            bounds.show_named(text.replace('"', " ").split())
        place = {"GIT_DIR": git.git_dir or repository.common_dir, "GIT_WORK_TREE": git.folder}
        bare = ["env", "-i", *(f"{name}={value}" for name, value in (env | place).items())]
        prefix = [*bare, *choose(site.confinement).prefix(bounds, git.folder), "/bin/sh", "-c"]
        settings += [(key, _wrapped(prefix, key, text)) for key, text in drivers.items()]
    return replace(git, settings=tuple(settings))


def _wrapped(prefix: list[str], key: str, text: str) -> str:
    if key.endswith(".process"):
        return shlex.join([*prefix, text])
    # Git puts the quoted path where %f stands, which must be outside the quotes added here.
    script = re.sub("%[f%]", lambda found: '"$1"' if found[0] == "%f" else "%", text)
    return shlex.join([*prefix, script, "sh"]).replace("%", "%%") + " %f"
