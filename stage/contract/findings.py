"""The views behind a verdict: diffs and check output."""

from django.conf import settings

from governance.backends import backend
from governance.models import Claim, Task, Territory
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.states import Role
from governance.rules.text import storable
from governance.workspace import diffs
from governance.workspace.git import WorkspaceError
from governance.workspace.suggestions import suggest
from governance.workspace.workspaces import history_of
from stage.contract.shapes import Shape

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
        if claim.base_commit != task.base_commit or (since and claim_of(task, since).base_commit != task.base_commit):
            raise WorkspaceError("That attempt was made before the territory's folder changed.")
        changed = diffs.changes(git, old, new)
        page = changed[offset : offset + limit]
        patches = diffs.patches(git, old, new, page)
    except WorkspaceError as error:
        raise Refusal(Code.DIFF_UNAVAILABLE, str(error)) from error
    files = [
        {
            "path": storable(change.path),
            "status": change.word,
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
