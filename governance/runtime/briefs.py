from dataclasses import replace
from zoneinfo import ZoneInfo

from django.db.models import Q

from governance.actions.gate import Grant
from governance.models import CheckRun, Claim, Execution, Occurrence, Review, Task
from governance.rules.permissions import Permission
from governance.rules.prompts import Brief, Company, Member, SentBack
from governance.rules.states import ExecutionState, TaskStatus
from governance.rules.text import excerpt

OUTPUT_SHOWN = 6000
LISTED = 30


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
        hints=task.hints,
    )


def brief_for(execution: Execution, grant: Grant) -> Brief:
    task = execution.task
    if claim := task.latest_claim:
        found = [*_failures(claim, CheckRun.Stage.CLAIMED), *(flag["message"] for flag in claim.evidence.flags)]
    else:
        claim = task.follow_up_of.latest_claim if task.follow_up_of else None
        found = _failures(claim, CheckRun.Stage.MERGED) if claim else []
    return replace(
        brief_of(task, execution.attempt_no),
        read_only=grant.level is Permission.READ_ONLY,
        findings=found,
        # The reason for an abort is text that whoever confirmed the permission never saw.
        interruption=_interruption(execution) if execution.attempt_no > 1 and not grant.elevated else None,
        occasion=_occasion(task.root),
        groundwork=_groundwork(task) if task.depends_on and not grant.elevated else (),
        company=_company(execution, grant) if execution.run_group else None,
    )


def _interruption(execution: Execution) -> str | None:
    earlier = execution.task.executions.filter(attempt_no=execution.attempt_no - 1, state=ExecutionState.ABORTED)
    return earlier.values_list("detail", flat=True).first()


def _occasion(root: Task) -> str | None:
    occurrence = Occurrence.objects.that_made(root)
    if not (occurrence and occurrence.due_at and (rule := occurrence.template.schedule)):
        return None
    due = occurrence.due_at.astimezone(ZoneInfo(rule["time_zone"]))
    return f"This run was due at {due:%Y-%m-%d %H:%M} in {rule['time_zone']}, by the cron rule `{rule['cron']}`."


def _groundwork(task: Task) -> list[str]:
    done = Task.objects.shown().filter(pk__in=task.depends_on, status=TaskStatus.DONE)[:LISTED]
    return [f"{need.title}: {need.latest_claim.summary[:1000]}" for need in done if need.latest_claim]


def _company(execution: Execution, grant: Grant) -> Company:
    assert execution.run_group
    task, lead_id = execution.task, execution.lead_id or execution.pk
    others = execution.run_group.executions.select_related("task").order_by("created_seq")
    if execution.team_name:
        others = others.filter(Q(pk=lead_id) | Q(lead=lead_id))
    size = others.count() if execution.team_name else execution.run_group.size
    # A title that whoever confirmed the permission never saw stays out of the prompt.
    seen = set(grant.covered) if grant.elevated else None

    def member(other: Execution) -> Member:
        if not execution.team_name:
            related = {task.parent_id: "your parent"}.get(other.task_id)
            return Member(
                other.task.title, related or ("your subtask" if other.task.parent_id == task.pk else "related")
            )
        first = ", whose work yours builds on: wait for it to end" if other.task_id in task.depends_on else ""
        return Member(other.task.title, ("teammate" if other.lead_id else "Lead") + first, other.team_name)

    listed = [member(other) for other in others.exclude(pk=execution.pk)[:LISTED] if seen is None or other.task in seen]
    return Company(listed, size, execution.team_name, leads=execution.lead_id is None)


def _failures(claim: Claim, stage: CheckRun.Stage) -> list[str]:
    """Of a hidden check, a worker only ever sees the name."""
    return [
        f"The check “{run.name}” failed."
        + ("" if run.hidden else f" Its output ends:\n\n{excerpt(run.output, OUTPUT_SHOWN)}")
        for run in claim.check_runs.filter(stage=stage, passed=False).order_by("pk")
    ]
