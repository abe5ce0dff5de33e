"""One execution, from its workspace to its report."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.conf import settings

from governance.actions import reports
from governance.actions.gate import Clearance, Gate
from governance.actions.reports import Report
from governance.backends import OUTAGE
from governance.executors.base import Job
from governance.executors.desk import Tool
from governance.executors.meter import Meter
from governance.executors.transcript import Entry, Kind, Transcript
from governance.models import DailyUse, Execution, Task
from governance.rules.claims import Claimed, Ending, Interrupted
from governance.rules.errors import Refusal
from governance.rules.limits import Usage, in_force
from governance.rules.permissions import Permission
from governance.rules.prompts import prompt
from governance.runtime.briefs import brief_for
from governance.runtime.duty import Duty, explain
from governance.runtime.endurance import patiently
from governance.workspace import artifacts, diffs, preparation, workspaces
from governance.workspace.cell import Cell, furnished
from governance.workspace.confinement.bounds import Access
from governance.workspace.homes import PrivateHome
from governance.workspace.processes import Cut
from governance.workspace.workspaces import Workspace

RECORD_EVERY = 10  # seconds, while only the clock moves


class Attempt(Duty):
    team_tools: Sequence[Tool] = ()

    def __init__(self, execution: Execution) -> None:
        self.execution, self.task = execution, execution.task
        super().__init__(execution.pk)
        self._meter = Meter(in_force({}, {}), self.leash)
        self._transcript = Transcript(self._store, settings.KINGDOM_TRANSCRIPT_MB << 20, self._meter.heard)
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
        except Exception as error:
            report = Report(Interrupted("host-error", self._transcript.mask(explain(error))))
        with suppress(*OUTAGE):
            patiently(self.tick, last=True)
        return report

    def tick(self, *, last: bool = False) -> None:
        """Store what it has printed and spent, and keep it to its limits. Another thread calls this twice a second."""
        with self._ticking:
            self._meter.tick()
            self._meter.enforce()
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

    def _store(self, parts: dict[int, list[Entry]], outdated: range) -> None:
        patiently(reports.transcribe, self.execution.pk, parts, outdated)

    def mask(self, text: str) -> str:
        return self._transcript.mask(text)

    def _cleared(self, lead: Task | None = None) -> Clearance:
        clearance = Gate().clear(self.task, lead)
        self._meter.limits, self._meter.today = clearance.limits, DailyUse.objects.today(self.task.territory_id)
        return clearance

    def _run(self) -> Report:
        task, clearance = self.task, patiently(self._cleared)
        confined = clearance.grant.level is not Permission.FULL_ACCESS
        checked = bool(task.all_checks or task.base_commit)
        with workspaces.opened(settings.KINGDOM_SITE, task.ground, confined=confined, checked=checked) as workspace:
            base = task.base_commit if self._has_begun_in(workspace) else self._begin_history(workspace)
            ending = self._work(workspace, clearance, confined=confined)
            report = Report(ending, self._job.session_id if self._job else None)
            if not ((history := workspace.history) and base):
                return report
            trailers = f"Kingdom-Task: {task.pk}\nKingdom-Attempt: {self.execution.attempt_no}"
            commit = history.save(clearance.agent.name, f"{' '.join(task.title.split())}\n\n{trailers}\n")
            self._publish(workspace, commit)
            if not isinstance(ending, Claimed):
                return report
            changed = [change.path for change in diffs.changes(history.git, base, commit)]

            def known() -> list[str]:
                return [*changed, *history.git.entries("ls-files", "-z")]

            missing = list(artifacts.missing(ending.artifacts, workspace.tree, workspace.folder, known))
            uncommitted: list[str] = []
            if workspace.worktree:
                named = artifacts.paths_named(ending.artifacts, workspace.tree, workspace.folder)
                uncommitted = workspace.worktree.note_artifacts(named)
            return replace(report, commit=commit, changed=changed, missing=missing, uncommitted=uncommitted)

    def _has_begun_in(self, workspace: Workspace) -> bool:
        """The territory may have been given another folder since, or its folder may have become a repository."""
        if not (base := self.task.base_commit):
            return False
        return bool(workspace.shadow.git.commit_of(base) if workspace.shadow else self.task.branch)

    def _begin_history(self, workspace: Workspace) -> str | None:
        if worktree := workspace.worktree:
            branch, base, trunk = worktree.branch, worktree.base_commit, worktree.trunk_commit
        elif workspace.shadow:
            branch, base, trunk = None, workspace.shadow.save("Host", "The folder before the work\n"), None
        else:
            return None
        if worktree and self.task.territory.remote:  # so that the next attempt can be on any machine
            self._publish(workspace, worktree.git("rev-parse", "HEAD"))
        patiently(reports.branched, self.execution, branch, base, trunk)
        return base

    def _publish(self, workspace: Workspace, commit: str) -> None:
        remote = self.task.ground.remote(settings.KINGDOM_SITE) if self.task.territory.remote else None
        if remote and workspace.worktree:
            remote.publish(workspace.worktree.branch, commit, partial(patiently, reports.is_latest, self.execution))

    def _work(self, workspace: Workspace, clearance: Clearance, *, confined: bool) -> Ending:
        territory, session_id = self.task.territory, patiently(self._session_to_reuse)
        with self._cell(workspace, confined=confined, keep_sessions=bool(session_id)) as cell:
            self._transcript.hide(secrets := preparation.carry(workspace, territory.carry))
            if territory.setup:
                preparation.set_up_once(workspace, cell, territory.setup, partial(self._transcript.stream, Kind.OUTPUT))
            with self._in_company(workspace, secrets):
                return self._execute(cell, workspace, clearance, session_id)

    def _in_company(self, workspace: Workspace, secrets: list[str]) -> AbstractContextManager[None]:
        """Whoever else works in the workspace does so while this is open."""
        return nullcontext()

    def _execute(self, cell: Cell, workspace: Workspace, clearance: Clearance, session_id: str | None) -> Ending:
        self._job = Job(
            clearance.agent,
            partial(prompt, patiently(brief_for, self.execution, clearance.grant)),
            self._for_the_worker(cell, workspace, clearance),
            self._transcript,
            self._meter,
            self.task.goal_run,
            session_id,
            self.team_tools,
        )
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
        level = clearance.grant.level
        env = {**cell.env, "KINGDOM_TASK_ID": self.task.pk, "KINGDOM_ATTEMPT": str(self.execution.attempt_no)}
        for check in (self.task.lead or self.task).all_checks:
            cell = cell.hiding(check.command) if check.hidden else cell
        if level is Permission.FULL_ACCESS and not clearance.executor.program:
            env["HOME"] = str(Path.home())  # Kingdom knows no settings to lend to an unknown program
        if level is Permission.READ_ONLY:
            cell = cell.granting(Access.READ, workspace.tree)
        return replace(cell, env=env)

    def _session_to_reuse(self) -> str | None:
        """The last ended execution's. The one that is starting now is left out."""
        if not self.task.reuse_session or self.execution.team_name:
            return None
        this = self.execution
        last = (
            self.task.executions.filter(attempt_no__lt=this.attempt_no)
            .exclude(session_id=None)
            .order_by("attempt_no")
            .last()
        )
        return last.session_id if last and (last.worker_id, last.executor) == (this.worker_id, this.executor) else None
