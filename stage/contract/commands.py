"""The contract's commands, written once for the API, the pages and the command line."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from governance.actions import (
    bindings,
    evidence,
    executions,
    extensions,
    holds,
    landings,
    people,
    permissions,
    planning,
    repeats,
    runners,
    schedules,
    shelving,
    tasks,
    territories,
    tokens,
    verdicts,
)
from governance.actions.entry import Action, Receipt
from governance.models import Event, Execution, Task, reading
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.states import ExecutionState
from stage.contract import bodies, findings, reads, shapes
from stage.contract.fields import Fields
from stage.contract.shapes import Shape


@dataclass(frozen=True)
class Command:
    action: Action[...]
    body: Fields

    def _fields(self, caller: Caller, body: Mapping[str, Any]) -> dict[str, Any]:
        try:
            fields = self.body.read(body)
        except Refusal:
            self.action.authorise(caller)  # a refusal of the role comes first
            raise
        fields.pop("wait", None)  # how long to keep the caller is up to each interface
        return fields

    def run(self, caller: Caller, body: Mapping[str, Any]) -> Receipt:
        return self.action(caller, **self._fields(caller, body))

    def reply(self, caller: Caller, body: Mapping[str, Any], idempotency_key: str | None = None) -> Shape:
        try:
            if idempotency_key:
                return repeats.once(self.action, caller, self._fields(caller, body), idempotency_key, _reply)
            return _reply(self.run(caller, body))
        except Refusal as refusal:
            return _reply(Receipt(refusal.message), refusal.code)


COMMANDS = {
    "plan": Command(planning.plan, bodies.Plan()),
    "assign": Command(tasks.assign, bodies.Assign()),
    "start": Command(executions.start, bodies.Start()),
    "review": Command(verdicts.review, bodies.Review()),
    "execution.pause": Command(executions.pause, bodies.OnExecution()),
    "execution.resume": Command(executions.resume, bodies.OnExecution()),
    "execution.abort": Command(executions.abort, bodies.OnExecution()),
    "task.update": Command(planning.update, bodies.UpdateTask()),
    "task.move": Command(planning.move, bodies.Move()),
    "task.set_parent": Command(planning.set_parent, bodies.SetParent()),
    "task.duplicate": Command(planning.duplicate, bodies.OnTask()),
    "task.archive": Command(shelving.archive, bodies.OnTask()),
    "task.restore": Command(shelving.restore, bodies.OnTask()),
    "task.delete": Command(shelving.delete, bodies.OnTask()),
    "task.settle": Command(executions.settle, bodies.Reasoned()),
    "task.accept_tree": Command(verdicts.accept_tree, bodies.AcceptTree()),
    "schedule.set": Command(schedules.set_schedule, bodies.SetSchedule()),
    "permission.confirm": Command(permissions.confirm, bodies.Confirm()),
    "task.abandon": Command(tasks.abandon, bodies.Reasoned()),
    "task.reassign": Command(tasks.reassign, bodies.Reassign()),
    "task.rerun": Command(tasks.rerun, bodies.Rerun()),
    "task.recheck": Command(evidence.recheck, bodies.OnTask()),
    "task.land": Command(landings.land, bodies.Reasoned()),
    "task.follow_up": Command(landings.follow_up, bodies.Assign()),
    "territory.create": Command(territories.create, bodies.CreateTerritory()),
    "territory.update": Command(territories.update, bodies.UpdateTerritory()),
    "territory.archive": Command(territories.archive, bodies.OnTerritory()),
    "territory.restore": Command(territories.restore, bodies.OnTerritory()),
    "binding.bind": Command(bindings.bind, bodies.Bind()),
    "binding.update": Command(bindings.update, bodies.UpdateBinding()),
    "binding.retire": Command(bindings.retire, bodies.OnBinding()),
    "binding.release": Command(holds.release, bodies.OnBinding()),
    "runner.drain": Command(runners.drain, bodies.Drain()),
    "extension.update": Command(extensions.update, bodies.UpdateExtension()),
    "extension.action": Command(extensions.act, bodies.ExtensionAction()),
    "person.add": Command(people.add, bodies.Person()),
    "person.update": Command(people.update, bodies.Person()),
    "person.remove": Command(people.remove, bodies.OnPerson()),
    "token.create": Command(tokens.create, bodies.CreateToken()),
    "token.revoke": Command(tokens.revoke, bodies.RevokeToken()),
}


def assign_and_start(caller: Caller, task: Task) -> Receipt:
    if task.offers.include("assign") and not task.schedule:
        COMMANDS["assign"].run(caller, {"task_id": task.pk})
    return COMMANDS["start"].run(caller, {"task_id": task.pk})


def _reply(receipt: Receipt, code: Code | None = None, revision: int | None = None) -> Shape:
    reply = {
        "ok": code is None,
        "errorCode": code,
        "message": receipt.message,
        "task": receipt.task and shapes.task(receipt.task),
        "execution": receipt.execution and shapes.execution(receipt.execution),
        "emittedEvents": [shapes.event(event) for event in receipt.events],
        "allowedActions": receipt.task.offers.allowed if receipt.task else [],
        "revision": revision or (receipt.events[-1].seq if receipt.events else Event.objects.revision()),
    }
    extras = {
        "territory": receipt.territory and shapes.territory(receipt.territory),
        "suggestedChecks": receipt.territory
        and not receipt.territory.checks
        and findings.suggested_checks(receipt.territory),
        "binding": receipt.binding and shapes.binding(receipt.binding),
        "token": receipt.secret,
        "result": receipt.result,
    }
    return reply | {key: value for key, value in extras.items() if value}


def outcome(execution_id: str) -> Shape:
    """The reply of a `start` that waits, as it stands now."""
    with reading():
        execution = Execution.objects.require(execution_id)
        message = f"Attempt {execution.attempt_no} is {execution.state}. {execution.detail or ''}".strip()
        receipt = Receipt(message, execution.task, execution, events=reads.events_of(execution))
        failed = execution.state == ExecutionState.FAILED
        return _reply(receipt, Code.WORKER_EXECUTION_FAILED if failed else None, Event.objects.revision())
