import sys
from collections.abc import Iterator
from pathlib import Path

from governance.importers.intake import bring_in
from governance.importers.source import Report
from governance.rules.callers import COMMAND_LINE
from governance.rules.text import printable

COUNTED = {
    "Task": "tasks",
    "Execution": "attempts",
    "Claim": "claims",
    "Event": "events",
    "Territory": "territories",
    "Binding": "seats",
}


def import_in_a_terminal(path: Path, *, dry_run: bool = False) -> Report:
    step, ending, shown = *((1, "\r") if sys.stderr.isatty() else (10, "\n")), 0

    def show(share: float) -> None:
        nonlocal shown
        if shown + step <= (percent := int(share * 100)) < 100:
            print(f"{(shown := percent)}%", end=ending, file=sys.stderr, flush=True)

    return bring_in(COMMAND_LINE, path, dry_run=dry_run, progress=show)


def in_lines(report: Report, *, dry_run: bool = False) -> Iterator[str]:
    counts = ", ".join(f"{words}: {report.added[name]:,}" for name, words in COUNTED.items())
    yield f"{'Would import' if dry_run else 'Imported'} from {report.format}. {counts.capitalize()}."
    for words, note in report.notes.items():
        yield f"- {words} ({note.count:,})"
        yield from (f"    {printable(example)}" for example in note.examples)
