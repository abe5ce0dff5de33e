"""The commands that call a running server."""

import json
import os
import signal
import sys
from argparse import ArgumentParser
from typing import Any

from kingdom_site.client import screen
from kingdom_site.client.connection import Connection, Exit, Json, Stop
from kingdom_site.client.loop import Loop


def _text(given: str) -> str:
    return sys.stdin.read() if given == "-" else given


TASK: Json = {"task": {"help": "its id, or the beginning of it"}}
FLAG, NUMBER, TEXT = {"action": "store_true"}, {"type": int}, {"type": _text, "help": "- reads standard input"}
NAME = {"help": "its name or id; needless while there is only one"}
COMMANDS: dict[str, tuple[str, dict[str, Any]]] = {
    "plan": (
        "Plan a task.",
        {
            "title": {},
            **dict.fromkeys(["--description", "--criteria", "--prompt"], TEXT),
            "--territory": {"help": "its name or id; by default the only one, or the one that you are in"},
            "--parent": {"metavar": "TASK"},
            "--after": {"action": "append", "metavar": "TASK", "help": "a task that it depends on"},
            "--tag": {"action": "append", "dest": "tags"},
            "--permission": {},
            "--model": {},
            "--backlog": FLAG,
        },
    ),
    "assign": ("Give a task to a Worker.", TASK | {"--worker": NAME}),
    "start": ("Start a task, assigning it if need be.", TASK | {"--worker": NAME, "--follow": FLAG}),
    "follow": ("Print a task's transcript as it grows, then its claim and evidence.", TASK),
    "abort": ("Stop a task's live execution.", TASK | {"--reason": TEXT}),
    "list": (
        "List tasks, newest first.",
        {"--status": {}, "--territory": {}, "--tag": {}, "--search": {}, "--archived": FLAG}
        | {"--limit": NUMBER | {"default": 30}},
    ),
    "show": ("Show a task with its claim, evidence and verdicts.", TASK),
    "diff": ("Print what an attempt changed.", TASK | {"--attempt": NUMBER, "--since": NUMBER}),
    "review": (
        "Accept a claim, send it back or fail it.",
        TASK
        | {"decision": {"type": str.lower, "choices": ["accept", "rework", "fail"]}, "--reason": TEXT}
        | {"--attempt": NUMBER | {"help": "refuse unless this is the attempt under review"}},
    ),
    "rerun": (
        "Make a copy of a finished task, and start it.",
        TASK | {"--worker": NAME, "--reason": TEXT, "--from-branch": FLAG, "--follow": FLAG},
    ),
    "land": ("Land accepted work that was blocked, or kept on its branch.", TASK),
    "mcp": ("Serve the agent tools over stdio, with the roles of KINGDOM_TOKEN.", {}),
}


def _serve_tools(url: str | None) -> None:
    from kingdom_site.tool_server import serve_stdio

    if not os.environ.get("KINGDOM_TOKEN", "").strip():  # or the agent would be the Owner
        raise Stop(Exit.USAGE, "UNAUTHORIZED", "Set KINGDOM_TOKEN. `kingdom token create` makes one.")
    kingdom = Connection(url)

    def ask(path: str, body: Json | None) -> Json:
        try:
            return kingdom.ask(path, body)
        except Stop as stop:
            return stop.reply

    serve_stdio(ask)


def run(name: str, arguments: list[str]) -> int:
    parser = ArgumentParser(f"kingdom {name}", description=COMMANDS[name][0])
    for flag, settings in COMMANDS[name][1].items():
        parser.add_argument(flag, **settings)
    parser.add_argument("--url", help="default: KINGDOM_URL, else this home's server")
    parser.add_argument("--json", action="store_true", help="print the reply as JSON")
    options = parser.parse_args(arguments)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        if name == "mcp":
            _serve_tools(options.url)
            return 0
        reply, status = getattr(loop := Loop(options), name)(), loop.status
    except BrokenPipeError:  # as with `| head`
        os._exit(0)
    except Stop as stop:
        reply, status = stop.reply, stop.status
        message = reply["message"].replace("with territory_id", "with --territory")
        message = message.replace("with worker_binding_id", "with --worker")
        print(screen.tame(f"kingdom: {message} ({reply['errorCode']})"), file=sys.stderr)
    if options.json:
        print(json.dumps(reply))
    return int(status)
