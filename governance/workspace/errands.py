"""Kingdom's own Python processes, which may hang or die: starting one, asking it a question, and ending it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

LONGEST_ANSWER = 1 << 20


def launch(arguments: list[str], **streams: Any) -> "subprocess.Popen[bytes]":
    # -P: a project in the current folder must not stand in for Kingdom's own modules.
    return subprocess.Popen([sys.executable, "-P", *arguments], start_new_session=True, **streams)


def end(process: "subprocess.Popen[bytes]") -> None:
    """With whatever it has started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def when_the_parent_ends(then: Callable[[], object]) -> None:
    """The parent holds the other end of stdin, which closes even if it is killed."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        then()

    threading.Thread(target=watch, name="tie", daemon=True).start()


def ask(arguments: list[str], question: object, seconds: float) -> dict[str, Any]:
    """The answer holds a `result` or a `fault`."""
    with tempfile.TemporaryFile() as answer, launch(arguments, stdin=subprocess.PIPE, stdout=answer) as process:
        try:
            process.communicate(json.dumps(question).encode(), seconds)
            answer.seek(0)
            return dict(json.loads(answer.read(LONGEST_ANSWER)))
        except subprocess.TimeoutExpired:
            return {"fault": f"It gave no answer in {seconds:g} seconds, and was stopped."}
        except ValueError:
            return {"fault": f"Its process ended with status {process.returncode}, and gave no answer."}
        finally:
            end(process)
