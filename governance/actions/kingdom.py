from collections.abc import Iterable

from governance.actions import bindings
from governance.actions.entry import entering
from governance.executors.base import WorkerExecutor
from governance.models import Binding, Kingdom
from governance.rules.callers import COMMAND_LINE
from governance.rules.events import EventType
from governance.rules.states import Role


def found(name: str, owner_name: str, court: Iterable[WorkerExecutor] | None = None) -> tuple[Kingdom, bool]:
    """Create the kingdom unless there is one. With `court`, also seat a Chancellor, a Supervisor and those Workers."""
    with entering(COMMAND_LINE) as entry:
        if kingdom := Kingdom.objects.first():
            return kingdom, False
        kingdom = Kingdom(name=name, owner_name=owner_name)
        owner = Binding(role_type=Role.OWNER, role_name=f"Owner-{owner_name}")
        event = entry.log(EventType.KINGDOM_CREATED, owner, kingdom, name=name, owner_name=owner_name)
        Kingdom.objects.found(kingdom, event)
        bindings.seat(entry, owner, by=owner)
        if court is not None:
            for role in (Role.CHANCELLOR, Role.SUPERVISOR):
                bindings.seat(entry, Binding(role_type=role, role_name=role.title()), by=owner)
            for agent in court:
                worker = Binding(role_type=Role.WORKER, role_name=agent.title, runtime_type=agent.name)
                bindings.seat(entry, worker, by=owner)
        return kingdom, True
