"""The surroundings in which an execution's programs run."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from governance.workspace import files
from governance.workspace.confinement.bounds import Access, Bounds, surroundings
from governance.workspace.confinement.mechanisms import Choice, Mechanism, choose
from governance.workspace.environment import basics
from governance.workspace.homes import PrivateHome
from governance.workspace.processes import STDOUT, Child, Leash

SYSTEM = {(name,) for name in ("bin", "dev", "etc", "lib", "nix", "proc", "sbin", "sys", "usr")}


@dataclass(frozen=True)
class Site:
    """The machine's settings for workspaces."""

    home: Path
    confinement: Choice = Choice.AUTO
    readable: tuple[str, ...] = ()

    def bounds(self, checkout: Path | None, env: Mapping[str, str]) -> Bounds:
        bounds = surroundings(self.home, checkout, env)
        bounds.show_named(self.readable)
        return bounds


@dataclass(frozen=True)
class Cell:
    leash: Leash
    folder: Path
    home: PrivateHome
    env: Mapping[str, str]
    holding: tuple[int, ...]
    bounds: Bounds
    mechanism: Mechanism | None  # None at full access

    def granting(self, access: Access, *paths: Path) -> "Cell":
        bounds = self.bounds.copy()
        bounds.grant(access, *paths)
        return replace(self, bounds=bounds)

    def hiding(self, shell_text: str) -> "Cell":
        """Without the files that a hidden check names, other than the system's and the programs that it runs."""
        bounds = self.bounds.copy()
        for path in map(Path, paths_in(shell_text)):
            of_the_system = path.parts[1:2] in SYSTEM or path.parent.name == "bin" or len(path.parts) < 3
            if not of_the_system and path not in self.folder.parents:
                bounds.keep_secret(path)
        return replace(self, bounds=bounds)

    def spawn(
        self, argv: Sequence[str], env: Mapping[str, str] = {}, *, named: Sequence[str] = ()
    ) -> AbstractContextManager[Child]:
        """`named` are words that the Owner wrote. The files among them become readable."""
        argv = [argv[0] if "/" in argv[0] else shutil.which(argv[0]) or argv[0], *argv[1:]]
        if self.mechanism:
            bounds = self.bounds.copy()
            bounds.show_program(argv[0])
            bounds.show_named(named)
            argv = [*self.mechanism.prefix(bounds, self.folder), *argv]
        return self.leash.spawn(argv, {**self.env, **env}, self.folder, self.holding)

    def shell(self, text: str, env: Mapping[str, str] = {}) -> AbstractContextManager[Child]:
        """Run the Owner's shell text, with its errors among its output."""
        return self.spawn(["/bin/sh", "-c", f"exec 2>&1\n{text}"], env, named=paths_in(text))

    def ask(self, argv: Sequence[str]) -> bytes:
        """The start of what one of the host's own helpers prints."""
        answer = b""
        with self.spawn(argv) as child:
            for count, (stream, chunk) in enumerate(child.output()):
                answer += chunk if stream == STDOUT else b""
                if count > 10:
                    break
        return answer


def paths_in(shell_text: str) -> list[str]:
    found = re.findall(r"""(?<![^\s;&|(=<])('/[^']*'|"/[^"]*"|/[^\s;&|):]*)""", shell_text)
    return [word.strip("'\"") for word in found]


def temporary_folder(mark: str) -> Path:
    """Not in Kingdom's home, whose path may be too long for a socket's."""
    return Path(tempfile.gettempdir()).resolve() / f"kingdom-{mark[:13]}"


@contextmanager
def furnished(
    site: Site,
    leash: Leash,
    *,
    folder: Path,
    home: PrivateHome,
    cache: Path,
    checkout: Path | None,
    holding: tuple[int, ...],
    confined: bool = True,
) -> Iterator[Cell]:
    """A cell that can write to its home, its cache and a temporary folder. The caller grants the rest."""
    temporary = temporary_folder(leash.mark)
    files.remove_tree(temporary)
    temporary.mkdir(0o700)
    try:
        cache.mkdir(0o700, parents=True, exist_ok=True)
        cache.touch()  # so that it is not taken for abandoned
        env = basics(home.path, temporary, cache)
        # A login shell, which some agents use, would put back the system's PATH.
        home.put(".profile", f"export PATH={shlex.quote(env.get('PATH', ''))}\n")
        home.put(".gitconfig", "[user]\nname = Kingdom Worker\nemail = worker@kingdom.invalid\n")
        bounds = site.bounds(checkout, env)
        bounds.grant(Access.WRITE, home.path, temporary, cache)
        yield Cell(leash, folder, home, env, holding, bounds, choose(site.confinement) if confined else None)
    finally:
        files.remove_tree(temporary)
