"""Runs one command of the Owner's, and keeps what it said."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from governance.rules.evidence.facts import Check, Result, Tally
from governance.rules.evidence.tallies import tally
from governance.rules.evidence.verdicts import CANNOT_START
from governance.workspace import files
from governance.workspace.cell import Cell

HEAD, TAIL = 8_000, 56_000  # characters of output that are kept
READ = 2 << 20  # bytes at the end in which a summary is looked for
FLOOD = 2 << 30
REPORT_LIMIT = 64 << 20


def run(cell: Cell, check: Check, mask: Callable[[str], str]) -> Result:
    if check.report:
        files.discard(cell.folder, check.report)  # a worker could have committed one
    began, head, end, size = time.monotonic(), b"", bytearray(), 0
    status = trouble = None
    with cell.shell(check.command, {"CI": "true"}) as child:
        for _, chunk in child.output():
            size += len(chunk)
            head += chunk[: 2 * HEAD - len(head)]
            end += chunk
            del end[:-READ]
            if time.monotonic() - began > check.timeout_seconds:
                trouble = f"was stopped after {check.timeout_seconds:g} seconds"
            elif size > FLOOD:
                trouble = f"was stopped after {FLOOD >> 30} GB of output"
            if trouble:
                break
        else:
            status = child.status()

    def readable(printed: bytes | bytearray) -> str:
        """Paths as the project has them, since this checkout will be gone when anyone reads them."""
        return mask(printed.decode(errors="replace")).replace(f"{cell.folder}/", "")

    text = readable(end)
    output = text
    if len(text) > HEAD + TAIL:
        output = f"{readable(head)[:HEAD]}\n[The middle of {size:,} bytes is left out.]\n{text[-TAIL:]}"
    duration = round((time.monotonic() - began) * 1000)
    result = Result(status, duration, output, trouble or CANNOT_START.get(status or 0), tally(text))
    if check.report and (tests := _report(cell.folder, check.report, mask)):
        fates = Counter(tests.values())
        return replace(result, tests=tests, tally=Tally(len(tests), fates["failed"], fates["skipped"]))
    return result


def _report(folder: Path, name: str, mask: Callable[[str], str]) -> dict[str, str]:
    """Each test's fate, from JUnit XML. Python's expat refuses entities that expand without bound."""
    tests: dict[str, str] = {}
    seen: Counter[str] = Counter()
    with suppress(ElementTree.ParseError, ValueError, LookupError):
        for case in ElementTree.fromstring(files.read(folder, name, limit=REPORT_LIMIT)).iter("testcase"):
            title = mask("::".join(filter(None, [case.get("classname"), case.get("name")])))[:500]
            seen[title] += 1
            tags = {child.tag for child in case}
            fate = "skipped" if "skipped" in tags else "failed" if tags & {"failure", "error"} else "passed"
            tests[title if seen[title] == 1 else f"{title} ({seen[title]})"] = fate
    return tests
