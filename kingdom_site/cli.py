"""The `kingdom` command. Those that call a server start without Django. The rest are Django's, `serve` by default."""

import os
import sys
from io import TextIOWrapper

from kingdom_site.client import commands
from kingdom_site.client.connection import Exit

HIDDEN = ("runserver", "extension", "web")


def main() -> None:
    arguments = sys.argv[1:]
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack letters that a title has
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(f"kingdom {version('kingdom')}")
    elif arguments and arguments[0] in commands.COMMANDS:
        sys.exit(commands.run(arguments[0], arguments[1:]))
    else:
        _manage(arguments)


def _manage(arguments: list[str]) -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "kingdom_site.settings"
    if arguments[:1] == ["demo"]:
        _take_a_passing_home()
    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"kingdom: {error}")
    if arguments in (["--help"], ["-h"]):
        print(_help())
        return
    if not arguments or arguments[0].startswith("-"):
        arguments.insert(0, "serve")
    _require_known(arguments[0])
    execute_from_command_line(["kingdom", *arguments])


def _require_known(name: str) -> None:
    from difflib import get_close_matches

    from django.core.management import get_commands

    if name not in (known := [*commands.COMMANDS, *get_commands(), "help", "version"]):
        guess = "".join(f" Did you mean {each}?" for each in get_close_matches(name, known, 1))
        print(f"kingdom: There is no command {name!r}.{guess} `kingdom --help` lists them.", file=sys.stderr)
        sys.exit(Exit.USAGE)


def _take_a_passing_home() -> None:
    import atexit
    import signal
    import tempfile
    from pathlib import Path

    from governance.workspace.files import remove_tree

    folder = Path(tempfile.mkdtemp(prefix="kingdom-demo-"))
    atexit.register(remove_tree, folder)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    os.environ["KINGDOM_HOME"] = str(folder / "home")
    for name in ("DATABASE_URL", "QUEUE_URL", "PUBLIC_URL", "DRAINED"):
        os.environ.pop(f"KINGDOM_{name}", None)


def _help() -> str:
    from django.core.management import get_commands, load_command_class

    own = {name: app for name, app in get_commands().items() if app in ("kingdom_site", "stage") and name not in HIDDEN}
    here = [f"  {name:10}{load_command_class(app, name).help}" for name, app in sorted(own.items())]
    calling = [f"  {name:10}{words}" for name, (words, _) in commands.COMMANDS.items()]
    footer = "`kingdom COMMAND --help` explains one. `kingdom help` lists Django's commands too."
    sections = ["On this home:", *here, "", "With a running server:", *calling]
    return "\n".join(["usage: kingdom [COMMAND] [OPTIONS]", "", *sections, "", footer])
