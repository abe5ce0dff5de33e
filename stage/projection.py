"""What each seat is seen doing: a pure function of rows and the clock. It knows no artwork."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from governance.models import Binding, Event, Execution
from governance.rules.events import EventType
from governance.rules.states import ExecutionState, Role

GESTURE = timedelta(milliseconds=3500)
GESTURES: dict[Role, dict[str, tuple[str, str | None]]] = {
    Role.OWNER: {},
    Role.CHANCELLOR: {EventType.TASK_PLANNED: ("planning", "plan")},
    Role.SUPERVISOR: {
        EventType.TASK_ASSIGNED: ("assigning", "assign"),
        EventType.TASK_REWORK_REQUESTED: ("reviewing", "rework"),
        EventType.TASK_ACCEPTED: ("reviewing", "accept"),
        EventType.TASK_FAILED: ("reviewing", "review"),
    },
    Role.WORKER: {
        EventType.TASK_ACCEPTED: ("celebrating", None),
        EventType.WORKER_EXECUTION_FAILED: ("confused", None),
    },
}


@dataclass(frozen=True)
class Waiting:
    task_id: str
    since: datetime


@dataclass(frozen=True)
class Scene:
    seats: Sequence[Binding]  # oldest first
    live: Sequence[Execution] = ()  # oldest first
    recent: Iterable[Event] = ()
    waiting: Mapping[str, Waiting] = field(default_factory=dict)  # by seat: the oldest task that waits for it


@dataclass(frozen=True)
class Actor:
    role: Role
    seat: Binding | None
    state: str
    activity: str | None = None
    task_id: str | None = None
    since: datetime | None = None
    execution: Execution | None = None
    gesture: Event | None = None
    remaining_ms: int | None = None


def project(scene: Scene, now: datetime) -> list[Actor]:
    gestures: dict[str | None, Event] = {}
    for event in sorted(scene.recent, key=lambda event: event.seq):
        if event.type in GESTURES[Role.WORKER]:
            gestures[event.payload.get("worker_binding_id")] = event
        if event.actor_role and event.type in GESTURES[Role(event.actor_role)]:
            gestures[event.actor_id] = event
    working = {execution.worker_id: execution for execution in reversed(scene.live)}

    def cast(seat: Binding) -> Actor:
        role = Role(seat.role_type)
        if run := working.get(seat.pk):
            state, activity = ("sleeping", None) if run.state == ExecutionState.PAUSED else ("working", "execute")
            return Actor(role, seat, state, activity, run.task_id, run.started_at, run)
        if (event := gestures.get(seat.pk)) and (left := min(event.created_at + GESTURE - now, GESTURE)) > timedelta():
            remaining = -(-left // timedelta(milliseconds=1))
            return Actor(
                role, seat, *GESTURES[role][event.type], event.target_id, event.created_at, None, event, remaining
            )
        if waiting := scene.waiting.get(seat.pk):
            state, activity = ("reviewing", "review") if role is Role.SUPERVISOR else ("waiting", None)
            return Actor(role, seat, state, activity, waiting.task_id, waiting.since)
        return Actor(role, seat, "idle")

    first = {seat.role_type: seat for seat in reversed(scene.seats)}
    leads = [cast(first[role]) if role in first else Actor(role, None, "absent") for role in Role]
    return leads + [cast(seat) for seat in scene.seats if seat is not first[seat.role_type]]
