import argparse
from typing import Any

from django.core.management import CommandParser

from governance.runtime.consumer import consume
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Run executions without serving, here or on another machine. `serve` has one runner already."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--tied", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *, tied: bool, **_: Any) -> None:
        consume(tied_to_stdin=tied)
