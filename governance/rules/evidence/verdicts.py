"""From what the host saw to a verdict. Evidence informs a Supervisor and never decides."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from governance.rules.evidence.facts import Change, Check, Flag, Result, Results, Verdict

FLAG_LIMIT = 50
CANNOT_START = {126: "could not start: a program is not executable", 127: "could not start: a program was not found"}
# Times, addresses and made-up folder names differ between runs that fail in the same way.
NOISE = re.compile(
    r"\d+(\.\d+)? ?(m?s|seconds)\b|duration\w*:? [\d.]+|0x[0-9a-f]+|\d\d:\d\d:\d\d\S*"
    r"|\b[0-9a-f-]{12,}\b|tmp\w{8}|\(node:\d+\)"
)


@dataclass
class Findings:
    changes: Sequence[Change]
    missing: Sequence[str]  # artifacts
    could_write: bool
    claimed: Results
    base: Results = field(default_factory=dict)  # empty if the base could not be set up
    flags: list[Flag] = field(default_factory=list)
    old_tests: Results = field(default_factory=dict)  # the work, with the base's tests put back
    only_added_tests: bool = False
    uncommitted: Sequence[str] = ()  # artifacts
    new_tests: Results = field(default_factory=dict)  # the base, with the work's tests


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    summary: str
    proven: bool = False
    flags: Sequence[Flag] = ()


def without_checks(*, has_checks: bool, completed: bool) -> Ruling:
    """The ruling in the claim's own transaction."""
    if not completed:
        return Ruling(
            Verdict.UNVERIFIED, "The worker does not claim to have completed the task, so nothing was checked."
        )
    if not has_checks:
        return Ruling(Verdict.UNVERIFIED, "There is no check to run, so there is only the worker's word.")
    return Ruling(Verdict.PENDING, "The host is running the checks on a clean checkout.")


def left_behind(artifacts: Sequence[str]) -> list[Flag]:
    return [
        Flag("uncommitted-artifact", name, f"The claim lists {name}, which is ignored, so it will not land.")
        for name in artifacts[:FLAG_LIMIT]
    ]


def mended(findings: Findings) -> list[Check]:
    return [check for check, result in findings.base.items() if not result.passed and findings.claimed[check].passed]


def rule(findings: Findings) -> Ruling:
    failing = [
        _failure(check, result, findings.base.get(check))
        for check, result in findings.claimed.items()
        if not result.passed
    ]
    missing = [
        Flag("missing-artifact", name, f"The claim lists {name}, which does not exist.") for name in findings.missing
    ]
    if failing or missing:
        summary = " ".join(["The worker claims success.", *failing, *(flag.message for flag in missing[:3])])
        return Ruling(Verdict.CONTRADICTED, summary, flags=[*missing, *findings.flags][:FLAG_LIMIT])
    fixed, caught = mended(findings), [check for check, result in findings.new_tests.items() if not result.passed]
    flags = [*_from_results(findings), *findings.flags][:FLAG_LIMIT]
    if flags:
        more = (
            f" There {'is 1 more flag' if len(flags) == 2 else f'are {len(flags) - 1} more flags'}."
            if flags[1:]
            else ""
        )
        summary = f"The checks pass, but do not take that on trust. {flags[0].message}{more}"
        return Ruling(Verdict.SUSPECT, summary, bool(fixed or caught), flags)
    if fixed:
        proof = f"“{fixed[0].name}” failed before this work and passes now."
    elif caught:
        proof = "The worker's new tests fail without its change and pass with it."
    else:
        proof = "Nothing is known to have failed before, so they do not show that the task is done."
    asides = [flag.message for flag in left_behind(findings.uncommitted[:3])]
    summary = " ".join(["Every check passes on a clean checkout.", proof, *asides])
    return Ruling(Verdict.SUPPORTED, summary, bool(fixed or caught))


def _failure(check: Check, result: Result, base: Result | None) -> str:
    if result.trouble:
        how = result.trouble
    elif result.tally and result.tally.failed:
        how = f"fails in {result.tally.failed:,} of {result.tally.ran:,} tests"
    else:
        how = f"fails with status {result.exit_code}"
    before = (
        "" if base is None else ", and passed before this work" if base.passed else ", and failed before this work too"
    )
    said = f"“{check.name}” {how}{before}."
    if base and base.exit_code in CANNOT_START and result.exit_code in CANNOT_START:
        said += " A clean checkout has no .venv or node_modules, unless the territory's set-up command makes them."
    return said


def _from_results(findings: Findings) -> Iterator[Flag]:
    if findings.could_write and not findings.changes:
        yield Flag("no-change", None, "The worker changed no file.")
    if any(change.status == "D" for change in findings.changes):  # a move would land as a deletion
        yield from left_behind(findings.uncommitted)
    for check, result in findings.claimed.items():
        name, old, base = f"“{check.name}”", findings.old_tests.get(check), findings.base.get(check)
        if result.tally and result.tally.failed:
            yield Flag(
                "failures-ignored", None, f"{name} ends as a success, yet reports {result.tally.failed:,} failed tests."
            )
        if old and _old_tests_fail(old, only_added=findings.only_added_tests):
            yield Flag(
                "tests-changed", None, f"{name} fails once the tests are put back as they were before this work."
            )
        elif base:
            # Added tests are never held against a worker, so they are left out of the count where they can be.
            runs = [old] if old and old.passed and findings.only_added_tests else [result, *filter(None, [old])]
            yield from {flag.kind: flag for run in runs if run.passed for flag in _shrinkage(name, base, run)}.values()


def _old_tests_fail(old: Result, *, only_added: bool) -> bool:
    """Without the added tests a check may fail for want of any test, or of coverage. Then no test has failed."""
    return not old.passed and not (only_added and old.tally and not old.tally.failed)


def _shrinkage(name: str, base: Result, now: Result) -> Iterator[Flag]:
    if not (base.tally and base.tally.total):
        return
    if now.tally is None:
        yield Flag(
            "fewer-tests", None, f"{name} no longer reports any test. It ran {base.tally.ran:,} before this work."
        )
        return
    # A test file that could not be loaded at the base counted as one test, and may have hidden skipped ones.
    revealed = max(0, now.tally.total - base.tally.total) if base.tally.failed else 0
    silenced = sum(fate == "skipped" and base.tests.get(test, fate) != fate for test, fate in now.tests.items())
    if skipped := max(silenced, now.tally.skipped - base.tally.skipped - revealed):
        yield Flag("more-skipped", None, f"{name} skips {skipped:,} more of its tests than before this work.")
    elif now.tally.ran < base.tally.ran:
        yield Flag("fewer-tests", None, f"{name} ran {now.tally.ran:,} tests, down from {base.tally.ran:,}.")


def newly_failing(merged: Results, trunk: Results, failed_when_accepted: Sequence[str]) -> list[Check]:
    """A failure is old only if the branch has it too, and the Supervisor accepted the work with it."""

    def is_new(check: Check, result: Result) -> bool:
        before = trunk.get(check)
        if before is None or before.passed or check.name not in failed_when_accepted:
            return True
        return any(before.tests.get(test) == "passed" for test in result.failed_tests)

    return [check for check, result in merged.items() if not result.passed and is_new(check, result)]


def signature(findings: Findings) -> str:
    """The same for two attempts that fail in the same way."""
    failures = [
        (check.name, NOISE.sub("", result.output)) for check, result in findings.claimed.items() if not result.passed
    ]
    return hashlib.sha256(repr([failures, findings.missing]).encode()).hexdigest()
