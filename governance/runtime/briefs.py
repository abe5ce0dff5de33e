from governance.actions.gate import Grant
from governance.models import Execution, Review
from governance.rules.permissions import Permission
from governance.rules.prompts import Brief, SentBack
from governance.rules.states import ExecutionState


def brief_for(execution: Execution, grant: Grant) -> Brief:
    task = execution.task
    reviews = Review.objects.of_task(task.pk).reverse() if task.latest_claim_id else ()
    earlier = task.executions.filter(attempt_no=execution.attempt_no - 1, state=ExecutionState.ABORTED)
    # The reason for an abort is text that whoever confirmed the permission never saw.
    tell_of_interruption = execution.attempt_no > 1 and not grant.elevated
    return Brief(
        title=task.title,
        description=task.description,
        prompt=task.prompt,
        acceptance_criteria=task.acceptance_criteria,
        references=task.handover.get("references", ()),
        attempt_no=execution.attempt_no,
        read_only=grant.level is Permission.READ_ONLY,
        reworks=[SentBack(review.claim.attempt_no, review.claim.summary, review.reason or "") for review in reviews],
        interruption=earlier.values_list("detail", flat=True).first() if tell_of_interruption else None,
        rerun_reason=task.rerun_reason,
    )
