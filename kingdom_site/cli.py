"""The `kingdom` command. It is Django's, with `serve` as the default and a short help."""

import atexit
import os
import signal
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

from governance.workspace.files import remove_tree


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "kingdom_site.settings"
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"kingdom {version('kingdom')}")
        return
    if arguments[:1] == ["demo"]:
        folder = Path(tempfile.mkdtemp(prefix="kingdom-demo-"))
        atexit.register(remove_tree, folder)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: sys.exit())
        os.environ["KINGDOM_HOME"] = str(folder / "home")
    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"kingdom: {error}")
    if arguments in (["--help"], ["-h"]):
        print(_help())
        return
    if not arguments or arguments[0].startswith("-"):
        arguments.insert(0, "serve")
    execute_from_command_line(["kingdom", *arguments])


def _help() -> str:
    own = {
        name: app for name, app in get_commands().items() if app in ("kingdom_site", "stage") and name != "runserver"
    }
    rows = [f"  {name:10}{load_command_class(app, name).help}" for name, app in sorted(own.items())]
    footer = "`kingdom COMMAND --help` explains one. `kingdom help` lists Django's commands too."
    return "\n".join(["usage: kingdom [COMMAND] [OPTIONS]", "", *rows, "", footer])
