"""Reads the KINGDOM_ variables. A value that cannot be honoured stops the start and is named."""

import os
import secrets
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from governance.rules.text import NAME_LIMIT, flaw
from governance.workspace.locks import locked

FOLDERS = (
    "bells",
    "caches",
    "checkouts",
    "imports",
    "locks",
    "shadows",
    "runners",
    "scratch",
    "set-aside",
    "workspaces",
)

Value = TypeVar("Value")
Choice = TypeVar("Choice", bound=StrEnum)


def setting(name: str, default: Value, read: Callable[[str], Value]) -> Value:
    text = os.environ.get(name, "").strip()
    try:
        return read(text) if text else default
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} {error}.") from error


def a_name(text: str) -> str:
    if problem := flaw(text, NAME_LIMIT):
        raise ValueError(problem)
    return text


def listed(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def a_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text)

    return read


def one_of(words: type[Choice]) -> Callable[[str], Choice]:
    def read(text: str) -> Choice:
        if text.lower() not in list(words):
            raise ValueError(f"must be one of {', '.join(words)}")
        return words(text.lower())

    return read


def a_switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("must be true or false")
    return text.lower() in ("1", "true", "yes", "on")


def unsupported(text: str) -> None:
    raise ValueError("is not supported: this version keeps its data in SQLite, in KINGDOM_HOME")


def find_home() -> Path:
    return setting("KINGDOM_HOME", user_data_path("kingdom"), Path).expanduser().resolve()


def prepare_home(private_files: list[str]) -> tuple[Path, str]:
    """The home, made if need be, and its secret key. Only this user can read its files, whatever the umask."""
    home = find_home()
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        for name in FOLDERS:
            (home / name).mkdir(0o700, exist_ok=True)
        for name in private_files:
            # Never opened once it exists: closing any descriptor of a file drops the process's SQLite locks on it.
            if not (home / name).exists():
                (home / name).touch(0o600)
        key = home / "secret-key"
        with locked(key):
            if not key.read_text():
                key.write_text(secrets.token_urlsafe(50))
            return home, key.read_text()
    except OSError as error:
        raise ImproperlyConfigured(f"KINGDOM_HOME ({home}) cannot be used: {error.strerror}.") from error


def host_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name() or "UTC"
    except (LookupError, ValueError):  # TZ holds a rule, such as CST-8, and not a zone's name
        return "UTC"
