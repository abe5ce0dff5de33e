"""How many tests ran, read from the summary that a test runner prints. It serves checks that write no report."""

import re
from collections import Counter
from collections.abc import Iterator

from governance.rules.evidence.facts import Tally

FAILED = ("failed", "failing", "failures", "error", "errors", "fail", "cancelled", "FAIL")
SKIPPED = ("skipped", "pending", "todo", "ignored", "xfailed", "expected failures", "SKIP")
PASSED = ("passed", "passing", "xpassed", "pass", "PASS")
SUMMARIES = (
    r"^[= ]*(\d+ [a-z ]+(?:, \d+ [a-z ]+)*|no tests ran) in \d+\.\d+s",  # pytest
    r"^Tests: +(.*\d+ total)$",  # Jest
    r"^ +Tests +(\d.*) \(\d+\)$",  # Vitest
    r"^ +(\d+ (?:passing|failing|pending))\b",  # Mocha
    r"^test result: \w+\. (.*)",  # cargo
)


def tally(output: str) -> Tally | None:
    text = "\n".join(line[:300] for line in re.sub(r"\x1b\[[\d;]*m", "", output).splitlines())
    found = list(_counts(text))
    if not found:
        return None
    counts = sum(found, Counter[str]())
    failed, skipped = (sum(counts[word] for word in words) for words in (FAILED, SKIPPED))
    return Tally(sum(counts[word] for word in PASSED) + failed + skipped, failed, skipped)


def _counts(text: str) -> Iterator[Counter[str]]:
    for pattern in SUMMARIES:
        for summary in re.findall(pattern, text, re.MULTILINE):
            yield Counter({word: int(count) for count, word in re.findall(r"(\d{1,9}) ([a-z]+)", summary)})
    for word, count in re.findall(r"^[#ℹ] (pass|fail|cancelled|skipped|todo) +(\d{1,9})$", text, re.MULTILINE):  # node
        yield Counter({word: int(count)})
    for ran, ending in re.findall(r"^Ran (\d{1,9}) tests? in .*\n+(.*)", text, re.MULTILINE):  # unittest
        counts = {word.strip(): int(count) for word, count in re.findall(r"([a-z ]+)=(\d{1,9})", ending)}
        skipped = min(int(ran), sum(counts.get(word, 0) for word in SKIPPED))
        failed = min(int(ran) - skipped, sum(counts.get(word, 0) for word in FAILED))  # subtests fail one by one
        yield Counter(passed=int(ran) - skipped - failed, failed=failed, skipped=skipped)
    if "=== RUN" in text:  # go test -v
        yield Counter(re.findall(r"^--- (PASS|FAIL|SKIP): ", text, re.MULTILINE))
