import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from governance.importers import export
from governance.models import Kingdom
from stage.management.base import KingdomCommand, new_private_file


class Command(KingdomCommand):
    help = "Write the whole kingdom to a file that `kingdom import` reads."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", nargs="?", type=Path, help="default: standard output")

    def handle(self, *, file: Path | None, **_: Any) -> None:
        if not Kingdom.objects.exists():
            raise CommandError("There is no kingdom to export.")
        if file is None:
            export.write(sys.stdout.buffer)
            return
        with new_private_file(file) as draft, draft.open("wb") as written:
            rows = export.write(written)
        self.stdout.write(f"{file} holds {rows:,} rows. Keep it private: it has your commands and settings.")
