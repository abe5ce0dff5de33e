from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser


class Command(BaseCommand):
    help = "Not for Kingdom: use `serve`."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("address", nargs="?")

    def handle(self, **_: Any) -> None:
        raise CommandError("Django's development server would run no executions. Use `serve`.")
