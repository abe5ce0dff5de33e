"""What a runner records about the executions that it holds. A report on one that has ended changes nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from django.conf import settings
from django.db import transaction

from governance.actions import dependencies, evidence, holds, runs
from governance.actions.entry import Entry, entering
from governance.models import Claim, DailyUse, Execution, RunnerRecord, Task, TeamMessage, TranscriptPart
from governance.rules.callers import HOST
from governance.rules.claims import Claimed, Ending, Failed, Interrupted
from governance.rules.events import RECLAIMED, EventType
from governance.rules.limits import PROVIDER_REFUSED, Usage
from governance.rules.states import ExecutionState, TaskStatus
from governance.rules.teams import LEAD_ENDED
from governance.rules.text import timestamp


@dataclass(frozen=True)
class Report:
    ending: Ending
    session_id: str | None = None
    commit: str | None = None
    changed: Sequence[str] = ()
    missing: Sequence[str] = ()  # artifacts
    uncommitted: Sequence[str] = ()  # artifacts that are there, but not in the commit


LOST = Interrupted(RECLAIMED, "Kingdom stopped while this attempt ran. Its files are kept.")


def take(execution_id: str, runner: str, free_slots: int = 1) -> list[Execution]:
    """Lease a queued execution, with its teammates' if it leads a team. Of several runners that ask, one gets it."""
    with entering(HOST) as entry:
        record = RunnerRecord.objects.find(runner)
        slots = Execution.objects.slots_to_launch(execution_id, record) if record else None
        # A team that the limit no longer holds is taken too, to be refused with the cause.
        if not slots or min(slots, settings.KINGDOM_CONCURRENCY) > free_slots:
            return []
        team = list(Execution.objects.team_of(Execution.objects.require(execution_id)))
        for execution in team:
            event = entry.log(EventType.SESSION_RUNNING, execution.worker, execution, task_id=execution.task_id)
            home = None if execution.task.territory.remote else settings.KINGDOM_HOME_ID
            held = {"runner": runner, "home": home, "heartbeat_at": entry.now}
            Execution.objects.advance(execution, ExecutionState.RUNNING, event, **held)
        return team


def is_latest(execution: Execution) -> bool:
    return Task.objects.filter(pk=execution.task_id, latest_execution=execution).exists()


def branched(execution: Execution, branch: str | None, base_commit: str, trunk_commit: str | None = None) -> None:
    with entering(HOST) as entry:
        task = Task.objects.require(execution.task_id)
        if task.base_commit != execution.task.base_commit:  # a later attempt has begun meanwhile, or this is a repeat
            return
        event = entry.log(EventType.BRANCH_CREATED, None, task, branch=branch, base_commit=base_commit)
        Task.objects.amend(task, event, branch=branch, base_commit=base_commit, trunk_commit=trunk_commit)


def relay(sender: Execution, recipient: Execution | None, text: str) -> None:
    """Record a message within a team. With no recipient it is to all."""
    with entering(HOST) as entry:
        if sender.runner and _held(sender.pk, sender.runner):
            lead = sender.lead or sender
            facts = {"sender": sender.team_name, "recipient": recipient and recipient.team_name}
            entry.log(EventType.TEAM_MESSAGE_SENT, sender.worker, lead, task_id=lead.task_id, **facts)
            TeamMessage.objects.create(lead=lead, sender=sender, recipient=recipient, text=text, created_at=entry.now)


def beat(runner: str, execution_ids: Collection[str]) -> None:
    with entering(HOST) as entry:
        Execution.objects.beat(runner, execution_ids, entry.now)


@transaction.atomic
def transcribe(execution_id: str, parts: dict[int, list[list[str]]], outdated: range) -> None:
    if outdated:
        TranscriptPart.objects.filter(execution=execution_id, number__range=(outdated[0], outdated[-1])).delete()
    TranscriptPart.objects.bulk_create(
        [TranscriptPart(execution_id=execution_id, number=number, entries=part) for number, part in parts.items()],
        update_conflicts=True,
        unique_fields=["execution", "number"],
        update_fields=["entries"],
    )


@transaction.atomic
def progress(execution: Execution, usage: Usage, more: Usage, session_id: str | None, activity: str | None) -> Usage:
    """Record what an execution has spent, and return what its territory has spent today."""
    Execution.objects.meter(execution.pk, usage, session_id, activity)
    return DailyUse.objects.add(execution.task.territory_id, more)


def _held(execution_id: str, runner: str) -> Execution | None:
    holds_it = Execution.objects.held().filter(pk=execution_id, runner=runner).exists()
    return Execution.objects.require(execution_id) if holds_it else None


