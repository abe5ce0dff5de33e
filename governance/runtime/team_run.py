"""A Lead and its teammates, at work in one workspace."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection

from governance.actions import gate, reports
from governance.actions.gate import Clearance
from governance.actions.reports import Report
from governance.executors.team import Team
from governance.models import Execution, Task
from governance.rules.claims import Claimed, Ending, Failed
from governance.rules.permissions import Permission
from governance.rules.teams import LEAD_ENDED
from governance.rules.text import excerpt
from governance.runtime.attempt import Attempt
from governance.runtime.endurance import patiently
from governance.workspace import workspaces
from governance.workspace.workspaces import Workspace


def _told(ending: Ending) -> str:
    if isinstance(ending, Claimed):
        return f"has ended, and claims {ending.outcome}: {excerpt(ending.summary)}"
    return f"has {'failed' if isinstance(ending, Failed) else 'been stopped'}: {ending.detail}"


class Member(Attempt):
    @property
    def name(self) -> str:
        assert self.execution.team_name
        return self.execution.team_name

    def _cleared(self, lead: Task | None = None) -> Clearance:
        gate.require_room_for_a_team(self.execution.slots)
        gate.require_team_tools(clearance := super()._cleared(lead))
        return clearance


class Teammate(Member):
    def join(self, leads: Workspace, secrets: list[str]) -> Report:
        self._leads = leads
        self._transcript.hide(secrets)
        return self.run()

    def _run(self) -> Report:
        """The Lead prepares the workspace and saves it."""
        self.leash.check()
        clearance = patiently(lambda: self._cleared(self.task.lead))
        confined = clearance.grant.level is not Permission.FULL_ACCESS
        with (
            workspaces.joined(settings.KINGDOM_SITE, self.task.pk, self._leads) as workspace,
            self._cell(workspace, confined=confined, keep_sessions=False) as cell,
        ):
            return Report(self._execute(cell, workspace, clearance, None), self._job.session_id if self._job else None)


class Lead(Member):
    def __init__(self, executions: list[Execution], hand_in: Callable[[Attempt, Report], None]) -> None:
        """`hand_in` records the report of a teammate that ends before its Lead."""
        super().__init__(executions[0])
        self.teammates, self._hand_in = [Teammate(each) for each in executions[1:]], hand_in
        self._members = {member.name: member for member in (self, *self.teammates)}
        self._team = Team({name: member.task.title for name, member in self._members.items()}, self._relay)
        for name, member in self._members.items():
            member.team_tools = self._team.tools(name)

    def _relay(self, sender: str, recipient: str | None, text: str) -> None:
        try:
            to = self._members[recipient].execution if recipient else None
            reports.relay(self._members[sender].execution, to, self._members[sender].mask(text))
        finally:
            connection.close()  # this is one of the desk's threads

    @contextmanager
    def _in_company(self, workspace: Workspace, secrets: list[str]) -> Iterator[None]:
        threads = [
            threading.Thread(target=self._see_through, args=[teammate, workspace, secrets], daemon=True)
            for teammate in self.teammates
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:  # nobody may be writing when the host saves the work
            for teammate in self.teammates:
                teammate.leash.cut(LEAD_ENDED)
            self._team.ended(self.name, "has ended.")
            for thread in threads:
                thread.join()

    def _see_through(self, teammate: Teammate, workspace: Workspace, secrets: list[str]) -> None:
        try:
            report = teammate.join(workspace, secrets)
            if report.ending != LEAD_ENDED:  # else the Lead's own report decides what becomes of it
                self._hand_in(teammate, report)
            self._team.ended(teammate.name, _told(report.ending))
        finally:
            connection.close()
