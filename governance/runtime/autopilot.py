"""A Supervisor that works the night shift, with the ordinary commands. What it is not sure of waits for a person."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from django.db.models import Exists, OuterRef, Q, QuerySet

from governance.actions import executions, gate, tasks, verdicts
from governance.executors.registry import EXECUTORS, can_run
from governance.models import Binding, Claim, Execution, Review, RunnerRecord, Task, Territory
from governance.rules.callers import AUTOPILOT
from governance.rules.errors import Code, Refusal
from governance.rules.evidence.facts import Verdict
from governance.rules.states import FINAL, Decision, ExecutionState, Role, TaskStatus, TerritoryStatus

LOOK_AGAIN_SECONDS = 30
# These pass by themselves, or a person is told of them in another way.
NO_HITCH = (Code.ILLEGAL_TASK_STATE, Code.ILLEGAL_EXECUTION_STATE, Code.LIMIT_SPENT, Code.PERMISSION_UNCONFIRMED)


def flown() -> list[Territory]:
    return list(Territory.objects.filter(autopilot__isnull=False, status=TerritoryStatus.ACTIVE))


def reworks_left(task: Task) -> int:
    used = Review.objects.filter(claim__task=task, decision=Decision.REWORK, automatic=True).count()
    return int((task.territory.autopilot or {}).get("rework", 0)) - used


class Autopilot:
    def __init__(self) -> None:
        self._passed_over: dict[str, int] = {}  # task: its revision then. It is not tried at every change of another.
        self._since = time.monotonic()

    def step(self) -> None:
        if not (territories := flown()):
            return
        if time.monotonic() - self._since > LOOK_AGAIN_SECONDS:
            self._passed_over, self._since = {}, time.monotonic()
        governed = Task.objects.on_board().select_related("territory").filter(territory__in=territories)
        governed = governed.filter(backlog=False, in_template=False, awaits_dependencies=False, lead=None)
        contradicted = Q(latest_claim__evidence__verdict=Verdict.CONTRADICTED)
        proven = Q(latest_claim__evidence__verdict=Verdict.SUPPORTED, latest_claim__evidence__proven=True)
        proven &= Q(~Exists(Task.objects.open_subtasks(OuterRef("pk"))))
        for task in self._unseen(governed.filter(contradicted | proven, status=TaskStatus.REVIEW)):
            with suppress(Refusal):
                _judge(task)
        sent_back = governed.filter(status=TaskStatus.RUNNING, latest_execution__state=ExecutionState.COMPLETED)
        for ready in (
            sent_back,
            governed.filter(status=TaskStatus.ASSIGNED),
            governed.filter(status=TaskStatus.CREATED),
        ):
            # It keeps the queue short, so that each task starts from the newest work and can be edited until then.
            for task in self._unseen(ready) if _has_room() else ():
                with suppress(Refusal):
                    _start(task)
                if not _has_room():
                    break

    def _unseen(self, found: QuerySet[Task]) -> Iterator[Task]:
        after = 0
        while page := list(found.filter(created_seq__gt=after).values_list("pk", "changed_seq", "created_seq")[:200]):
            for task_id, revision, _ in page:
                if self._passed_over.get(task_id) != revision and (task := found.filter(pk=task_id).first()):
                    self._passed_over[task_id] = revision
                    yield task
            after = page[-1][2]


def _has_room() -> bool:
    return Execution.objects.unhindered().count() < sum(RunnerRecord.objects.slots())


def _judge(task: Task) -> None:
    claim = task.latest_claim
    assert claim
    if claim.evidence.verdict == Verdict.SUPPORTED:
        if (task.territory.autopilot or {}).get("accept") and not Binding.objects.reviewer_of(task.territory):
            verdicts.review(AUTOPILOT, task_id=task.pk, decision=Decision.ACCEPT, attempt_no=claim.attempt_no)
    elif will_send_back(task, claim):
        reason = claim.evidence.summary.removeprefix("The worker claims success. ")
        verdicts.review(
            AUTOPILOT, task_id=task.pk, decision=Decision.REWORK, reason=reason, attempt_no=claim.attempt_no
        )


def will_send_back(task: Task, claim: Claim) -> bool:
    if claim.evidence.verdict != Verdict.CONTRADICTED or reworks_left(task) <= 0:
        return False
    last = task.claims.filter(attempt_no__lt=claim.attempt_no).order_by("attempt_no").last()
    return not (last and (last.commit == claim.commit or last.evidence.signature == claim.evidence.signature))


def _start(task: Task) -> None:
    if any(above.backlog or above.team_run for above in [*task.lineage()][1:] if above.status not in FINAL):
        return  # it starts with that ancestor
    worker = gate.worker_of(task) or _least_busy(pins_a_model=bool(gate.model_of(task)))
    if worker is None and not any(seat.held_until for seat in Binding.objects.seated(Role.WORKER)):
        message = "Autopilot could not start it. No Worker can run. Settings, Seats says why."
        tasks.put_before_a_person(AUTOPILOT, task.pk, message)
    if worker is None or worker.held_until:
        return
    try:
        if task.status == TaskStatus.CREATED:
            tasks.assign(AUTOPILOT, task_id=task.pk, worker_binding_id=worker.pk)
        executions.start(AUTOPILOT, task_id=task.pk)
    except Refusal as refusal:
        if refusal.code not in NO_HITCH:
            message = f"Autopilot could not start it. {refusal.message}"
            tasks.put_before_a_person(AUTOPILOT, task.pk, message)


def _least_busy(*, pins_a_model: bool) -> Binding | None:
    load = Counter(Execution.objects.live().values_list("worker", flat=True))
    free = [seat for seat in Binding.objects.seated(Role.WORKER) if not seat.held_until]
    elsewhere = {seat_id for runner in RunnerRecord.objects.elsewhere() for seat_id in runner.workers}
    able = [seat for seat in free if seat.pk in elsewhere or can_run(seat.agent)]
    fit = [seat for seat in able if not pins_a_model or EXECUTORS[seat.runtime_type or ""].takes_a_model]
    return min(fit or able, key=lambda seat: load[seat.pk], default=None)
