from enum import auto

from governance.rules.errors import Word
from governance.rules.states import Decision


class EventType(Word):
    KINGDOM_CREATED = auto()
    TERRITORY_CREATED = auto()
    TERRITORY_UPDATED = auto()
    TERRITORY_ARCHIVED = auto()
    TERRITORY_RESTORED = auto()
    ROLE_BOUND = auto()
    ROLE_UPDATED = auto()
    ROLE_RETIRED = auto()
    TOKEN_CREATED = auto()
    TOKEN_REVOKED = auto()
    TASK_PLANNED = auto()
    TASK_ASSIGNED = auto()
    TASK_REASSIGNED = auto()
    TASK_ACCEPTED = auto()
    TASK_REWORK_REQUESTED = auto()
    TASK_FAILED = auto()
    TASK_ABANDONED = auto()
    TASK_RERUN = auto()
    TASK_UPDATED = auto()
    TASK_PARENT_SET = auto()
    TASK_NOT_RESTARTED = auto()
    PERMISSION_CONFIRMED = auto()
    PERMISSION_REARMED = auto()
    WORKER_HELD = auto()
    WORKER_RELEASED = auto()
    EVIDENCE_REQUESTED = auto()
    EVIDENCE_RECORDED = auto()
    REVIEW_LEFT_TO_A_PERSON = auto()
    LANDING_REQUESTED = auto()
    LANDING_COMPLETED = auto()
    LANDING_BLOCKED = auto()
    LANDING_FOLLOWED_UP = auto()
    TASK_MOVED = auto()
    TASK_ARCHIVED = auto()
    TASK_RESTORED = auto()
    TASK_DELETED = auto()
    TASK_SETTLED = auto()
    DEPENDENCIES_CHANGED = auto()
    SCHEDULE_SET = auto()
    SCHEDULE_FIRED = auto()
    SCHEDULE_SKIPPED = auto()
    SCHEDULE_FAILED = auto()
    RUN_GROUP_STARTED = auto()
    RUN_GROUP_ENDED = auto()
    TEAM_MESSAGE_SENT = auto()
    RUNNER_DRAINED = auto()
    TASK_IMPORTED = auto()
    IMPORT_COMPLETED = auto()
    EXTENSION_UPDATED = auto()
    EXTENSION_WROTE = auto()
    EXTENSION_ACTED = auto()
    EXTENSION_FAILED = auto()
    EXTENSION_RECOVERED = auto()
    PERSON_ADDED = auto()
    PERSON_UPDATED = auto()
    PERSON_REMOVED = auto()
    BRANCH_CREATED = auto()
    WORKER_EXECUTION_STARTED = auto()
    WORKER_EXECUTION_FAILED = auto()
    WORKER_RESULT_SUBMITTED = auto()
    SESSION_STARTED = auto()
    SESSION_RUNNING = auto()
    SESSION_PAUSED = auto()
    SESSION_RESUMED = auto()
    SESSION_STOPPED = auto()
    SESSION_FAILED = auto()


VERDICT_EVENTS = {
    Decision.ACCEPT: EventType.TASK_ACCEPTED,
    Decision.REWORK: EventType.TASK_REWORK_REQUESTED,
    Decision.FAIL: EventType.TASK_FAILED,
}

RECLAIMED = "reclaimed-on-load"
