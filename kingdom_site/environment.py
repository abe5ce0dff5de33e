"""Reads the KINGDOM_ variables. A value that cannot be honoured stops the start and is named."""

import os
import secrets
from collections.abc import Callable
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from governance.rules.text import NAME_LIMIT, flaw
from governance.workspace.locks import locked

DRIVERS = {"postgres": "psycopg", "postgresql": "psycopg", "redis": "redis", "rediss": "redis"}
FOLDERS = (
    *("backups", "bells", "caches", "checkouts", "clones", "imports"),
    *("locks", "runners", "scratch", "set-aside", "shadows", "workspaces"),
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


def an_address(*schemes: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if urlsplit(text).scheme not in schemes:
            raise ValueError(f"must be an address that begins with {' or '.join(f'{each}://' for each in schemes)}")
        if (driver := DRIVERS.get(urlsplit(text).scheme)) and not find_spec(driver):
            raise ValueError(f"needs the package {driver}. Install Kingdom with its `cluster` extra")
        return text.rstrip("/")

    return read


def a_database(text: str) -> dict[str, Any]:
    an_address("postgres", "postgresql")(text)
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        given = conninfo_to_dict(text)
    except ProgrammingError:  # its text may repeat the password
        raise ValueError("is not an address that PostgreSQL knows") from None
    if "dbname" not in given:
        raise ValueError("must name a database")
    parts = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    named = {name: given.pop(key, "") for name, key in parts.items()}
    # So that a line that has gone dead is given up within the lease.
    patience = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
    return {"ENGINE": "governance.backends.postgres", **named, "OPTIONS": patience | given}


def a_secret(text: str) -> str:
    if len(text) < 50:
        raise ValueError("must have at least 50 characters")
    return text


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
