"""How an execution can end: with a claim, a failure or an interruption."""

from dataclasses import dataclass

from governance.rules.states import Outcome
from governance.rules.text import TEXT_LIMIT, flaw

LIST_LIMIT = 1000
TAKEN = "Your claim is handed in. Stop now."
NOT_TAKEN = "The claim was not taken: {}. Call submit_claim again."

CLAIM_SCHEMA = {
    "type": "object",
    "properties": {
        "outcome": {"type": "string", "enum": list(Outcome), "description": "COMPLETED only if all of it is done."},
        "summary": {"type": "string", "description": "What you did and how you checked it, or what stopped you."},
        "artifacts": {"type": "array", "items": {"type": "string"}, "description": "Files you made or changed."},
        "risks": {"type": "array", "items": {"type": "string"}, "description": "What a reviewer should doubt."},
    },
    "required": ["outcome", "summary"],
}


@dataclass(frozen=True)
class Claimed:
    outcome: Outcome
    summary: str
    artifacts: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failed:
    """The worker ran and gave no valid claim. The task fails with it."""

    detail: str


@dataclass(frozen=True)
class Interrupted:
    """Something other than the worker ended the attempt. The task can be started again."""

    reason: str
    detail: str


Ending = Claimed | Failed | Interrupted


class MalformedClaim(ValueError):
    pass


def read_claim(raw: object) -> Claimed:
    if not isinstance(raw, dict):
        raise MalformedClaim("a claim must be a JSON object")
    if raw.get("outcome") not in list(Outcome):
        raise MalformedClaim(f"outcome must be one of {', '.join(Outcome)}")
    if problem := flaw(raw.get("summary")):
        raise MalformedClaim(f"summary {problem}")
    if not (summary := raw["summary"].strip()):
        raise MalformedClaim("summary must not be blank")
    return Claimed(
        Outcome(raw["outcome"]), summary, _texts("artifacts", raw.get("artifacts")), _texts("risks", raw.get("risks"))
    )


def _texts(name: str, raw: object) -> tuple[str, ...]:
    if raw is None:
        return ()
    if not isinstance(raw, list) or len(raw) > LIST_LIMIT:
        raise MalformedClaim(f"{name} must be a list of at most {LIST_LIMIT:,} texts")
    for item in raw:
        if problem := flaw(item):
            raise MalformedClaim(f"each of {name} {problem}")
    if sum(map(len, raw)) > TEXT_LIMIT:
        raise MalformedClaim(f"{name} must be at most {TEXT_LIMIT:,} characters in all")
    return tuple(item.strip() for item in raw if item.strip())
