import socket
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from governance.workspace.errands import when_the_parent_ends


class Command(BaseCommand):
    help = "A further web process on the server's socket. `serve --processes` starts it."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("descriptor", type=int)
        parser.add_argument("hosts", nargs="+")

    def handle(self, *, descriptor: int, hosts: list[str], **_: Any) -> None:
        from kingdom_site.server import Server

        settings.ALLOWED_HOSTS, server = hosts, Server()
        when_the_parent_ends(lambda: setattr(server, "should_exit", True))
        with suppress(KeyboardInterrupt):
            server.run([socket.socket(fileno=descriptor)])
