"""Where this home's server listens. The file is locked while it runs, so a stale one misleads nobody."""

from pathlib import Path

from django.conf import settings
from django.core.management import CommandError
from django.urls import reverse

from governance.actions.tokens import issue_sign_in_link
from governance.workspace.locks import acquire, is_held


def _file() -> Path:
    return Path(settings.KINGDOM_HOME, "server")


def claim() -> None:
    try:
        acquire(_file(), wait=False)
    except BlockingIOError:
        where = current() or "an address not yet known"
        raise CommandError(f"A server for this home runs at {where}. `kingdom login` prints a link to it.") from None
    announce("")


def announce(url: str) -> None:
    _file().write_text(url)


def current() -> str | None:
    return (_file().read_text() or None) if is_held(_file()) else None


def sign_in_link() -> str:
    if not (url := current()):
        raise CommandError("No server is running for this home. Start one with `kingdom serve`.")
    return url + reverse("sign-in", args=[issue_sign_in_link()])