def stopped(execution_id: str, runner: str) -> None:
    """The processes have really stopped, so a pending pause becomes PAUSED."""
    with entering(HOST) as entry:
        if (execution := _held(execution_id, runner)) and execution.pause_pending:
            facts = {"task_id": execution.task_id, "effective": True, "reason": None}
            event = entry.log(EventType.SESSION_PAUSED, execution.worker, execution, **facts)
            Execution.objects.advance(execution, ExecutionState.PAUSED, event)


def finish(execution_id: str, runner: str, report: Report) -> None:
    with entering(HOST) as entry:
        if not (execution := _held(execution_id, runner)):
            return
        _end(entry, execution, report)
        if isinstance(cause := report.ending, Interrupted) and cause.reason == PROVIDER_REFUSED:
            holds.put_on_hold(entry, execution, cause.detail)
        for teammate in () if execution.lead_id else islice(Execution.objects.team_of(execution), 1, None):
            _end(entry, teammate, Report(_as_its_lead(report.ending), teammate.session_id), execution)
        runs.fold(entry, execution)


def _as_its_lead(ending: Ending) -> Ending:
    """The ending of a teammate that had not reported when its Lead ended."""
    return Failed(f"Its Lead failed. {ending.detail}") if isinstance(ending, Failed) else ending


def _end(entry: Entry, execution: Execution, report: Report, lead: Execution | None = None) -> None:
    match report.ending:
        case Claimed() as said:
            _submit(entry, execution, said, report, lead)
        case Failed(detail):
            _fail(entry, execution, detail, report)
        case Interrupted() as cause:
            interrupt(entry, execution, cause)


def reclaim(execution_id: str, runner: str) -> None:
    """End an execution whose runner is gone. It is never sent again unasked."""
    finish(execution_id, runner, Report(LOST))


def _submit(entry: Entry, execution: Execution, said: Claimed, report: Report, lead: Execution | None) -> None:
    task, worker = execution.task, execution.worker
    if execution.state == ExecutionState.PAUSED:  # the worker had ended just before the pause reached it
        event = entry.log(EventType.SESSION_RESUMED, worker, execution, task_id=task.pk, reason="it had finished")
        Execution.objects.advance(execution, ExecutionState.RUNNING, event)
    entry.log(
        EventType.WORKER_RESULT_SUBMITTED,
        (lead or execution).worker,
        task,
        attempt_no=execution.attempt_no,
        execution_id=execution.pk,
        claimed_outcome=said.outcome,
        session_id=report.session_id,
        executor=execution.executor,
    )
    facts = {"task_id": task.pk, "attempt_no": execution.attempt_no, "reason": "completed"}
    event = entry.log(EventType.SESSION_STOPPED, worker, execution, **facts)
    detail = LEAD_ENDED.detail if lead else None
    Execution.objects.advance(execution, ExecutionState.COMPLETED, event, session_id=report.session_id, detail=detail)
    claim = Claim.objects.submit(execution, said, event, report.commit, lead)
    evidence.open_for(entry, task, claim, report.changed, report.missing, report.uncommitted)
    Task.objects.advance(task, TaskStatus.REVIEW, event, latest_claim=claim)


def _fail(entry: Entry, execution: Execution, detail: str, report: Report) -> None:
    task, supervisor = execution.task, execution.supervisor
    entry.log(
        EventType.WORKER_EXECUTION_FAILED,
        supervisor,
        task,
        attempt_no=execution.attempt_no,
        execution_id=execution.pk,
        worker_binding_id=execution.worker_id,
        session_id=report.session_id,
        executor=execution.executor,
        reason=detail,
    )
    facts = {"task_id": task.pk, "attempt_no": execution.attempt_no, "reason": detail}
    event = entry.log(EventType.SESSION_FAILED, supervisor, execution, **facts)
    Execution.objects.advance(execution, ExecutionState.FAILED, event, detail=detail, session_id=report.session_id)
    Task.objects.advance(task, TaskStatus.FAILED, event)
    dependencies.follow(entry, task)


def interrupt(entry: Entry, execution: Execution, cause: Interrupted) -> None:
    event = entry.log(
        EventType.SESSION_STOPPED,
        execution.worker,
        execution,
        task_id=execution.task_id,
        attempt_no=execution.attempt_no,
        reason=cause.reason,
        previous_state=execution.state,
        last_heartbeat_at=timestamp(execution.heartbeat_at),
    )
    Execution.objects.advance(execution, ExecutionState.ABORTED, event, detail=cause.detail)
