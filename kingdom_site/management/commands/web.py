import os
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser


class Command(BaseCommand):
    help = "A further web process on the server's socket. `serve --processes` starts it."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("descriptor", type=int)
        parser.add_argument("hosts", nargs="+")

    def handle(self, *, descriptor: int, hosts: list[str], **_: Any) -> None:
        from kingdom_site.server import Server

        settings.ALLOWED_HOSTS, server = hosts, Server()

        def end_with_the_parent() -> None:
            while os.read(sys.stdin.fileno(), 1024):
                pass
            server.should_exit = True

        threading.Thread(target=end_with_the_parent, daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run([socket.socket(fileno=descriptor)])
