from itertools import count
from typing import Any

from governance.actions import holds
from governance.actions.entry import Entry, Receipt, action
from governance.bells import Bell
from governance.models import Binding, Execution, Task
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role


def seat(entry: Entry, binding: Binding, *, by: Binding) -> None:
    event = entry.log(EventType.ROLE_BOUND, by, binding, role_type=binding.role_type, role_name=binding.role_name)
    Binding.objects.bind(binding, event)
    entry.ring(Bell.RUNNERS)


def _free_name(entry: Entry, role: Role) -> str:
    taken = [seat.role_name for seat in entry.seats(role)]
    names = (f"{role.title()} {number}" if number > 1 else role.title() for number in count(len(taken) + 1))
    return next(name for name in names if name not in taken)


@action(Role.OWNER)
def bind(entry: Entry, /, *, role_type: Role, role_name: str | None = None, **settings: Any) -> Receipt:
    if role_type is Role.OWNER:
        raise Refusal(Code.INVALID_INPUT, "role_type: a kingdom has one Owner, who is seated already.")
    binding = Binding(role_type=role_type, role_name=role_name or _free_name(entry, role_type), **settings)
    if binding.command and not binding.runtime_type:
        binding.runtime_type = "command"
    seat(entry, binding, by=entry.acting(Role.OWNER))
    return Receipt(f"{binding} is seated as {role_type}.", binding=binding)


@action(Role.OWNER)
def update(entry: Entry, /, *, binding_id: str, **changes: Any) -> Receipt:
    binding = Binding.objects.require(binding_id)
    if changes.get("command") and not changes.get("runtime_type", binding.runtime_type):
        changes["runtime_type"] = "command"
    if changes := binding.differences(changes):
        # Names only: a command may hold a secret.
        entry.log(
            EventType.ROLE_UPDATED,
            entry.acting(Role.OWNER),
            binding,
            role_name=binding.role_name,
            changed=sorted(changes),
        )
        Binding.objects.amend(binding, **changes)
        entry.ring(Bell.RUNNERS)
    return Receipt(f"{binding} is updated.", binding=binding)


@action(Role.OWNER)
def retire(entry: Entry, *, binding_id: str) -> Receipt:
    binding = Binding.objects.require(binding_id)
    if binding.role_type == Role.OWNER:
        raise Refusal(Code.BINDING_IN_USE, "The Owner's seat cannot be retired.")
    if Execution.objects.live().filter(worker=binding).exists():
        raise Refusal(Code.BINDING_IN_USE, f"{binding} has a live execution. Abort it or let it end first.")
    if territory := binding.territories.first():
        raise Refusal(Code.BINDING_IN_USE, f"{binding} supervises {territory}. Give it another Supervisor first.")
    entry.log(EventType.ROLE_RETIRED, entry.acting(Role.OWNER), binding, role_name=binding.role_name)
    Binding.objects.amend(binding, retired_at=entry.now)
    for task in Task.objects.awaiting_release_of(binding):
        holds.call_off_restart(entry, task, f"{binding} is retired.")
    return Receipt(f"{binding} is retired.", binding=binding)
