"""What the command line shows. People's and agents' text is shown, and never obeyed by the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence

from governance.rules.text import printable
from kingdom_site.client.connection import Json

SHORT, LAST_LINES = 8, 20
COLOURS = {"DONE": "green", "FAILED": "red", "REVIEW": "yellow", "RUNNING": "blue"}
DIFF_COLOURS = {"+": 32, "-": 31, "@": 36}


def tame(text: str) -> str:
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", text.replace("\r\n", "\n"))


def say(text: str, end: str = "\n") -> None:
    print(tame(text), end=end, flush=True)


def short(task_id: str) -> str:
    """Only a random id is told apart by its beginning."""
    return task_id[:SHORT] if re.fullmatch("[0-9a-f-]{36}", task_id) else task_id


def standing(task: Json) -> str:
    """What its status leaves unsaid."""
    run, claim = task["latestExecution"], task["latestClaim"]
    if task["archivedAt"] or task["schedule"] or (task["backlog"] and not run):
        return "archived" if task["archivedAt"] else "scheduled" if task["schedule"] else "backlog"
    if task["status"] == "REVIEW":
        return f"claims {claim['claimedOutcome'].lower()}, {claim['evidence']['verdict']}"
    if task["status"] == "RUNNING" and run:
        return {"STARTING": "queued", "COMPLETED": "sent back"}.get(run["state"], str(run["state"]).lower())
    return f"landing {task['landing']['state']}".replace("landing landed", "landed") if task["landing"] else ""


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(*heads, box=None, pad_edge=False)
    for column in drawn.columns[:-1]:
        column.no_wrap = True
    for row in rows:
        drawn.add_row(*(Text(printable(tame(cell)), COLOURS.get(cell, "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(drawn)


def task_list(tasks: list[Json]) -> None:
    rows = [(short(task["taskId"]), task["status"], standing(task), task["title"]) for task in tasks]
    table(["ID", "STATUS", "", "TITLE"], rows) if rows else say("No task matches.")


def ending(task: Json, failed_checks: list[Json]) -> None:
    """How its latest attempt ended."""
    run, claim = task["latestExecution"], task["latestClaim"]
    if claim and not (run and run["attemptNo"] > claim["attemptNo"]):
        evidence = claim["evidence"]
        say(f"\nAttempt {claim['attemptNo']} claims {claim['claimedOutcome']}:\n{claim['summary']}")
        for risk in claim["risks"]:
            say(f"  Risk: {risk}")
        say(f"\nEvidence: {evidence['verdict']}{', proven' * evidence['proven']}. {evidence['summary']}")
        for check in evidence["checks"]:
            say(f"  {'passed' if check['passed'] else 'FAILED'}  {check['name']}")
        for failed in failed_checks:
            if lines := failed.get("output", "").strip().splitlines()[-LAST_LINES:]:
                say("\n  ".join([f"\nThe output of {failed['name']} ends:", *(line[:300] for line in lines)]))
    elif run:
        say(f"\nAttempt {run['attemptNo']} is {run['state']}. {run['detail'] or run['activity'] or ''}")


def task_detail(detail: Json, failed_checks: list[Json]) -> None:
    task, worker, grant = detail["task"], detail["assignedBinding"], detail["permission"]
    say(task["title"])
    facts = {
        "Id": task["taskId"],
        "Status": f"{task['status']}  {standing(task)}",
        "Territory": detail["territory"]["name"],
        "Worker": worker and worker["roleName"],
        "Permission": grant["level"] + ", to be confirmed in the browser" * grant["needsConfirmation"],
        "Branch": task["branch"],
        "Stuck": task["hitch"] or (task["landing"] and task["landing"]["reason"]),
        "Next": ", ".join(task["allowedActions"]),
    }
    for label, value in facts.items():
        if value:
            say(f"  {label:12}{value}".rstrip())
    for label, key in {"Description": "description", "Prompt": "prompt", "Criteria": "acceptanceCriteria"}.items():
        if task[key]:
            say(f"\n{label}:\n{task[key]}")
    ending(task, failed_checks)
    for review in detail["reviews"]:
        say(f"\nVerdict on attempt {review['reviewedAttemptNo']}: {review['decision']}. {review['reason'] or ''}")


def changed_file(file: Json) -> None:
    path = printable(file["path"])
    old, new = (
        "/dev/null" if file["status"] == gone else f"{side}/{path}" for side, gone in (("a", "added"), ("b", "deleted"))
    )
    lines = [f"--- {old}", f"+++ {new}", *(file["patch"] or "(binary, empty or over 1 MB)").strip("\n").split("\n")]
    for line in map(tame, lines + ["(cut short)"] * file["truncated"]):
        colour = sys.stdout.isatty() and DIFF_COLOURS.get(line[:1])
        print(f"\x1b[{colour}m{line}\x1b[0m" if colour else line)
