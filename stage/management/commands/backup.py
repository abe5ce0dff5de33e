from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.utils import timezone

from governance.backends import backend
from governance.schema import holds_a_kingdom
from stage.management.base import KingdomCommand, new_private_file


class Command(KingdomCommand):
    help = "Copy the ledger as it is at one revision, while Kingdom runs. Prints the file's path."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", nargs="?", type=Path, help="default: a new file in the home's backups folder")

    def prepare(self) -> None:
        """The data is copied in whatever format it has."""

    def handle(self, *, file: Path | None, **_: Any) -> None:
        if not holds_a_kingdom():
            raise CommandError("There is no kingdom to back up.")
        file = file or Path(settings.KINGDOM_HOME, "backups", f"kingdom-{timezone.now():%Y%m%d-%H%M%S-%f}")
        with new_private_file(file) as draft:
            backend().back_up(draft)
        self.stdout.write(str(file))
