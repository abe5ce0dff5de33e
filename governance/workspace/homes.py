"""An agent's private home. It holds the agent's sign-in and model settings, and nothing else of the user's."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from governance.workspace import files

SECRET_NAME = re.compile("key|token|secret|passw|credential|authorization|access|refresh", re.IGNORECASE)
RENEWED_NAME = re.compile("token|access|refresh|expir", re.IGNORECASE)
_handing_back = threading.Lock()


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    """The texts, at any depth, that are filed under a name such as a secret has, and passwords in addresses."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from secrets_in(inner, str(key))
    elif isinstance(value, str) and (address := re.match(r"\w+://[^/@:]*:([^/@]+)@", value)):
        yield address[1]
    elif isinstance(value, str) and SECRET_NAME.search(name) and not value.isdecimal():
        yield value


class PrivateHome:
    """Providers replace a refresh token each time it is used, so a sign-in is lent, not copied.

    When the agent renews it, the new tokens go back to the user's own file, or the user would be logged out. When
    the user's own agent renews it, they come here. The record of the loans lies outside the home and survives a crash.
    """

    def __init__(self, root: Path) -> None:
        self.path = root / "home"
        self.secrets: set[str] = set()
        self._record = root / "loans.json"

    def renew(self, *, keep_sessions: bool) -> None:
        self.call_in()
        if not keep_sessions:
            files.remove_tree(self.path)
        self.path.mkdir(0o700, exist_ok=True)

    def put(self, name: str, content: bytes | str | Mapping[str, Any] | list[Any]) -> Path:
        if not isinstance(content, bytes | str):
            self.note_secrets(content)
            content = orjson.dumps(content)
        files.put(self.path, name, content.encode() if isinstance(content, str) else content)
        return self.path / name

    def note_secrets(self, settings: object) -> None:
        self.secrets.update(secrets_in(settings))

    def find(self, pattern: str) -> list[Path]:
        return sorted(path.relative_to(self.path) for path in self.path.glob(pattern))

    def lend(self, source: Path, name: str, only: str | None = None) -> None:
        """Lend a JSON file of sign-ins, or `only` one key of it."""
        if lent := _share(_load(source), only):
            self.put(name, lent)
            self._save({**self._loans(), name: {"source": str(source), "only": only, "lent": lent}})

    def reconcile(self) -> None:
        with _handing_back:
            loans = self._loans()
            for name, loan in loans.items():
                source = Path(loan["source"]).resolve()
                users = _load(source)
                if (current := _share(users, loan["only"])) != loan["lent"]:
                    if not current:
                        continue  # caught in mid-write, or the user has signed out
                    self.put(name, current)
                elif (current := _renewed(current, _parse(files.read(self.path, name)))) != loan["lent"]:
                    files.put(source.parent, source.name, orjson.dumps(users | current))
                    self.note_secrets(current)
                else:
                    continue
                loan["lent"] = current
                self._save(loans)

    def call_in(self) -> None:
        self.reconcile()
        with _handing_back:
            for name in self._loans():
                files.discard(self.path, name)
            self._record.unlink(missing_ok=True)

    def _loans(self) -> dict[str, Any]:
        return _load(self._record)

    def _save(self, loans: dict[str, Any]) -> None:
        files.put(self._record.parent, self._record.name, orjson.dumps(loans))


def _parse(text: bytes) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(text), dict):
            return value
    return {}


def _load(path: Path) -> dict[str, Any]:
    return _parse(path.read_bytes()) if path.is_file() else {}


def _share(sign_ins: dict[str, Any], only: str | None) -> dict[str, Any]:
    return {key: value for key, value in sign_ins.items() if only in (None, key)}


def _renewed(lent: Any, theirs: Any, name: str = "") -> Any:
    """What was lent, with new tokens and times. A worker can add no entry and change no address in the user's file."""
    if isinstance(lent, dict):
        found = theirs if isinstance(theirs, dict) else {}
        return {key: _renewed(value, found.get(key), key) for key, value in lent.items()}
    renewable = RENEWED_NAME.search(name) and not re.search("ur[il]|endpoint", name, re.IGNORECASE)
    alike = any(isinstance(lent, kind) and isinstance(theirs, kind) for kind in (str, int | float))
    return theirs if renewable and alike and theirs else lent
