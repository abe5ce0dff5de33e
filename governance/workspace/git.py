"""The host's own calls to git. They run no hook, and never let a worktree say where its repository is."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from governance.rules.text import excerpt

TIME_LIMIT = 30 * 60
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "submodule.recurse": "false",
    "checkout.workers": "0",
}
# The rest of git's variables would point it at another repository, as they do when Kingdom is started from a hook.
KEPT_VARIABLES = {"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}


class WorkspaceError(Exception):
    """The host could not prepare or save a workspace. It is no fault of the worker."""


@dataclass(frozen=True)
class Git:
    folder: Path
    git_dir: Path | None = None
    settings: tuple[tuple[str, str], ...] = ()
    holding: tuple[int, ...] = ()  # locks to keep until git has ended, even if Kingdom dies first
    seconds: float = TIME_LIMIT

    def __call__(self, *args: str | Path, stdin: str = "", env: Mapping[str, str] = {}) -> str:
        return os.fsdecode(self._run(args, stdin, env, passing=(0,))).removesuffix("\n")

    def raw(self, *args: str | Path, stdin: str = "") -> bytes:
        return self._run(args, stdin, {}, passing=(0,))

    def ask(self, *args: str | Path) -> str | None:
        """For questions that git answers with status 1 when there is no such thing."""
        return os.fsdecode(self._run(args, "", {}, passing=(0, 1))).removesuffix("\n") or None

    def entries(self, *args: str | Path) -> list[str]:
        """The NUL-terminated entries of a command run with -z."""
        return self(*args).split("\0")[:-1]

    def paths_in(self, commit: str) -> list[str]:
        return self.entries("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit)

    def commit_of(self, name: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def tip(self, branch: str) -> str | None:
        return self.tips(branch).get(branch)

    def tips(self, *branches: str | None) -> dict[str | None, str]:
        wanted = [f"refs/heads/{branch}" for branch in branches if branch]
        lines = self("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", *wanted).split("\n")
        return {name: commit for name, _, commit in (line.partition(" ") for line in lines) if name in branches}

    def checked_out(self) -> str | None:
        reference = self.ask("symbolic-ref", "--quiet", "HEAD")
        return reference and reference.removeprefix("refs/heads/")

    def at(self, folder: Path, git_dir: Path) -> "Git":
        return replace(self, folder=folder, git_dir=git_dir)

    def _run(self, args: tuple[str | Path, ...], stdin: str, env: Mapping[str, str], passing: tuple[int, ...]) -> bytes:
        place = [f"--git-dir={self.git_dir}", f"--work-tree={self.folder}"] if self.git_dir else []
        try:
            done = subprocess.run(
                ["git", *place, *args],
                cwd=self.folder,
                env=self._environment() | dict(env),
                input=os.fsencode(stdin),
                capture_output=True,
                pass_fds=self.holding,
                timeout=self.seconds,
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise WorkspaceError(f"git could not run: {error}") from error
        if done.returncode not in passing:
            raise WorkspaceError(f"git {args[0]} failed: {excerpt(os.fsdecode(done.stderr or done.stdout))}")
        return done.stdout

    def _environment(self) -> dict[str, str]:
        env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_") or name in KEPT_VARIABLES}
        settings = [*SETTINGS.items(), *self.settings]
        for number, (key, value) in enumerate(settings):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


@dataclass(frozen=True)
class Repository:
    checkout: Path  # the top of the user's own working tree
    common_dir: Path
    subfolder: Path  # where in it the territory lies
    bare: bool = False

    @property
    def git(self) -> Git:
        return Git(self.common_dir, self.common_dir) if self.bare else Git(self.checkout)

    @classmethod
    def holding(cls, folder: Path) -> "Repository | None":
        """The repository that tracks `folder`. One that merely lies above it, as dotfiles do, does not count."""
        if not any((place / ".git").exists() for place in (folder, *folder.parents)):
            return None
        git = Git(folder)
        top, common = git("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir").split("\n")
        if folder != Path(top) and not git.entries("ls-files", "-z"):
            return None
        return cls(Path(top), Path(common), folder.relative_to(top))
