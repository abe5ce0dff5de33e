from typing import Any

from django.core.management import BaseCommand, CommandParser

from stage.extensions import service


class Command(BaseCommand):
    help = "An extension's own process. The server starts it."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("extension_id")
        parser.add_argument("--call")

    def handle(self, *, extension_id: str, call: str | None, **_: Any) -> None:
        service.run(extension_id, call)
