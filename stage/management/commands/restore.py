from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import DatabaseError, connection

from governance import schema
from governance.backends import backend
from governance.models import Event, Kingdom, RunnerRecord
from governance.runtime.recovery import reclaim_orphans, sign_of_life
from governance.workspace.locks import is_held
from stage.management import address
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Put a backup in the ledger's place. Kingdom must be stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="even if there is a kingdom; it is kept in backups")

    def prepare(self) -> None:
        address.claim("Stop it first.")
        if any(map(is_held, sign_of_life("any").parent.iterdir())):
            raise CommandError("A runner is at work on this home. Stop it first.")

    def handle(self, *, file: Path, replace: bool, **_: Any) -> None:
        if not file.is_file():
            raise CommandError(f"There is no file {file}.")
        self._make_room(replace=replace)
        try:
            backend().restore(file)
        except DatabaseError as error:
            raise CommandError(f"{file} is no whole backup of this kind of database: {error}.") from error
        connection.close()
        schema.bring_up_to_date()
        RunnerRecord.objects.all().delete()
        reclaim_orphans()
        self.stdout.write(f"{Kingdom.objects.get()} is restored, at revision {Event.objects.revision():,}.")

    def _make_room(self, *, replace: bool) -> None:
        try:
            is_taken = schema.holds_a_kingdom()
        except DatabaseError as error:
            raise CommandError(
                f"The ledger in {settings.KINGDOM_PLACE} cannot be read ({error}). Restore into a new one."
            ) from error
        if is_taken and backend().is_shared:
            raise CommandError("This database holds a kingdom. Restore into a new one, so that none is lost.")
        if is_taken and not replace:
            raise CommandError("This home holds a kingdom. Add --replace to put the backup in its place.")
        if is_taken:
            self.stdout.write(f"The ledger as it was is kept in {schema.back_up_before('restoring')}")
