"""What the host sees for itself about a claim."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple


class Verdict(StrEnum):
    UNVERIFIED = "unverified"
    PENDING = "pending"
    CONTRADICTED = "contradicted"
    SUSPECT = "suspect"
    SUPPORTED = "supported"


DOUBTFUL = (Verdict.CONTRADICTED, Verdict.SUSPECT)  # to accept one of these is an override


@dataclass(frozen=True)
class Check:
    name: str
    command: str
    report: str | None = None
    hidden: bool = False
    timeout_seconds: float = 900


class Tally(NamedTuple):
    total: int
    failed: int
    skipped: int

    @property
    def ran(self) -> int:
        return self.total - self.skipped


@dataclass(frozen=True)
class Result:
    """One run of one check."""

    exit_code: int | None
    duration_ms: int
    output: str
    trouble: str | None = None  # why it gave no answer of its own
    tally: Tally | None = None
    tests: dict[str, str] = field(default_factory=dict)  # from a JUnit report: passed, failed or skipped, by name

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def failed_tests(self) -> list[str]:
        return sorted(name for name, fate in self.tests.items() if fate == "failed")

    @classmethod
    def stored(cls, fields: dict[str, Any]) -> "Result":
        return replace(cls(**fields), tally=fields["tally"] and Tally(*fields["tally"]))


Results = dict[Check, Result]


class Change(NamedTuple):
    path: str
    status: str  # A, M, D or T, as git has it
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str

    @property
    def word(self) -> str:
        return {"A": "added", "D": "deleted"}.get(self.status, "changed")


class Flag(NamedTuple):
    kind: str
    path: str | None
    message: str
