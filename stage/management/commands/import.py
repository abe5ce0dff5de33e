import json
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from governance.importers.intake import found_here
from stage.management.base import KingdomCommand
from stage.management.importing import import_in_a_terminal, in_lines


class Command(KingdomCommand):
    help = "Import dsh-kingdom's database, dsh-task-board's ledger or a Kingdom export: all of it, or nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", nargs="?", type=Path, help="leave it out to see what is on this machine")
        parser.add_argument("--dry-run", action="store_true", help="only say what it would do")
        parser.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *, file: Path | None, dry_run: bool, as_json: bool, **_: Any) -> None:
        if file is None:
            found = "".join(f"\n  kingdom import {path}" for path in found_here())
            raise CommandError(f"Name the file.{found or ' There is none under $DSH_HOME or ~/.dsh.'}")
        report = import_in_a_terminal(file, dry_run=dry_run)
        self.stdout.write(json.dumps(report.as_json()) if as_json else "\n".join(in_lines(report, dry_run=dry_run)))
