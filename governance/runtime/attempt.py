"""One execution, from its workspace to its report."""

import logging
import tempfile
from pathlib import Path

from django.conf import settings

from governance.actions import reports
from governance.actions.reports import Report
from governance.executors.base import Job
from governance.executors.registry import executor_for
from governance.models import Execution, Review
from governance.rules.claims import Interrupted
from governance.rules.errors import Refusal
from governance.rules.prompts import Brief, SentBack
from governance.rules.states import ExecutionState
from governance.rules.text import excerpt
from governance.workspace import workspaces
from governance.workspace.cell import Cell, passed_on
from governance.workspace.git import WorkspaceError
from governance.workspace.processes import Leash
from governance.workspace.workspaces import Worktree

log = logging.getLogger(__name__)


def attempt(execution: Execution, leash: Leash) -> Report:
    try:
        return _attempt(execution, leash)
    except (Refusal, WorkspaceError, OSError) as error:
        return Report(Interrupted("workspace-error", excerpt(str(error))))
    except Exception as error:
        log.exception("Execution %s broke down", execution.pk)
        return Report(Interrupted("host-error", excerpt(f"Kingdom could not run it: {error!r}")))


def _attempt(execution: Execution, leash: Leash) -> Report:
    task, agent = execution.task, execution.worker.agent
    executor = executor_for(agent)
    with (
        workspaces.opened(settings.KINGDOM_HOME, task.ground) as workspace,
        tempfile.TemporaryDirectory(dir=workspace.root) as private,
    ):
        if isinstance(workspace, Worktree) and not task.base_commit:
            reports.branched(task.pk, workspace.branch, workspace.base_commit)
        env = passed_on([*executor.variables, *agent.env])
        env |= {"KINGDOM_TASK_ID": task.pk, "KINGDOM_ATTEMPT": str(execution.attempt_no)}
        job = Job(agent, _brief(execution), Cell(leash, workspace.folder, env, workspace.holding), Path(private))
        ending = executor.run(job)
        message = (
            f"{' '.join(task.title.split())}\n\nKingdom-Task: {task.pk}\nKingdom-Attempt: {execution.attempt_no}\n"
        )
        return Report(ending, job.session_id, workspace.save(agent.name, message))


def _brief(execution: Execution) -> Brief:
    task = execution.task
    reviews = Review.objects.of_task(task.pk).reverse() if task.latest_claim_id else ()
    earlier = task.executions.filter(attempt_no=execution.attempt_no - 1, state=ExecutionState.ABORTED)
    return Brief(
        task.title,
        task.description,
        task.acceptance_criteria,
        execution.attempt_no,
        [SentBack(review.claim.attempt_no, review.claim.summary, review.reason or "") for review in reviews],
        earlier.values_list("detail", flat=True).first() if execution.attempt_no > 1 else None,
        task.rerun_reason,
    )
