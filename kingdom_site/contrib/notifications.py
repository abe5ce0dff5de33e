"""Tells a person when something waits for them, and how the day went."""

import hashlib
import hmac
import json
import logging
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from governance.extensions import Extension, Json, Setting, action

LISTED = 10
LONGEST_REST = 900
TEST = """<form class="buttons" hx-post="/do/extension.action" hx-target="find output">
<input type="hidden" name="extension_id" value="{{ extension_id }}">
<button name="action" value="send_a_test">Send a test</button><output hx-morph-skip></output></form>"""

Send = Callable[[Json], None]


def _through_apprise(address: str, message: Json) -> None:
    import apprise

    logging.getLogger("apprise").disabled = True  # it would log addresses, which hold keys
    sender = apprise.Apprise(asset=apprise.AppriseAsset(image_url_mask="", image_url_logo=""))
    if not sender.add(address):
        raise ValueError("Apprise does not know this kind of address")
    if not sender.notify(title=message["title"], body=message["text"], body_format=apprise.NotifyFormat.TEXT):
        raise ConnectionError("it did not take the message")


def _to_a_webhook(address: str, secret: str, message: Json) -> None:
    import requests

    if not secret:
        raise ValueError("it needs a signing secret")
    body, now = json.dumps(message).encode(), int(time.time())
    signature = hmac.new(secret.encode(), b"%d.%b" % (now, body), hashlib.sha256).hexdigest()
    headers = {"Content-Type": "application/json", "X-Kingdom-Signature": f"t={now},v1={signature}"}
    try:
        status = requests.post(address, body, headers=headers, timeout=10, allow_redirects=False).status_code
    except requests.RequestException as error:  # its text would repeat the address
        raise ConnectionError(f"it cannot be reached ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise ConnectionError(f"it answered {status}")


def _line(title: str) -> str:
    """Chat services turn an @ into a call for attention, and anyone may have written a title."""
    return " ".join(title.split())[:120].replace("@", "@\u200b")


class Notifications(Extension):
    """Sends a message when something needs a person, and a daily digest."""

    api_version = 1
    title = "Notifications"
    poll_seconds, patience = 3, 120
    settings = (
        Setting(
            "apprise", "Apprise addresses", hint="For mail, ntfy, Slack and more. Separate them by spaces.", secret=True
        ),
        Setting("webhook", "Webhook address", secret=True),
        Setting("signing_secret", "Secret that signs each webhook", secret=True),
        Setting("digest_hour", "Hour of the digest", "8", "From 0 to 23 on the server's clock, or off."),
    )
    slots = {"settings": TEST}

    def __init__(self, host: Any) -> None:
        super().__init__(host)
        self._seen: set[str] = set()
        self._resting: dict[str, tuple[float, float, str]] = {}  # until when, for how long, and why

    def _destinations(self) -> dict[str, tuple[str, Send]]:
        """By a key that gives nothing away, each with its name."""
        settings = self.host.settings
        found = {
            address: (f"Apprise address {number}", partial(_through_apprise, address))
            for number, address in enumerate(settings["apprise"].split(), 1)
        }
        if address := settings["webhook"]:
            found[address] = "The webhook", partial(_to_a_webhook, address, settings["signing_secret"])
        if not found:
            raise ValueError("Give it an Apprise address or a webhook.")
        return {hashlib.sha256(address.encode()).hexdigest()[:10]: pair for address, pair in found.items()}

    def on_status_changed(self, task_id: str, status: str, previous: str | None) -> None:
        if status in ("DONE", "FAILED"):
            tally = self.host.memory.get("tally", {})
            self.host.remember(tally=tally | {status: tally.get(status, 0) + 1})

    def poll(self) -> None:
        # A need must last from one look to the next, since autopilot may deal with it in a moment.
        needs, seen = self.host.needs(), self._seen
        self._seen = {need["key"] for need in needs}
        destinations, digest = self._destinations(), self._digest(needs)
        for key, (name, send) in destinations.items():
            until, rest, _ = self._resting.get(key, (0, 2, ""))
            try:
                if time.monotonic() >= until:
                    self._serve(key, send, [need for need in needs if need["key"] in seen], digest)
                    self._resting.pop(key, None)
            except (ValueError, ConnectionError) as error:
                self._resting[key] = time.monotonic() + rest, min(LONGEST_REST, rest * 2), f"{name}: {error}."
        if self._resting:
            raise ConnectionError(" ".join(why for *_, why in self._resting.values()))

    def _serve(self, key: str, send: Send, needs: list[Json], digest: Json | None) -> None:
        """What a destination has had is remembered only once it has taken it."""
        had = self.host.memory.get(key, {"needs": [], "day": None})
        if not self._seen.issuperset(had["needs"]):  # so that a need which comes back is told again
            had["needs"] = sorted(self._seen.intersection(had["needs"]))
            self.host.remember(**{key: had})
        if new := [need for need in needs if need["key"] not in had["needs"]]:
            send(
                {"event": "needs", "title": f"Kingdom needs you ({len(new)})", "text": self._listed(new), "needs": new}
            )
            had["needs"] = sorted([*had["needs"], *(need["key"] for need in new)])
            self.host.remember(**{key: had})
        if digest and had["day"] != digest["day"]:
            send(digest)
            self.host.remember(**{key: had | {"day": digest["day"]}})

    def _listed(self, needs: list[Json]) -> str:
        root = self.host.url
        links = {need["key"]: f"{root}/tasks/{need['taskId']}" if need["taskId"] else root for need in needs}
        lines = [f"{_line(need['title'])}: {_line(need['message'])} {links[need['key']]}" for need in needs[:LISTED]]
        return "\n".join(lines + [f"And {len(needs) - LISTED} more."] * (len(needs) > LISTED))

    def _digest(self, needs: list[Json]) -> Json | None:
        """The latest, made when its hour first comes. A day on which nothing happened or waits has none."""
        hour, memory = self.host.settings["digest_hour"].lower(), self.host.memory
        if hour == "off":
            return None
        if not (hour.isdecimal() and int(hour) < 24):
            raise ValueError("The hour of the digest must be from 0 to 23, or off.")
        now = datetime.now(ZoneInfo(self.host.time_zone))
        if (day := now.toordinal() - (now.hour < int(hour))) != memory.get("day"):
            tally, digest = memory.get("tally", {}), None
            counts = {"accepted": tally.get("DONE", 0), "failed": tally.get("FAILED", 0), "waiting": len(needs)}
            if "day" in memory and any(counts.values()):
                text = ", ".join(f"{count} {name}" for name, count in counts.items())
                digest = {"event": "digest", "day": day, "title": "Kingdom's day", **counts}
                digest["text"] = f"{text}.\n{self._listed(needs)}".strip()
            self.host.remember(day=day, digest=digest, tally={} if "day" in memory else tally)
        return self.host.memory.get("digest")  # type: ignore[no-any-return]

    @action()
    def send_a_test(self, task_id: str | None, payload: Json) -> None:
        for name, send in self._destinations().values():
            try:
                send({"event": "test", "title": "Kingdom", "text": "Notifications reach you."})
            except (ValueError, ConnectionError) as error:
                raise ConnectionError(f"{name}: {error}.") from None
