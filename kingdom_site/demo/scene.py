"""A sample repository with one bug, and a kingdom that sets a scripted worker to mend it."""

import shlex
import sys
import time
from pathlib import Path
from typing import Any

from governance.actions import kingdom
from governance.actions.entry import Receipt
from governance.models import Event, Task
from governance.rules.callers import COMMAND_LINE
from governance.rules.events import EventType
from governance.workspace.git import Git
from governance.workspace.worktrees import identity
from stage.contract.commands import COMMANDS

SAMPLE = {
    "invoice.py": '''\
def split_bill(cents, people):
    """Each person's share, in cents."""
    return [cents // people] * people
''',
    "test_invoice.py": """\
import unittest

from invoice import split_bill


class SplitBill(unittest.TestCase):
    def test_an_even_split(self):
        self.assertEqual(split_bill(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split_bill(1000, 3)), 1000)
""",
}
TOLD = {
    EventType.WORKER_EXECUTION_STARTED: "The scripted worker starts attempt {attempt_no}.",
    EventType.WORKER_RESULT_SUBMITTED: "It claims {claimed_outcome}.",
    EventType.EVIDENCE_RECORDED: "The host runs the tests itself. The claim is {verdict}.",
    EventType.TASK_REWORK_REQUESTED: "Autopilot sends it back: {reason}",
    EventType.TASK_ACCEPTED: "Autopilot accepts it.",
    EventType.LANDING_COMPLETED: "The fix has landed on {branch}. Look around. Ctrl-C throws all this away.",
}


def _do(name: str, /, **body: Any) -> Receipt:
    return COMMANDS[name].run(COMMAND_LINE, body)


def build(folder: Path, pace: float) -> None:
    folder.mkdir()
    for name, text in SAMPLE.items():
        (folder / name).write_text(text)
    git = Git(folder)
    git("init", "--quiet", "--initial-branch=main")
    git("add", ".")
    git("commit", "--quiet", "--no-gpg-sign", "--message=Split a bill", env=identity("Demo"))
    kingdom.found("Demo (scripted)", "you", court=[])
    worker = [sys.executable, str(Path(__file__).with_name("worker.py")), str(pace)]
    _do("binding.bind", role_type="WORKER", role_name="Scripted worker", command=worker)
    checks = [{"name": "tests", "command": f"{shlex.quote(sys.executable)} -m unittest"}]
    _do("territory.create", name="Invoices", workspace_path=str(folder), checks=checks, autopilot={"accept": True})


def play(pace: float) -> None:
    """Plan the task, once the browser has had time to open, and tell in the terminal what becomes of it."""
    time.sleep(2 * pace)
    seen = Event.objects.revision()
    _do(
        "plan",
        title="Splitting a bill loses cents",
        description="`split_bill(1000, 3)` gives three shares of 333, and a cent disappears.",
        acceptance_criteria="The shares always add up to the bill.",
    )
    while not Task.objects.filter(landing="landed").exists() or seen < Event.objects.revision():
        time.sleep(0.2)
        for event in Event.objects.filter(seq__gt=seen).order_by("seq"):
            seen = event.seq
            if line := TOLD.get(EventType(event.type)):
                print(line.format(**event.payload), flush=True)
