import ipaddress
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from governance.actions import kingdom
from governance.executors.registry import installed
from governance.importers.intake import found_here
from governance.models import Kingdom
from governance.rules.callers import AuthMode
from governance.runtime.recovery import reclaim_orphans
from stage.management import address
from stage.management.base import KingdomCommand
from stage.management.importing import import_in_a_terminal, in_lines


class Command(KingdomCommand):
    help = "Set up if need be, serve the pages and the API, and run executions. This is the default."
    on_listening: Callable[[], None] | None = None

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8420, help="0 picks a free one")
        parser.add_argument("--processes", type=int, choices=range(1, 65), default=1, metavar="N", help="to serve with")
        parser.add_argument("--no-browser", action="store_true", help="do not open the sign-in link")

    def execute(self, *args: Any, **options: Any) -> None:
        # Before migrating, which must not happen under a running server.
        address.claim("`kingdom login` prints a link to it.")
        super().execute(*args, **options)

    def handle(self, *, host: str, port: int, no_browser: bool, processes: int, **_: Any) -> None:
        from kingdom_site.server import Companion, Server

        listener = _listen(host, port)
        if sys.stdin and sys.stdin.isatty() and self.stdout.isatty() and not Kingdom.objects.exists():
            self.offer_imports()
        realm, _founded = kingdom.found(settings.KINGDOM_NAME, settings.KINGDOM_OWNER, court=installed())
        reclaim_orphans()
        address.announce(_url(host, listener))
        web, sharing = ["web", str(listener.fileno()), *settings.ALLOWED_HOSTS], [listener.fileno()]
        server = Server(
            [Companion("runner", "--tied"), *(Companion(*web, sharing=sharing) for _ in range(1, processes))]
        )
        link = address.sign_in_link()
        self.stdout.write(f"{realm} keeps its data in {settings.KINGDOM_PLACE}\nSign in once with {link}")
        self.stdout.flush()
        if not no_browser and self.stdout.isatty():
            threading.Thread(target=_open_in_a_window, args=[link], daemon=True).start()
        if self.on_listening:
            self.on_listening()
        with suppress(KeyboardInterrupt):
            server.run([listener])

    def offer_imports(self) -> None:
        """Before the kingdom is founded, so that an imported one keeps its identity."""
        for path in found_here():
            if input(f"Import {path}? It is only read. [y/N] ").strip().lower() in ("y", "yes"):
                self.stdout.write("\n".join(in_lines(import_in_a_terminal(path))))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError, UnicodeError) as error:
        raise CommandError(f"Cannot listen on {host}, port {port}: {error}. Try another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply's body waits 40 ms behind its head
    local = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    if settings.KINGDOM_AUTH_MODE is AuthMode.DECLARATIVE and not (
        local and settings.ALLOWED_HOSTS == settings.LOOPBACK_HOSTS
    ):
        raise CommandError("The declarative mode is for loopback only. Unset KINGDOM_AUTH_MODE to serve other hosts.")
    return listener


def _url(host: str, listener: socket.socket) -> str:
    bound, port = listener.getsockname()[:2]
    if ipaddress.ip_address(bound).is_unspecified:
        host = "::1" if ":" in bound else "127.0.0.1"
    name = f"[{host}]" if ":" in host else host
    if name not in settings.ALLOWED_HOSTS:
        settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, name]
    return f"http://{name}:{port}"


def _open_in_a_window(link: str) -> None:
    with suppress(webbrowser.Error):
        # A text browser would take over the terminal and use up the link.
        if type(browser := webbrowser.get()) not in (webbrowser.GenericBrowser, webbrowser.Elinks):
            browser.open(link)
