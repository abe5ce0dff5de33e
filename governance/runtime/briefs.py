from dataclasses import replace

from governance.actions.gate import Grant
from governance.models import CheckRun, Claim, Execution, Review, Task
from governance.rules.permissions import Permission
from governance.rules.prompts import Brief, SentBack
from governance.rules.states import ExecutionState
from governance.rules.text import excerpt

OUTPUT_SHOWN = 6000


def brief_of(task: Task, attempt_no: int) -> Brief:
    reviews = Review.objects.of_task(task.pk).reverse() if task.latest_claim_id else ()
    return Brief(
        title=task.title,
        description=task.description,
        prompt=task.prompt,
        acceptance_criteria=task.acceptance_criteria,
        references=task.handover.get("references", ()),
        attempt_no=attempt_no,
        checks=[(check.name, None if check.hidden else check.command) for check in task.all_checks],
        reworks=[SentBack(review.claim.attempt_no, review.claim.summary, review.reason or "") for review in reviews],
        rerun_reason=task.rerun_reason,
    )


def brief_for(execution: Execution, grant: Grant) -> Brief:
    task = execution.task
    earlier = task.executions.filter(attempt_no=execution.attempt_no - 1, state=ExecutionState.ABORTED)
    # The reason for an abort is text that whoever confirmed the permission never saw.
    tell_of_interruption = execution.attempt_no > 1 and not grant.elevated
    if claim := task.latest_claim:
        found = [*_failures(claim, CheckRun.Stage.CLAIMED), *(flag["message"] for flag in claim.evidence.flags)]
    else:
        claim = task.follow_up_of.latest_claim if task.follow_up_of else None
        found = _failures(claim, CheckRun.Stage.MERGED) if claim else []
    return replace(
        brief_of(task, execution.attempt_no),
        read_only=grant.level is Permission.READ_ONLY,
        findings=found,
        interruption=earlier.values_list("detail", flat=True).first() if tell_of_interruption else None,
    )


def _failures(claim: Claim, stage: CheckRun.Stage) -> list[str]:
    """Of a hidden check, a worker only ever sees the name."""
    return [
        f"The check “{run.name}” failed."
        + ("" if run.hidden else f" Its output ends:\n\n{excerpt(run.output, OUTPUT_SHOWN)}")
        for run in claim.check_runs.filter(stage=stage, passed=False).order_by("pk")
    ]
