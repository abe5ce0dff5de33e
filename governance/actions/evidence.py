"""Recording what the host saw. Nothing here moves a task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from governance.actions.entry import Entry, Receipt, Work, action, entering
from governance.actions.tasks import supervised
from governance.models import CheckRun, Claim, Evidence, Task
from governance.rules.callers import HOST
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.evidence.facts import Results, Verdict
from governance.rules.evidence.verdicts import Findings, Ruling, left_behind, signature, without_checks
from governance.rules.states import Outcome, Role
from governance.rules.text import storable

FILES_LISTED = 1000
TESTS_LISTED = 200


def _first_ruling(task: Task, claim: Claim) -> Ruling:
    if task.lead_id:
        return Ruling(Verdict.UNVERIFIED, "A team's work is checked as one, with its Lead's claim.")
    return without_checks(
        has_checks=bool(task.all_checks and claim.commit), completed=claim.outcome == Outcome.COMPLETED
    )


def open_for(
    entry: Entry, task: Task, claim: Claim, changed: Sequence[str], missing: Sequence[str], uncommitted: Sequence[str]
) -> None:
    evidence = Evidence.objects.open(
        claim,
        replace(_first_ruling(task, claim), flags=left_behind(uncommitted)),
        changed_files=[storable(path) for path in changed[:FILES_LISTED]],
        changed_count=len(changed),
        missing=list(missing),
        uncommitted=list(uncommitted),
    )
    if evidence.verdict == Verdict.PENDING:
        entry.queue(Work.EXAMINATION, claim.pk)


def keep_runs(claim_id: str, runs: Mapping[CheckRun.Stage, Results]) -> None:
    CheckRun.objects.filter(claim=claim_id, stage__in=runs).delete()
    CheckRun.objects.bulk_create(
        CheckRun(
            claim_id=claim_id,
            stage=stage,
            name=check.name,
            hidden=check.hidden,
            passed=result.passed,
            failed_tests=result.failed_tests[:TESTS_LISTED],
            output=result.output,
        )
        for stage, results in runs.items()
        for check, result in results.items()
    )


def record(claim_id: str, ruling: Ruling, findings: Findings | None = None) -> None:
    with entering(HOST) as entry:
        if not (evidence := Evidence.objects.pending().select_related("claim").filter(pk=claim_id).first()):
            return
        claim, facts = evidence.claim, {"checks": _checks(findings), "signature": findings and signature(findings)}
        task = Task.objects.require(claim.task_id)
        Evidence.objects.rule(evidence, ruling, **facts)
        stages = [CheckRun.Stage.CLAIMED, CheckRun.Stage.BASE, CheckRun.Stage.OLD_TESTS, CheckRun.Stage.NEW_TESTS]
        seen = [findings.claimed, findings.base, findings.old_tests, findings.new_tests] if findings else [{}] * 4
        keep_runs(claim_id, dict(zip(stages, seen, strict=True)))
        told = {"attempt_no": claim.attempt_no, "verdict": ruling.verdict, "proven": ruling.proven}
        Task.objects.amend(task, entry.log(EventType.EVIDENCE_RECORDED, None, task, **told))


def _checks(findings: Findings | None) -> list[dict[str, Any]]:
    return (
        [
            {
                "name": check.name,
                "passed": result.passed,
                "passedAtBase": findings.base[check].passed if check in findings.base else None,
                "exitCode": result.exit_code,
                "durationMs": result.duration_ms,
                "hidden": check.hidden,
                "trouble": result.trouble,
                "tests": result.tally and result.tally._asdict(),
            }
            for check, result in findings.claimed.items()
        ]
        if findings
        else []
    )


def abstain(claim_id: str, opinion: str) -> None:
    with entering(HOST) as entry:
        claim = Claim.objects.get(pk=claim_id)
        if task := Task.objects.in_review().filter(pk=claim.task_id, latest_claim=claim).first():
            supervisor = entry.acting(Role.SUPERVISOR, task.territory)
            Evidence.objects.note_opinion(claim.evidence, opinion)
            event = entry.log(
                EventType.REVIEW_LEFT_TO_A_PERSON, supervisor, task, attempt_no=claim.attempt_no, reason=opinion
            )
            Task.objects.amend(task, event)


@action(Role.SUPERVISOR)
def recheck(entry: Entry, *, task_id: str) -> Receipt:
    """For a check that was flaky, wrong or missing."""
    task, supervisor = supervised(entry, task_id, "task.recheck", "checked again")
    claim = task.latest_claim
    assert claim
    if claim.evidence.verdict == Verdict.PENDING:
        raise Refusal(Code.EVIDENCE_PENDING, "The checks are running already.")
    if (ruling := _first_ruling(task, claim)).verdict is not Verdict.PENDING:
        raise Refusal(Code.ILLEGAL_TASK_STATE, ruling.summary)
    facts = {"attempt_no": claim.attempt_no, "previous_verdict": claim.evidence.verdict}
    Task.objects.amend(task, entry.log(EventType.EVIDENCE_REQUESTED, supervisor, task, **facts))
    Evidence.objects.rule(claim.evidence, ruling, checks=[], rechecked=True, opinion=None)
    entry.queue(Work.EXAMINATION, claim.pk)
    return Receipt("The checks run again.", task)
