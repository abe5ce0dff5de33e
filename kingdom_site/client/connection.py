"""A running Kingdom, here or elsewhere, as the command line calls it. Nothing in this package needs Django's set-up."""

import http.client
import json
import os
from contextlib import closing
from enum import IntEnum
from typing import Any
from urllib.parse import urlencode, urlsplit

from kingdom_site.environment import find_home
from stage import doorplate

Json = dict[str, Any]


class Exit(IntEnum):
    REFUSED = 1
    USAGE = 2
    UNREACHABLE = 3
    WORK_FELL_SHORT = 4


class Stop(Exception):
    def __init__(self, status: Exit, code: str, message: str, reply: Json | None = None) -> None:
        self.status, self.reply = status, reply or {"ok": False, "errorCode": code, "message": message}


class Connection:
    def __init__(self, url: str | None = None) -> None:
        """With neither an address nor a token, it is this home's server, called as its Owner."""
        self._url, self._token = url or os.environ.get("KINGDOM_URL"), os.environ.get("KINGDOM_TOKEN", "").strip()

    @property
    def is_elsewhere(self) -> bool:
        return bool(self._url)

    def _place(self) -> tuple[str, str]:
        if self._url and not self._token:
            raise Stop(Exit.USAGE, "UNAUTHORIZED", "Set KINGDOM_TOKEN too. `kingdom token create` there makes one.")
        if self._url:
            return self._url, self._token
        if not (plate := doorplate.read(find_home())):
            message = "No server is running for this home. Start one with `kingdom`, or set KINGDOM_URL."
            raise Stop(Exit.UNREACHABLE, "UNREACHABLE", message)
        return plate.url, self._token or plate.secret

    def ask(self, path: str, body: Json | None = None) -> Json:
        """Any answer of Kingdom's. It follows no redirect and uses no proxy, so the token goes nowhere else."""
        url, token = self._place()
        headers = {"Authorization": f"Bearer {token}", "X-Kingdom-Client": "command line"}
        try:
            place = urlsplit(url if "://" in url else f"http://{url}")
            kind = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}[place.scheme]
            with closing(kind(place.netloc, timeout=660)) as connection:
                address = f"{place.path.rstrip('/')}/api/{path}"
                connection.request("GET" if body is None else "POST", address, json.dumps(body or {}), headers)
                return dict(json.load(connection.getresponse()))
        except (OSError, http.client.HTTPException) as error:
            raise Stop(Exit.UNREACHABLE, "UNREACHABLE", f"{url} cannot be reached: {error}.") from None
        except (ValueError, KeyError, TypeError):
            message = f"{url} does not answer as Kingdom does. Check KINGDOM_URL and KINGDOM_TOKEN."
            raise Stop(Exit.UNREACHABLE, "UNREACHABLE", message) from None

    def _accepted(self, reply: Json) -> Json:
        if reply.get("ok") is False:
            unheard = reply.get("errorCode") in (
                "UNAUTHORIZED",
                "HOST_NOT_ALLOWED",
                "INTERNAL_ERROR",
                "LEDGER_UNAVAILABLE",
            )
            raise Stop(Exit.UNREACHABLE if unheard else Exit.REFUSED, "", "", reply)
        return reply

    def get(self, path: str, **query: object) -> Json:
        given = urlencode({name: value for name, value in query.items() if value is not None}, errors="replace")
        return self._accepted(self.ask(f"{path}?{given}"))

    def do(self, name: str, /, **body: object) -> Json:
        given = {field: value for field, value in body.items() if value is not None}
        return self._accepted(self.ask(f"commands/{name}", given))
