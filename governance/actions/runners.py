"""Runners coming and going, and draining one."""

from django.conf import settings

from governance.actions import reports
from governance.actions.entry import Entry, Receipt, action, entering
from governance.bells import Bell
from governance.models import ChoreLease, Execution, RunnerRecord
from governance.rules.callers import HOST
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role


def enrol(runner: str, *, draining: bool) -> RunnerRecord:
    with entering(HOST) as entry:
        facts = {"name": settings.KINGDOM_RUNNER_NAME, "home": settings.KINGDOM_HOME_ID, "draining": draining}
        facts |= {"slots": settings.KINGDOM_CONCURRENCY, "started_at": entry.now, "heartbeat_at": entry.now}
        return RunnerRecord.objects.get_or_create(pk=runner, defaults=facts)[0]


def strike_off(runner: str, beats: int | None = None) -> None:
    """End a runner's lease and all that it holds. With `beats`, only if it has not been heard from since."""
    with entering(HOST):
        record = RunnerRecord.objects.select_for_update().filter(pk=runner).first()
        if record and beats not in (None, record.beats):
            return
        for execution_id in list(Execution.objects.held().filter(runner=runner).values_list("pk", flat=True)):
            reports.reclaim(execution_id, runner)
        if record:
            record.delete()


def lease_chore(runner: str, mark: str) -> bool:
    with entering(HOST):
        if not RunnerRecord.objects.filter(pk=runner).exists():
            return False
        return ChoreLease.objects.get_or_create(pk=mark, defaults={"runner_id": runner})[0].runner_id == runner


@action(Role.OWNER)
def drain(entry: Entry, *, runner_id: str, draining: bool = True) -> Receipt:
    """A draining runner finishes what it holds, and takes no more."""
    if not (record := RunnerRecord.objects.find(runner_id)):
        raise Refusal(Code.RUNNER_NOT_FOUND, f"There is no runner {runner_id}.")
    RunnerRecord.objects.filter(pk=runner_id).update(draining=draining)
    entry.log(EventType.RUNNER_DRAINED, entry.acting(Role.OWNER), record, name=record.name, draining=draining)
    entry.ring(Bell.RUNNERS)
    return Receipt(f"{record} takes no more work." if draining else f"{record} takes work again.")
