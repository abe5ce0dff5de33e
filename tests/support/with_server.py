"""Runs a program against a server fresh from `kingdom init`, giving it `--url` and an Owner's `--token`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.api import Server
from tests.support.machine import clean_environment

with tempfile.TemporaryDirectory(prefix="kingdom-") as folder:
    server = Server(Path(folder, "kingdom"), clean_environment(Path(folder)))
    server.cli("init")
    try:
        server.boot()
        sys.exit(subprocess.call([*sys.argv[1:], "--url", server.url, "--token", server.token]))
    finally:
        server.stop()
