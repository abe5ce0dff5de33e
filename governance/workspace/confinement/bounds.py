"""What a confined program may see and change, said once for every mechanism.

The system is readable. The user's home, checkout and temporary folders are hidden, except for the tools in them.
"""

import os
import pwd
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from governance.workspace.environment import LOCATIONS

SHARED = ("/tmp", "/var/tmp", "/run", "/var/run", "/mnt/c/Users", "/mnt/wsl", "/mnt/wslg")
USERS_TOOLS = (
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx/venvs",
    ".local/share/uv/python",
    ".local/share/uv/tools",
)
SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".pypirc"),
    *(".config", ".mozilla", ".password-store", ".local/share/keyrings", ".cargo/credentials.toml", "Library"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".dsh", ".cursor", ".local/share/opencode"),
)
SECRET_LOCATIONS = (
    *("SSH_AUTH_SOCK", "DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "DSH_HOME", "OPENCODE_CONFIG", "GNUPGHOME", "KUBECONFIG"),
)
CHECKOUT_SECRETS = (".env", ".mcp.json", ".claude", ".codex", ".cursor", ".gemini", ".vscode", "opencode.json")
SYSTEM_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")  # root owns them, capabilities or not


class Access(Enum):
    HIDE = "hide"
    READ = "read"
    WRITE = "write"


@dataclass
class Bounds:
    """A rule covers a path and all beneath it, unless a deeper rule says otherwise."""

    rules: dict[Path, Access] = field(default_factory=dict)
    links: dict[Path, str] = field(default_factory=dict)  # symbolic links on the way to what is shown
    secrets: set[Path] = field(default_factory=set)

    def copy(self) -> "Bounds":
        return Bounds(dict(self.rules), dict(self.links), set(self.secrets))

    def access(self, path: Path) -> Access:
        return next((self.rules[place] for place in (path, *path.parents) if place in self.rules), Access.READ)

    def in_order(self) -> list[tuple[Path, Access]]:
        """The rules that change anything, outermost first."""
        return [(path, access) for path, access in sorted(self.rules.items()) if access is not self.access(path.parent)]

    def grant(self, access: Access, *paths: Path | str) -> None:
        for path in paths:
            if os.path.exists(path) and (real := Path(os.path.realpath(path))) != real.parent:  # noqa: PTH110
                self.rules[real] = access
                if access is not Access.HIDE:
                    self.links.update(_links_on(Path(path)))

    def keep_secret(self, *paths: Path | str) -> None:
        self.grant(Access.HIDE, *paths)
        self.secrets.update(Path(os.path.realpath(path)) for path in paths if os.path.exists(path))  # noqa: PTH110

    def show(self, path: Path) -> None:
        """Make a hidden path readable, unless it is itself what a rule hides."""
        real = Path(os.path.realpath(path))
        if real not in self.rules and self.access(real) is Access.HIDE:
            self.grant(Access.READ, real)
        self.links.update(_links_on(path))

    def show_tools(self, folder: Path) -> None:
        """A folder of programs, and the installation that it is part of."""
        self.show(folder)
        real = Path(os.path.realpath(folder))
        if "node_modules" in real.parts:
            self.show(Path(*real.parts[: real.parts.index("node_modules") + 1]))
        elif real.name in ("bin", "sbin") and _is_installation(real.parent):
            self.show(real.parent)
            if (real.parent / "pyvenv.cfg").exists() and (base := (real / "python").resolve().parent) != real:
                self.links.update(_links_on(real / "python"))
                self.show_tools(base)

    def show_program(self, program: str) -> None:
        for path in (Path(program), Path(os.path.realpath(program))):
            if path.is_absolute() and self.access(path.parent.resolve()) is not Access.WRITE:
                self.show_tools(path.parent)
                self.show(path)

    def show_named(self, words: Iterable[str]) -> None:
        """The files that the Owner named in a command. A script brings its folder, where its modules are."""
        for word in words:
            if word.startswith("/") and os.path.exists(word):  # noqa: PTH110  (pathlib raises on an overlong name)
                path = Path(word).resolve()
                if any(path.is_relative_to(secret) for secret in self.secrets):
                    continue
                if path.is_file() and (os.access(path, os.X_OK) or path.suffix in (".py", ".js", ".mjs", ".sh")):
                    self.show_program(word)
                self.show(Path(word))


def _is_installation(folder: Path) -> bool:
    return folder.name != ".local" and (folder / "lib").is_dir() and not (folder / ".git").exists()


def _links_on(path: Path, depth: int = 0) -> Iterator[tuple[Path, str]]:
    if depth < 16 and os.path.realpath(path) != str(path):
        for place in (path, *path.parents):
            if place.is_symlink():
                link = place.parent.resolve() / place.name
                yield link, str(link.readlink())
                yield from _links_on(link.parent / link.readlink(), depth + 1)


def surroundings(kingdom_home: Path, checkout: Path | None, env: Mapping[str, str]) -> Bounds:
    """Bounds in which nothing can be written yet."""
    bounds = Bounds()
    homes = {Path.home(), *(Path(user.pw_dir) for user in _this_user())}
    bounds.grant(Access.HIDE, *SHARED, tempfile.gettempdir(), *homes, *([checkout] if checkout else []))
    bounds.keep_secret(
        kingdom_home,
        *SYSTEM_SECRETS,
        *(home / name for home in homes for name in SECRETS),
        *(checkout / name for name in CHECKOUT_SECRETS if checkout),
        *(path for name in SECRET_LOCATIONS for path in re.findall("/[^,;:]+", os.environ.get(name, ""))),
    )
    for entry in env.get("PATH", "").split(os.pathsep):
        if entry.startswith("/") and os.path.isdir(entry):  # noqa: PTH112  (pathlib raises on a forbidden folder)
            bounds.show_tools(Path(entry))
    for program in (sys.executable, shutil.which("git"), shutil.which("node")):
        bounds.show_program(program or "")
    for place in ("/etc/resolv.conf", *(Path.home() / name for name in USERS_TOOLS), *map(env.get, LOCATIONS)):
        if place and os.path.isabs(place) and os.path.exists(place):  # noqa: PTH110, PTH117
            bounds.show(Path(place))
    return bounds


def _this_user() -> list[pwd.struct_passwd]:
    try:
        return [pwd.getpwuid(os.getuid())]
    except KeyError:  # a container may run under an id that has no name
        return []
