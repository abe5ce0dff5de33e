"""Where a home's server listens. The file is locked while it runs, so a stale one misleads nobody."""

from pathlib import Path
from typing import NamedTuple

from governance.workspace.locks import is_held

PREFIX = "local_"


class Plate(NamedTuple):
    url: str
    secret: str  # the command line's token until the server stops. Whoever can read it can read the ledger too.


def file_in(home: Path) -> Path:
    return home / "server"


def read(home: Path) -> Plate | None:
    words = file_in(home).read_text().split() if is_held(file_in(home)) else []
    return Plate(*words) if len(words) == len(Plate._fields) else None
