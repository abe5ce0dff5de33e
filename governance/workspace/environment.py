"""The variables that a worker or a check gets. All others stay with the server."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from dotenv import dotenv_values

# Version managers look under HOME, which a confined program does not share, unless a variable says where they are.
TOOLCHAINS = {
    "ASDF_DATA_DIR": ".asdf",
    "BUN_INSTALL": ".bun",
    "FNM_DIR": ".local/share/fnm",
    "MISE_DATA_DIR": ".local/share/mise",
    "NVM_DIR": ".nvm",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "SDKMAN_DIR": ".sdkman",
    "VOLTA_HOME": ".volta",
}
LOCATIONS = (
    *TOOLCHAINS,
    *("CONDA_PREFIX", "DEVELOPER_DIR", "GOROOT", "JAVA_HOME", "PLAYWRIGHT_BROWSERS_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE"),
)
ALLOWED = (
    *LOCATIONS,
    *("PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "USER", "LOGNAME", "SHELL", "PYENV_VERSION"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"),
    *("PIP_INDEX_URL", "PIP_FIND_LINKS", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY", "npm_config_registry", "GOPROXY"),
)
MIRRORS = {
    "npm_config_registry": ("registry", [".npmrc"]),
    "PIP_INDEX_URL": ("index-url", [".config/pip/pip.conf", ".pip/pip.conf"]),
}


def picked(patterns: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pattern in patterns:
        names = [name for name in os.environ if fnmatchcase(name, pattern)] if "*" in pattern else [pattern]
        found |= {name: os.environ[name] for name in names if name in os.environ}
    return found


def basics(home: Path, temporary: Path, cache: Path) -> dict[str, str]:
    users = Path.home()
    direct = ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
    return {
        **{name: str(users / place) for name, place in TOOLCHAINS.items() if (users / place).is_dir()},
        **_mirrors(users),
        **picked(ALLOWED),
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "TERM": "dumb",
        "NO_PROXY": direct,
        "no_proxy": direct,
        "XDG_CACHE_HOME": str(cache),
        "npm_config_cache": str(cache / "npm"),
        "CARGO_HOME": str(cache / "cargo"),
        "GOPATH": str(cache / "go"),
        "GRADLE_USER_HOME": str(cache / "gradle"),
    }


def _mirrors(users: Path) -> dict[str, str]:
    """The package mirrors that the user has set, unless their address holds a password."""
    found = {}
    for variable, (key, names) in MIRRORS.items():
        for path in (users / name for name in names):
            if path.is_file() and (
                line := re.search(rf"(?m)^{key} *= *([^@\s]+)\s*$", path.read_text(errors="replace"))
            ):
                found[variable] = line[1]
    return found


def assignments(path: Path) -> dict[str, str]:
    """The variables of a .env file."""
    if not path.is_file():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return {name: text for name, text in dotenv_values(stream=file, interpolate=False).items() if text}
