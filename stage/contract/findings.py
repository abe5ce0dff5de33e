"""The views behind a verdict: diffs, check output, and each worker's record."""

from typing import Any

from django.conf import settings
from django.db.models import Count, Q, Sum

from governance.backends import backend
from governance.models import Binding, Claim, Execution, Task, Territory, reading
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.evidence.facts import Verdict
from governance.rules.states import Decision, ExecutionState, Role
from governance.rules.text import storable
from governance.workspace import diffs
from governance.workspace.git import WorkspaceError
from governance.workspace.suggestions import suggest
from governance.workspace.workspaces import history_of
from stage.contract.shapes import Shape

STATUSES = {"A": "added", "D": "deleted"}
PATCH_LIMIT = 200_000


def claim_of(task: Task, attempt_no: int | None) -> Claim:
    if claim := task.claims.filter(attempt_no=attempt_no).first() if attempt_no else task.latest_claim:
        return claim
    raise Refusal(Code.CLAIM_NOT_FOUND, f"The task has no claim{f' for attempt {attempt_no}' if attempt_no else ''}.")


def diff(
    task_id: str, *, attempt: int | None = None, since: int | None = None, offset: int = 0, limit: int = 20
) -> Shape:
    """Some files of what an attempt changed: in all, or since an earlier attempt."""
    task = Task.objects.require(task_id)
    claim = claim_of(task, attempt)
    old, new = claim_of(task, since).commit if since else claim.base_commit, claim.commit
    if not (old and new):
        raise Refusal(
            Code.DIFF_UNAVAILABLE, "The work was done in a plain folder with no check, so no snapshot was kept."
        )
    if backend().is_shared and claim.execution and claim.execution.home not in (None, settings.KINGDOM_HOME_ID):
        raise Refusal(Code.DIFF_UNAVAILABLE, "The files are on another machine. Give the territory a git remote.")
    try:
        git = history_of(settings.KINGDOM_SITE, task.ground, old, new).git
        changed = diffs.changes(git, old, new)
        page = changed[offset : offset + limit]
        patches = diffs.patches(git, old, new, page)
    except WorkspaceError as error:
        raise Refusal(Code.DIFF_UNAVAILABLE, str(error)) from error
    files = [
        {
            "path": storable(change.path),
            "status": STATUSES.get(change.status, "changed"),
            "additions": patch.count("\n+"),
            "deletions": patch.count("\n-"),
            "patch": patch[:PATCH_LIMIT] or None,
            "truncated": len(patch) > PATCH_LIMIT,
        }
        for change, patch in zip(page, patches, strict=True)
    ]
    following = offset + limit if offset + limit < len(changed) else None
    return {"from": old, "to": new, "fileCount": len(changed), "files": files, "nextOffset": following}


def check_runs(caller: Caller, task_id: str, *, attempt: int | None = None) -> Shape:
    """A token could be an agent's, so a hidden check's output is for people and the Owner."""
    claim = claim_of(Task.objects.require(task_id), attempt)
    runs = [
        {"name": run.name, "stage": run.stage, "passed": run.passed, "hidden": run.hidden}
        | (
            {"failedTests": run.failed_tests, "output": run.output}
            if caller.is_person or Role.OWNER in caller.roles or not run.hidden
            else {}
        )
        for run in claim.check_runs.order_by("pk")
    ]
    return {"attemptNo": claim.attempt_no, "runs": runs}


def suggested_checks(territory: Territory) -> list[Shape]:
    found = suggest(territory.folder) if territory.folder else ()
    return [
        {"name": each.check.name, "command": each.check.command, "report": each.check.report, "setup": each.setup}
        for each in found
    ]


def track_record() -> list[Shape]:
    """For each worker and model, from the ledger. Time and cost count every attempt, the wasted ones too."""
    accepted = Q(claim__review__decision=Decision.ACCEPT)
    counts: dict[str, Any] = {
        verdict.value: Count("claim", filter=Q(claim__evidence__verdict=verdict)) for verdict in Verdict
    }
    with reading():
        names = dict(Binding.objects.values_list("pk", "role_name"))
        rows: list[Any] = list(
            Execution.objects.exclude(claim__by_lead=True)
            .values("worker", "model")
            .annotate(
                attempts=Count("pk"),
                crashes=Count("pk", filter=Q(state=ExecutionState.FAILED)),
                claims=Count("claim"),
                accepted=Count("claim", filter=accepted),
                judged_first=Count("claim__review", filter=Q(claim__is_first=True)),
                accepted_first=Count("claim", filter=accepted & Q(claim__is_first=True)),
                time=Sum("seconds"),
                cost=Sum("cost_usd"),
                tokens=Sum("input_tokens") + Sum("output_tokens"),
                **counts,
            )
        )

    def per(amount: float, among: int) -> float | None:
        return round(amount / among, 4) if among else None

    return [
        {
            "workerBindingId": row["worker"],
            "workerName": names[row["worker"]],
            "model": row["model"],
            **{name: row[name] for name in ("attempts", "crashes", "claims", "accepted", "tokens")},
            "verdicts": {verdict.value: row[verdict] for verdict in Verdict},
            "costUsd": round(row["cost"], 4),
            "firstTimeAcceptance": per(row["accepted_first"], row["judged_first"]),
            "attemptsPerAccepted": per(row["attempts"], row["accepted"]),
            "secondsPerAccepted": per(row["time"], row["accepted"]),
            "costUsdPerAccepted": per(row["cost"], row["accepted"]),
        }
        for row in sorted(rows, key=lambda row: (names[row["worker"]], row["model"] or ""))
    ]
