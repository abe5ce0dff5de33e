from enum import StrEnum, auto


class Word(StrEnum):
    """A word of the contract, spelled as its name."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name


class Code(Word):
    KINGDOM_NOT_INITIALIZED = auto()
    ROLE_BINDING_MISSING = auto()
    UNAUTHORIZED_PRINCIPAL = auto()
    INVALID_INPUT = auto()
    INVALID_DECISION = auto()
    REASON_REQUIRED = auto()
    NAME_TAKEN = auto()
    TERRITORY_MISSING = auto()
    TERRITORY_AMBIGUOUS = auto()
    TERRITORY_NOT_IN_KINGDOM = auto()
    TERRITORY_ARCHIVED = auto()
    TERRITORY_IN_USE = auto()
    BINDING_NOT_FOUND = auto()
    BINDING_IN_USE = auto()
    WORKER_BINDING_INVALID = auto()
    WORKER_AMBIGUOUS = auto()
    TASK_NOT_FOUND = auto()
    ILLEGAL_TASK_STATE = auto()
    STALE_REVIEW = auto()
    SELF_REVIEW = auto()
    EXECUTION_NOT_FOUND = auto()
    ILLEGAL_EXECUTION_STATE = auto()
    EXECUTOR_UNAVAILABLE = auto()
    WORKER_EXECUTION_FAILED = auto()
    TASK_LOCKED = auto()
    INVALID_PARENT = auto()
    PERMISSION_UNCONFIRMED = auto()
    STALE_CONFIRMATION = auto()
    LIMIT_SPENT = auto()
    EVIDENCE_PENDING = auto()
    OVERRIDE_FORBIDDEN = auto()
    CLAIM_NOT_FOUND = auto()
    DIFF_UNAVAILABLE = auto()
    PERSON_NOT_FOUND = auto()
    TOO_MANY_ATTEMPTS = auto()
    TOKEN_NOT_FOUND = auto()
    SUBTASKS_OPEN = auto()
    INVALID_DEPENDENCY = auto()
    PERMISSION_ABOVE_LEAD = auto()
    RUN_TOO_LARGE = auto()
    IDEMPOTENCY_KEY_REUSED = auto()
    RUNNER_NOT_FOUND = auto()
    IMPORT_REFUSED = auto()
    EXTENSION_NOT_FOUND = auto()
    EXTENSION_UNAVAILABLE = auto()
    EXTENSION_FAILED = auto()


class Refusal(Exception):
    """A command that the rules do not allow. It has changed nothing."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class LedgerViolation(Exception):
    """Code tried to write the ledger past its managers."""
