"""The host checks a claim for itself."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress

from governance.actions import evidence
from governance.actions.entry import Work
from governance.models import Claim, Evidence, Task
from governance.rules.evidence import sleights
from governance.rules.evidence.facts import Change, Flag, Verdict
from governance.rules.evidence.harness import Harness, is_test
from governance.rules.evidence.verdicts import Findings, Ruling, mended, rule
from governance.rules.permissions import Permission
from governance.runtime.duty import Chore, explain
from governance.runtime.proving_ground import ProvingGround, SetUpFailed
from governance.workspace import diffs, merging


class Examination(Chore):
    work = Work.EXAMINATION

    @classmethod
    def due(cls) -> Iterable[str]:
        return Evidence.objects.pending().values_list("pk", flat=True)

    def run(self) -> None:
        claim = Claim.objects.filter(pk=self.subject_id, evidence__verdict=Verdict.PENDING).first()
        if claim is None:
            return
        with ExitStack() as stack:  # the checkouts are deleted after the verdict is out
            findings = None
            try:
                task = Task.objects.require(claim.task_id)
                findings = _examine(stack.enter_context(ProvingGround(self, task)), task, claim)
                ruling = rule(findings) if findings.claimed else Ruling(Verdict.UNVERIFIED, "The checks were removed.")
            except Exception as error:
                if self.stays_due(error):
                    return
                ruling = Ruling(
                    Verdict.UNVERIFIED, f"The host could not run the checks, so nothing is known. {explain(error)}"
                )
            evidence.record(claim.pk, ruling, findings)


def _examine(ground: ProvingGround, task: Task, claim: Claim) -> Findings:
    base, commit, git = claim.base_commit or "", claim.commit or "", ground.repository.git
    changes = diffs.changes(git, base, commit)
    execution = task.executions.get(attempt_no=claim.attempt_no)
    before = ground.on_the_branch(base, afresh=claim.evidence.rechecked)
    try:
        claimed = ground.run(commit)
    except SetUpFailed as failure:
        raise SetUpFailed(f"{failure}\nIt {'worked' if before else 'fails too'} before this work.") from None
    findings = Findings(changes, claim.evidence.missing, execution.permission != Permission.READ_ONLY, claimed, before)

    def read_base(path: str) -> str:
        return "".join(diffs.texts(git, [f"{base}:{path}"]).values())

    commands, folder = [check.command for check in claimed], str(ground.repository.subfolder)
    paths = git.paths_in(base)
    harness = Harness(commands, folder, paths, read_base, task.territory.protected_paths)
    findings.uncommitted = [path for path in claim.evidence.uncommitted if not harness.exempts(path)]
    if task.claims.exclude(base_commit=base).exists():
        message = "What earlier attempts left in the folder was not examined, as the folder or its checks have changed."
        findings.flags.append(Flag("new-history", None, message))
    watched = [change for change in changes if not harness.exempts(change.path)]
    counted = any(result.tally for result in claimed.values())
    findings.flags += _flags(harness, diffs.both_sides(git, watched), counted=counted)
    if task.follow_up_of_id or task.start_point:
        marked = {flag.path for flag in findings.flags}
        for path in sorted(set(merging.untouched_conflicts(git, base, commit)) - marked):
            findings.flags.append(
                Flag("unresolved-conflict", path, f"{path} was in conflict, and the worker left it alone.")
            )
    tests = [change for change in watched if is_test(change.path)]
    if tests and all(result.passed for result in claimed.values()):
        _swap_tests(ground, findings, harness, tests, base, commit, had_tests=any(map(is_test, paths)))
    return findings


def _flags(harness: Harness, files: Iterable[tuple[Change, str, str]], *, counted: bool) -> Iterator[Flag]:
    for change, before, after in files:
        if harness.is_changed_by(change, before, after):
            message = f"{change.path} decides how the checks run, and the worker {change.word} it."
            yield Flag("protected-path", change.path, message)
        yield from sleights.signs(change, before, after, tests_are_counted=counted, doctests=harness.runs_doctests)


def _swap_tests(
    ground: ProvingGround,
    findings: Findings,
    harness: Harness,
    tests: list[Change],
    base: str,
    commit: str,
    *,
    had_tests: bool,
) -> None:
    """Try the old tests on the new code, to see that they still hold, and the new on the old, to see that they bite."""
    # A new test that a check calls by name is what the check was waiting for.
    undone = [change for change in tests if not (change.status == "A" and harness.names(change.path))]
    findings.only_added_tests = all(change.status == "A" for change in tests)
    if undone and had_tests:
        findings.old_tests = ground.run(commit, [(each.old_mode, each.old_id, each.path) for each in undone])
    if findings.base and not mended(findings) and len(tests) < len(findings.changes):
        with suppress(SetUpFailed):
            findings.new_tests = ground.run(base, [(each.new_mode, each.new_id, each.path) for each in tests])
