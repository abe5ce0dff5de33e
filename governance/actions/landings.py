"""Landing is a third fact, after DONE: whether accepted work has reached the territory's branch."""

from governance.actions import dependencies, evidence, planning, shelving
from governance.actions.entry import Entry, Receipt, Work, action, entering
from governance.actions.tasks import hand_to, supervised, worker_for
from governance.models import CheckRun, Task
from governance.rules.callers import HOST
from governance.rules.events import EventType
from governance.rules.evidence.facts import Results
from governance.rules.states import Landing, Role
from governance.rules.text import NAME_LIMIT, excerpt

FOLLOW_UP = (
    "This task's work was accepted, but it could not land on {branch}. {reason}\n\n"
    "Your folder holds that work merged with {branch} as it is now. The last commit's message names any files in "
    "conflict. Resolve those, and make the checks pass, keeping what both sides meant to do."
)


@action(Role.SUPERVISOR)
def land(entry: Entry, *, task_id: str, reason: str | None = None) -> Receipt:
    task, supervisor = supervised(entry, task_id, "task.land", "landed")
    task.territory.require_active()
    Task.objects.set_landing(
        task, entry.log(EventType.LANDING_REQUESTED, supervisor, task, reason=reason), Landing.PENDING
    )
    dependencies.follow(entry, task)
    entry.queue(Work.LANDING, task.territory_id)
    return Receipt("The work is queued to land.", task)


@action(Role.SUPERVISOR)
def follow_up(entry: Entry, *, task_id: str, worker_binding_id: str | None = None) -> Receipt:
    original, supervisor = supervised(entry, task_id, "task.follow_up", "followed up")
    original.territory.require_active()
    worker = worker_for(entry, worker_binding_id or original.worker_id)
    why = FOLLOW_UP.format(branch=original.territory.branch, reason=original.landing_reason)
    task = original.copy(follow_up_of=original, rerun_reason=why, checks=original.own_checks, team_run=False)
    task.handover = original.handover_to(worker)
    task.title = f"Land: {original.title.removeprefix('Land: ')}"[:NAME_LIMIT]
    event = entry.log(EventType.LANDING_FOLLOWED_UP, supervisor, original, follow_up_task_id=task.pk)
    Task.objects.amend(original, event, followed_up=True)
    planning.add(entry, task, supervisor)
    hand_to(entry, task, worker, supervisor)
    dependencies.take_over(entry, dict.fromkeys([*original.team, *original.follow_ups.exclude(pk=task.pk)], task))
    return Receipt(f"A task to land the work is assigned to {worker}.", task)


def landed(task_id: str, commit: str) -> None:
    with entering(HOST) as entry:
        task: Task | None = Task.objects.require(task_id)
        while task and task.landing != Landing.LANDED:  # a follow-up brings its original's commits with it
            event = entry.log(EventType.LANDING_COMPLETED, None, task, commit=commit, branch=task.territory.branch)
            Task.objects.set_landing(task, event, Landing.LANDED, commit=commit)
            dependencies.follow(entry, task)
            dependencies.take_over(entry, dict.fromkeys(task.follow_ups.exclude(landing=Landing.LANDED), task))
            task = Task.objects.with_deleted().get(pk=task.follow_up_of_id) if task.follow_up_of_id else None


def blocked(task_id: str, reason: str, merged: Results) -> None:
    with entering(HOST) as entry:
        task, reason = Task.objects.require(task_id), excerpt(reason, 3000)
        if task.landing == Landing.PENDING and task.latest_claim_id:
            evidence.keep_runs(task.latest_claim_id, {CheckRun.Stage.MERGED: merged})
            event = entry.log(EventType.LANDING_BLOCKED, None, task, reason=reason)
            Task.objects.set_landing(task, event, Landing.BLOCKED, reason=reason)
            if task.archived_at:  # while it was landing. Nobody would be told.
                shelving.bring_back(entry, task, None)
            dependencies.follow(entry, task)
