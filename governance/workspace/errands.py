"""Asks one question of a Python process that may hang or die."""

import json
import os
import signal
import subprocess
import sys
import tempfile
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
