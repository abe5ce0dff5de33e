"""The tools with which the members of a team list, message and wait for each other."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from governance.executors.desk import Tool
from governance.rules.text import flaw

MESSAGE_LIMIT = 8000
MESSAGES_EACH = 200
LONGEST_WAIT = 50  # seconds. Several agents give a tool up after a minute.
EVERYONE, LEAD = "all", "lead"

SEND = {
    "type": "object",
    "properties": {
        "to": {"type": "string", "description": f'A member\'s name, "{LEAD}" or "{EVERYONE}".'},
        "text": {"type": "string"},
    },
    "required": ["to", "text"],
}
WAIT = {"type": "object", "properties": {"seconds": {"type": "number", "description": f"At most {LONGEST_WAIT}."}}}


@dataclass
class Member:
    title: str
    ending: str | None = None
    inbox: list[str] = field(default_factory=list)
    sent: int = 0


class Team:
    def __init__(self, titles: dict[str, str], record: Callable[[str, str | None, str], None]) -> None:
        """`titles` is by name, the Lead's first. `record` is given each message's sender, recipient and text."""
        self._members = {name: Member(title) for name, title in titles.items()}
        self._lead, self._record, self._news = next(iter(titles)), record, threading.Condition()

    def tools(self, name: str) -> list[Tool]:
        waiting = "Wait until a message comes for you or a member ends, and read all that has come."
        return [
            Tool(
                "team_list",
                "List your team's members, and how each stands.",
                {"type": "object", "properties": {}},
                partial(self._list, name),
            ),
            Tool("team_send", "Send a message within your team.", SEND, partial(self._send, name)),
            Tool("team_wait", waiting, WAIT, partial(self._wait, name)),
        ]

    def ended(self, name: str, how: str) -> None:
        with self._news:
            self._members[name].ending = how
            self._deliver(self._others(name), f"{name} {how}")

    def _others(self, name: str) -> list[Member]:
        """Those that are still at work."""
        return [member for other, member in self._members.items() if other != name and not member.ending]

    def _deliver(self, members: list[Member], text: str) -> None:
        for member in members:
            member.inbox.append(text)
        self._news.notify_all()

    def _list(self, name: str, _: dict[str, Any]) -> str:
        lines = []
        for other, member in self._members.items():
            part = "you" if other == name else "Lead" if other == self._lead else "teammate"
            lines.append(f"{other} ({part}: {member.title}) {member.ending or 'is working.'}")
        return "\n".join([*lines, f"Unread for you: {len(self._members[name].inbox)}."])

    def _send(self, name: str, arguments: dict[str, Any]) -> str:
        to, text, sender = str(arguments.get("to")).strip().lower(), arguments.get("text", ""), self._members[name]
        to = self._lead if to == LEAD else to
        if problem := flaw(text, MESSAGE_LIMIT) or (not text.strip() and "must not be blank"):
            raise ValueError(f"text {problem}.")
        if to == name or to not in (EVERYONE, *self._members):
            raise ValueError(f"to must be {EVERYONE} or one of {', '.join(sorted(self._members.keys() - {name}))}.")
        if to != EVERYONE and (ending := self._members[to].ending):
            raise ValueError(f"Not sent: {to} {ending}")
        if sender.sent >= MESSAGES_EACH:
            raise ValueError(f"Not sent: a member sends at most {MESSAGES_EACH} messages.")
        sender.sent += 1
        self._record(name, None if to == EVERYONE else to, text)
        with self._news:
            self._deliver(self._others(name) if to == EVERYONE else [self._members[to]], f"From {name}: {text}")
        return "Sent."

    def _wait(self, name: str, arguments: dict[str, Any]) -> str:
        seconds, member = arguments.get("seconds"), self._members[name]
        seconds = seconds if isinstance(seconds, int | float) and 0 <= seconds < LONGEST_WAIT else LONGEST_WAIT
        with self._news:
            self._news.wait_for(lambda: member.inbox or member.ending or not self._others(name), seconds)
            read, member.inbox = member.inbox, []
            return "\n\n".join([*(read or ["Nothing has come."]), f"Others still at work: {len(self._others(name))}."])
