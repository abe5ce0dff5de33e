"""Lands a territory's accepted work, one task at a time. Git says what has landed, so a crash cannot land it twice."""

from collections.abc import Iterable

from django.conf import settings

from governance.actions import landings
from governance.actions.entry import Work
from governance.models import RunnerRecord, Task
from governance.rules.evidence.facts import Results
from governance.rules.evidence.verdicts import newly_failing
from governance.rules.states import Landing
from governance.runtime.duty import Chore, explain
from governance.runtime.proving_ground import ProvingGround
from governance.workspace import merging
from governance.workspace.git import WorkspaceError

TRIES = 5


class MergeQueue(Chore):
    work = Work.LANDING

    @classmethod
    def due(cls) -> Iterable[str]:
        return set(Task.objects.filter(landing=Landing.PENDING).values_list("territory", flat=True))

    @classmethod
    def is_within_reach(cls, runner: RunnerRecord, subject_id: str) -> bool:
        return subject_id in runner.territories

    def run(self) -> None:
        waiting = (
            Task.objects.shown().filter(landing=Landing.PENDING).order_by("landing_seq").select_related("territory")
        )
        while task := next((each for each in waiting.all() if each.territory_id == self.subject_id), None):
            self._merged: Results = {}
            try:
                with ProvingGround(self, task) as ground:
                    landings.landed(task.pk, self._land(ground, task))
            except Exception as error:
                if self.stays_due(error):
                    return
                landings.blocked(task.pk, explain(error), self._merged)

    def _land(self, ground: ProvingGround, task: Task) -> str:
        site, repository, git = settings.KINGDOM_SITE, ground.repository, ground.repository.git
        branch, claim = task.territory.branch, task.latest_claim
        if not (branch and claim and claim.commit and git.commit_of(claim.commit)):
            raise WorkspaceError("The territory's repository no longer holds the accepted commit.")
        for _ in range(TRIES):
            self.leash.check()
            if not (tip := git.tip(branch)):
                raise WorkspaceError(f"The territory's branch {branch} is gone.")
            if merging.contains(git, tip, claim.commit):
                return tip
            if task.piece and not merging.contains(git, tip, task.piece.began):
                # A merge would bring back whatever the user has since taken out of the branch's history.
                raise WorkspaceError(
                    f"{branch} was rewritten, and no longer holds the commit that this work began from. "
                    "A follow-up brings over its changes alone."
                )
            target = claim.commit if merging.contains(git, claim.commit, tip) else self._merge(ground, task, tip)
            if remote := task.ground.remote(site):
                if remote.advance(branch, tip, target):
                    return target
            elif merging.advance(site, repository, branch, tip, target, self.holding):
                return target
        raise WorkspaceError(f"{branch} kept moving while the checks ran.")

    def _merge(self, ground: ProvingGround, task: Task, tip: str) -> str:
        branch, claim = task.territory.branch, task.latest_claim
        assert claim
        message = f"Merge: {' '.join(task.title.split())}\n\nKingdom-Task: {task.pk}\n"
        merge = merging.merge(settings.KINGDOM_SITE, ground.repository, tip, claim.commit or "", message)
        if merge.conflicts:
            raise WorkspaceError(f"It conflicts with {branch} in {', '.join(merge.conflicts[:10])}.")
        if task.all_checks:
            self._merged = merged = ground.run(merge.commit)
            if not all(result.passed for result in merged.values()):
                passed = {check["name"] for check in claim.evidence.checks if check["passed"]}
                known = [check.name for check in merged if check.name not in passed]
                if failing := newly_failing(merged, ground.on_the_branch(tip), known):
                    names = ", ".join(f"“{check.name}”" for check in failing)
                    raise WorkspaceError(f"Merged with {branch} as it is now, it fails {names}.")
            ground.remember(merge.commit, merged)
        return merge.commit
