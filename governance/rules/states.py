"""The two state machines. Managers, triggers and buttons are all derived from these tables."""

from enum import StrEnum, auto

from governance.rules.errors import Word


class Role(Word):
    OWNER = auto()
    CHANCELLOR = auto()
    SUPERVISOR = auto()
    WORKER = auto()


PEOPLES_ROLES = (Role.OWNER, Role.CHANCELLOR, Role.SUPERVISOR)


class TerritoryStatus(Word):
    ACTIVE = auto()
    ARCHIVED = auto()


class TaskStatus(Word):
    CREATED = auto()
    ASSIGNED = auto()
    RUNNING = auto()
    REVIEW = auto()
    DONE = auto()
    FAILED = auto()


class ExecutionState(Word):
    STARTING = auto()
    RUNNING = auto()
    PAUSED = auto()
    COMPLETED = auto()
    FAILED = auto()
    ABORTED = auto()


class Outcome(Word):
    COMPLETED = auto()
    FAILED = auto()
    BLOCKED = auto()


class Decision(Word):
    ACCEPT = auto()
    REWORK = auto()
    FAIL = auto()


class Landing(StrEnum):
    PENDING = "pending"
    LANDED = "landed"
    BLOCKED = "blocked"
    KEPT = "kept"


class Lane(StrEnum):
    """A column of the board."""

    BACKLOG = "backlog"
    TODO = "todo"
    RUNNING = "running"
    REVIEW = "review"
    DONE = "done"
    FAILED = "failed"

    @classmethod
    def of(cls, status: str, *, backlog: bool) -> "Lane":
        if status in UNSTARTED:
            return cls.BACKLOG if backlog else cls.TODO
        return cls(status.lower())


class Shelf(StrEnum):
    """Where a task is that no column shows."""

    ARCHIVED = "archived"
    DELETED = "deleted"


class RunState(StrEnum):
    """How a run group stands."""

    RUNNING = "running"
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


class Firing(StrEnum):
    """What came of a schedule's due time."""

    STARTED = "started"
    SKIPPED = "skipped"
    FAILED = "failed"


VERDICTS = {Decision.ACCEPT: TaskStatus.DONE, Decision.REWORK: TaskStatus.RUNNING, Decision.FAIL: TaskStatus.FAILED}

TASK_MOVES: dict[TaskStatus, tuple[TaskStatus, ...]] = {
    TaskStatus.CREATED: (TaskStatus.ASSIGNED,),
    TaskStatus.ASSIGNED: (TaskStatus.RUNNING,),
    TaskStatus.RUNNING: (TaskStatus.REVIEW, TaskStatus.FAILED),
    TaskStatus.REVIEW: tuple(VERDICTS.values()),
    TaskStatus.DONE: (),
    TaskStatus.FAILED: (),
}

_CUT_SHORT = (ExecutionState.FAILED, ExecutionState.ABORTED)

EXECUTION_MOVES: dict[ExecutionState, tuple[ExecutionState, ...]] = {
    ExecutionState.STARTING: (ExecutionState.RUNNING, ExecutionState.PAUSED, *_CUT_SHORT),
    ExecutionState.RUNNING: (ExecutionState.PAUSED, ExecutionState.COMPLETED, *_CUT_SHORT),
    ExecutionState.PAUSED: (ExecutionState.RUNNING, ExecutionState.STARTING, *_CUT_SHORT),
    ExecutionState.COMPLETED: (),
    ExecutionState.FAILED: (),
    ExecutionState.ABORTED: (),
}

LIVE = tuple(state for state, moves in EXECUTION_MOVES.items() if moves)
FINAL = tuple(status for status, moves in TASK_MOVES.items() if not moves)
UNSTARTED = (TaskStatus.CREATED, TaskStatus.ASSIGNED)
