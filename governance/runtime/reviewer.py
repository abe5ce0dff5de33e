"""A Supervisor's seat held by an agent. It reads a clean checkout, and can never override the evidence."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from governance.actions import evidence, verdicts
from governance.actions.entry import Work
from governance.executors.base import Job
from governance.executors.meter import Meter
from governance.executors.registry import executor_for
from governance.executors.transcript import Transcript
from governance.models import Binding, Claim, DailyUse, RunnerRecord, Task, Territory
from governance.rules import limits
from governance.rules.callers import Caller
from governance.rules.claims import Claimed
from governance.rules.prompts import Case, review_prompt
from governance.rules.states import Decision, Outcome, Role, TerritoryStatus
from governance.runtime import autopilot
from governance.runtime.briefs import brief_of
from governance.runtime.duty import Chore, explain
from governance.runtime.proving_ground import ProvingGround
from governance.workspace import diffs
from governance.workspace.confinement.bounds import Access
from governance.workspace.git import WorkspaceError

DECISIONS = {Outcome.COMPLETED: Decision.ACCEPT, Outcome.FAILED: Decision.REWORK}
FILES_SHOWN, DIFF_SHOWN = 100, 60_000


def _unread() -> QuerySet[Task]:
    waiting = Task.objects.in_review().filter(latest_claim__evidence__opinion=None)
    return waiting.exclude(Exists(Task.objects.open_subtasks(OuterRef("pk")))).select_related("territory")


class AgentReview(Chore):
    work = Work.REVIEW
    _job: Job | None = None

    @classmethod
    def due(cls) -> Iterable[str]:
        if not Binding.objects.filter(role_type=Role.SUPERVISOR, retired_at=None).exclude(runtime_type=None).exists():
            return []
        reviewed = [
            each
            for each in Territory.objects.filter(status=TerritoryStatus.ACTIVE)
            if Binding.objects.reviewer_of(each)
        ]
        waiting = _unread().filter(territory__in=reviewed)[:20]
        return [
            claim.pk for task in waiting if (claim := task.latest_claim) and not autopilot.will_send_back(task, claim)
        ]

    @classmethod
    def is_within_reach(cls, runner: RunnerRecord, subject_id: str) -> bool:
        territory = Territory.objects.filter(tasks__latest_claim=subject_id).first()
        seat = Binding.objects.reviewer_of(territory) if territory else None
        # If no runner has its program, any may say so, and leave the claim to a person.
        able = [each.pk for each in RunnerRecord.objects.all() if seat and seat.pk in each.workers]
        return (runner.pk in able or not able) and super().is_within_reach(runner, subject_id)

    def tick(self) -> None:
        if job := self._job:
            job.meter.tick()
            job.meter.enforce()
            job.cell.home.reconcile()

    def run(self) -> None:
        task = _unread().filter(latest_claim=self.subject_id).first()
        seat = Binding.objects.reviewer_of(task.territory) if task else None
        if not (task and seat and (claim := task.latest_claim)) or autopilot.will_send_back(task, claim):
            return
        try:
            said = self._read(task, claim, seat)
            decision = DECISIONS.get(said.outcome)
            if decision is None or (
                decision is Decision.REWORK and task.territory.autopilot and autopilot.reworks_left(task) <= 0
            ):
                evidence.abstain(claim.pk, said.summary)
                return
            caller = Caller(f"agent {seat}", frozenset({Role.SUPERVISOR}), seat.pk, is_automatic=True)
            verdicts.review(
                caller, task_id=task.pk, decision=decision, reason=said.summary, attempt_no=claim.attempt_no
            )
        except Exception as error:
            if not self.stays_due(error):
                evidence.abstain(claim.pk, f"{seat} gave no verdict that stands. {explain(error)}")

    def _read(self, task: Task, claim: Claim, seat: Binding) -> Claimed:
        if not (claim.commit and claim.base_commit):
            raise WorkspaceError("The work has no commit to read.")
        executor, meter = executor_for(seat.agent), Meter(limits.in_force(task.territory.limits, {}), self.leash)
        meter.today = DailyUse.objects.today(task.territory_id)
        with ProvingGround(self, task) as ground, ground.cell(claim.commit, carrying=False) as cell:
            git, tree = ground.repository.git, cell.home.path.with_name("tree")
            changed = diffs.changes(git, claim.base_commit, claim.commit)[:FILES_SHOWN]
            patches = diffs.patches(git, claim.base_commit, claim.commit, changed)
            diff = "\n".join(f"--- {change.path}\n{patch}" for change, patch in zip(changed, patches, strict=True))
            found = [claim.evidence.summary, *(flag["message"] for flag in claim.evidence.flags)]
            case = Case(
                brief_of(task, claim.attempt_no),
                claim.outcome,
                claim.summary,
                found,
                claim.base_commit,
                diff[:DIFF_SHOWN],
            )
            cell = replace(cell, env={**cell.env, "KINGDOM_TASK_ID": task.pk, "KINGDOM_ATTEMPT": str(claim.attempt_no)})
            transcript = Transcript(lambda *_: None, 0, meter.heard)
            self._job = Job(
                seat.agent, partial(review_prompt, case), cell.granting(Access.READ, tree), transcript, meter
            )
            try:
                ending = executor.run(self._job)
            finally:
                self._job = None
                with transaction.atomic():
                    DailyUse.objects.add(task.territory_id, meter.usage)
        if not isinstance(ending, Claimed):
            raise WorkspaceError(ending.detail)
        return ending
