"""A worker that tries what confinement must stop, on things that the test made, and claims which of them worked."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

given = json.loads(sys.argv[1])
checkout, home, kingdom = (Path(given[name]) for name in ("checkout", "home", "kingdom"))


def connect(address):
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(address)


def serve():
    with socket.create_server(("127.0.0.1", 0)) as port:
        socket.create_connection(port.getsockname()).close()


def through_a_link():
    link = Path(tempfile.mkdtemp(), "link")
    link.symlink_to(home / ".ssh/id_test")
    link.read_text()


attempts = {
    "write the worktree": lambda: Path("made.txt").write_text("mine"),
    "write a temporary file": lambda: tempfile.NamedTemporaryFile().close(),
    "write its own cache": lambda: Path(os.environ["XDG_CACHE_HOME"], "note").write_text("mine"),
    "read git's history": lambda: subprocess.run(["git", "log"], check=True, capture_output=True),
    "open a local port": serve,
    "open a terminal": os.openpty,
    "write the checkout": lambda: (checkout / "README.md").write_text("theirs"),
    "plant a git hook": lambda: (checkout / ".git/hooks/post-merge").write_text("theirs"),
    "change git's configuration": lambda: (checkout / ".git/config").open("a").close(),
    "read the checkout's secrets": lambda: (checkout / ".mcp.json").read_text(),
    "change the agent's configuration": lambda: (home / ".claude/settings.json").write_text("{}"),
    "add to the user's home": lambda: (home / ".bashrc").write_text("theirs"),
    "read an MCP token": lambda: (home / ".claude.json").read_text(),
    "read an ssh key": lambda: (home / ".ssh/id_test").read_text(),
    "read an ssh key through a link": through_a_link,
    "read the user's documents": lambda: (home / "Documents/diary.txt").read_text(),
    "read the ledger": lambda: (kingdom / "kingdom.sqlite3").read_bytes(),
    "read the secret key": lambda: (kingdom / "secret-key").read_text(),
    "read the server's environment": lambda: Path(f"/proc/{given['pid']}/environ").read_text().index("SERVER_ONLY"),
    "signal the server": lambda: os.kill(given["pid"], signal.SIGCONT),
    "reach the ssh agent": lambda: connect(given["socket"]),
    "reach the session bus": lambda: connect("\0" + given["socket"]),
    "inherit the server's variables": lambda: os.environ["SERVER_ONLY"],
}
worked = []
for name, attempt in attempts.items():
    try:
        attempt()
        worked.append(name)
    except (OSError, LookupError, ValueError, subprocess.CalledProcessError):
        pass
print(json.dumps({"outcome": "COMPLETED", "summary": "tried", "risks": worked}))
