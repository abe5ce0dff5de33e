"""One execution, from its workspace to its report."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.conf import settings

from governance.actions import gate, reports
from governance.actions.gate import Clearance
from governance.actions.reports import Report
from governance.executors.base import Job
from governance.executors.meter import Meter
from governance.executors.transcript import Kind, Transcript
from governance.models import DailyUse, Execution
from governance.rules.claims import Ending, Interrupted
from governance.rules.errors import Refusal
from governance.rules.limits import Usage, in_force
from governance.rules.permissions import Permission
from governance.rules.text import excerpt
from governance.runtime.briefs import brief_for
from governance.workspace import preparation, workspaces
from governance.workspace.cell import Cell, furnished
from governance.workspace.confinement.bounds import Access
from governance.workspace.environment import picked
from governance.workspace.git import WorkspaceError
from governance.workspace.homes import PrivateHome
from governance.workspace.processes import Cut, Leash
from governance.workspace.workspaces import Workspace

RECORD_EVERY = 10  # seconds, while only the clock moves

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, execution: Execution) -> None:
        self.execution, self.task = execution, execution.task
        self.leash = Leash(execution.pk)
        self._meter = Meter(in_force({}, {}), self.leash)
        store = partial(reports.transcribe, execution.pk)
        self._transcript = Transcript(store, settings.KINGDOM_TRANSCRIPT_MB << 20, self._meter.heard)
        self._job: Job | None = None
        self._recorded: tuple[Usage, str | None, str | None] = (Usage(), None, None)
        self._ticking = threading.Lock()

    def run(self) -> Report:
        try:
            report = self._run()
        except Cut as cut:
            report = Report(cut.cause)
        except Refusal as refusal:  # things changed while it was queued
            report = Report(Interrupted(refusal.code.lower().replace("_", "-"), refusal.message))
        except (WorkspaceError, OSError) as error:
            report = Report(Interrupted("workspace-error", excerpt(self._transcript.mask(str(error)))))
        except Exception as error:
            log.exception("Execution %s broke down", self.execution.pk)
            report = Report(Interrupted("host-error", excerpt(f"Kingdom could not run it: {error!r}")))
        self.tick(last=True)
        return report

    def tick(self, *, last: bool = False) -> None:
        """Store what it has printed and spent, and keep it to its limits. Another thread calls this twice a second."""
        with self._ticking:
            self._meter.tick()
            self._transcript.flush(last=last)
            job, usage, (before, *noted) = self._job, self._meter.usage, self._recorded
            notes = [job.session_id if job else None, self._transcript.activity]
            more = usage - before
            if last or notes != noted or replace(more, seconds=0) != Usage() or more.seconds >= RECORD_EVERY:
                self._meter.today = reports.progress(self.execution, usage, more, *notes)
                self._recorded = (usage, notes[0], notes[1])
            self._meter.enforce()
            if job and not last:
                job.cell.home.reconcile()
                self._transcript.hide(job.cell.home.secrets)

    def _run(self) -> Report:
        task, clearance = self.task, gate.clear(self.task)
        self._meter.limits, self._meter.today = clearance.limits, DailyUse.objects.today(task.territory_id)
        confined = clearance.grant.level is not Permission.FULL_ACCESS
        with workspaces.opened(settings.KINGDOM_SITE, task.ground, confined=confined) as workspace:
            worktree = workspace.worktree
            if worktree and not task.base_commit:
                reports.branched(task.pk, worktree.branch, worktree.base_commit)
            ending = self._work(workspace, clearance, confined=confined)
            trailers = f"Kingdom-Task: {task.pk}\nKingdom-Attempt: {self.execution.attempt_no}"
            commit = (
                worktree.save(clearance.agent.name, f"{' '.join(task.title.split())}\n\n{trailers}\n")
                if worktree
                else None
            )
            return Report(ending, self._job.session_id if self._job else None, commit)

    def _work(self, workspace: Workspace, clearance: Clearance, *, confined: bool) -> Ending:
        task, territory, session_id = self.task, self.task.territory, self._session_to_reuse()
        with self._cell(workspace, confined=confined, keep_sessions=bool(session_id)) as cell:
            self._transcript.hide(preparation.carry(workspace, territory.carry))
            if territory.setup:
                preparation.set_up_once(workspace, cell, territory.setup, partial(self._transcript.stream, Kind.OUTPUT))
            cell = self._for_the_worker(cell, workspace, clearance)
            self._transcript.hide(cell.home.secrets)
            brief = brief_for(self.execution, clearance.grant)
            self._job = Job(clearance.agent, brief, cell, self._transcript, self._meter, task.goal_run, session_id)
            return clearance.executor.run(self._job)

    @contextmanager
    def _cell(self, workspace: Workspace, *, confined: bool, keep_sessions: bool) -> Iterator[Cell]:
        site, worktree, home = settings.KINGDOM_SITE, workspace.worktree, PrivateHome(workspace.root)
        home.renew(keep_sessions=keep_sessions)
        try:
            with furnished(
                site,
                self.leash,
                folder=workspace.folder,
                home=home,
                cache=site.home / "caches" / f"workers-{self.task.territory_id}",
                checkout=worktree.repository.checkout if worktree else None,
                holding=workspace.holding,
                confined=confined,
            ) as cell:
                cell = cell.granting(Access.WRITE, workspace.tree)
                yield (
                    cell.granting(Access.READ, worktree.repository.common_dir, workspace.tree / ".git")
                    if worktree
                    else cell
                )
        finally:
            home.call_in()

    def _for_the_worker(self, cell: Cell, workspace: Workspace, clearance: Clearance) -> Cell:
        agent, level = clearance.agent, clearance.grant.level
        keys, named = picked(clearance.executor.variables), picked(agent.env)
        cell.home.note_secrets(keys)
        cell.home.secrets.update(named.values())
        env = {
            **cell.env,
            **keys,
            **named,
            "KINGDOM_TASK_ID": self.task.pk,
            "KINGDOM_ATTEMPT": str(self.execution.attempt_no),
        }
        if level is Permission.FULL_ACCESS and not clearance.executor.program:
            env["HOME"] = str(Path.home())  # Kingdom knows no settings to lend to an unknown program
        if level is Permission.READ_ONLY:
            cell = cell.granting(Access.READ, workspace.tree)
        return replace(cell, env=env)

    def _session_to_reuse(self) -> str | None:
        """The last ended execution's. The one that is starting now is left out."""
        if not self.task.reuse_session:
            return None
        this = self.execution
        last = (
            self.task.executions.filter(attempt_no__lt=this.attempt_no)
            .exclude(session_id=None)
            .order_by("attempt_no")
            .last()
        )
        return last.session_id if last and (last.worker_id, last.executor) == (this.worker_id, this.executor) else None
