import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from governance.rules.errors import Refusal
from governance.schema import bring_up_to_date


class KingdomCommand(BaseCommand):
    """A command that works on the home's ledger."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def prepare(self) -> None:
        bring_up_to_date()

    def execute(self, *args: Any, **options: Any) -> None:
        try:
            self.prepare()
            super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(f"{refusal.message} ({refusal.code})") from refusal
        except DatabaseError as error:
            raise CommandError(f"The ledger in {settings.KINGDOM_PLACE} cannot be used: {error}.") from error


@contextmanager
def new_private_file(path: Path) -> Iterator[Path]:
    """A draft to write. The file appears whole or not at all, and never in another's place."""
    if path.exists():
        raise CommandError(f"{path} exists already. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(path)
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from error
