"""The running server's address."""

import secrets

from django.conf import settings
from django.core.management import CommandError
from django.urls import reverse

from governance.actions.tokens import issue_sign_in_link
from governance.workspace.locks import acquire
from stage import doorplate


def claim(otherwise: str) -> None:
    try:
        acquire(doorplate.file_in(settings.KINGDOM_HOME), wait=False)
    except BlockingIOError:
        where = current() or "an address not yet known"
        raise CommandError(f"A server for this home runs at {where}. {otherwise}") from None
    doorplate.file_in(settings.KINGDOM_HOME).write_text("")


def announce(url: str) -> None:
    doorplate.file_in(settings.KINGDOM_HOME).write_text(f"{url} {doorplate.PREFIX}{secrets.token_urlsafe(32)}")


def current() -> str | None:
    return plate.url if (plate := doorplate.read(settings.KINGDOM_HOME)) else None


def sign_in_link() -> str:
    if not (url := current()):
        raise CommandError("No server is running for this home. Start one with `kingdom serve`.")
    return (settings.KINGDOM_PUBLIC_URL or url) + reverse("sign-in", args=[issue_sign_in_link()])
