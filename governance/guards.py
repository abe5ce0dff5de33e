"""The rules that constraints cannot hold, as triggers, so that raw SQL obeys them too.

SQLite drops a table's triggers when a migration rebuilds it, and cannot rebuild a table that another's trigger names.
So they live outside the migrations: removed before each run of them, and put back after it and at every start.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

from django.db import connection, transaction

from governance.backends import Guard, backend
from governance.rules.events import VERDICT_EVENTS
from governance.rules.states import EXECUTION_MOVES, TASK_MOVES, VERDICTS

# INSERT OR REPLACE deletes the rows it clashes with and fires no delete trigger, so clashes are refused beforehand.
UNIQUE_KEYS = {
    "kingdom": ["TRUE"],
    "binding": ["id = NEW.id", "role_type = 'OWNER' AND NEW.role_type = 'OWNER'"],
    "territory": ["id = NEW.id", "name = NEW.name"],
    "task": ["id = NEW.id"],
    "execution": ["id = NEW.id", "task_id = NEW.task_id AND (attempt_no = NEW.attempt_no OR ended_at IS NULL)"],
    "claim": ["id = NEW.id", "task_id = NEW.task_id AND attempt_no >= NEW.attempt_no"],
    "evidence": ["claim_id = NEW.claim_id"],
    "review": ["event_id = NEW.event_id", "claim_id = NEW.claim_id"],
}
FIXED_COLUMNS = {
    "binding": ["id", "role_type"],
    "territory": ["id"],
    "task": ["id", "imported_as"],
    "evidence": ["claim_id"],
    "execution": ["id", "task_id", "attempt_no", "worker_id"],
}
RECOUNT = (
    "DELETE FROM governance_lanecount",
    "INSERT INTO governance_lanecount (territory_id, lane, tasks) "
    "SELECT territory_id, lane, count(*) FROM governance_task GROUP BY 1, 2",
)


def _listed(pairs: Iterable[tuple[str, str]]) -> str:
    return "(" + ", ".join(f"'{left}>{right}'" for left, right in pairs) + ")"


def _illegal_move(column: str, moves: Mapping[Any, Iterable[str]]) -> str:
    legal = _listed((source, target) for source, targets in moves.items() for target in targets)
    return f"NEW.{column} != OLD.{column} AND (OLD.{column} || '>' || NEW.{column}) NOT IN {legal}"


def _rules() -> Iterator[Guard]:
    differs, hidden_keys = backend().differs, backend().hidden_keys
    for table in [*UNIQUE_KEYS, "event"]:
        yield table, "DELETE", "TRUE", f"a {table} is never deleted"
    for table in ("claim", "review", "event"):
        yield table, "UPDATE", "TRUE", f"a {table} never changes"
    for table, keys in UNIQUE_KEYS.items():
        keys = [*keys, *(f"{key} = NEW.{key}" for key in hidden_keys)]
        clash = " OR ".join(f"EXISTS (SELECT 1 FROM governance_{table} WHERE {key})" for key in keys)
        yield table, "INSERT", clash, f"a {table} is never replaced"
    for table, columns in FIXED_COLUMNS.items():
        changed = " OR ".join(f"NEW.{column} {differs} OLD.{column}" for column in [*columns, *hidden_keys])
        yield table, "UPDATE", changed, f"a {table} keeps its identity"

    next_seq = "(SELECT coalesce(max(seq), 0) + 1 FROM governance_event)"
    yield "event", "INSERT", f"NEW.seq != {next_seq}", "the log has no gaps"

    yield "task", "INSERT", "NEW.status != 'CREATED'", "a task begins as CREATED"
    yield "task", "UPDATE", _illegal_move("status", TASK_MOVES), "illegal task transition"
    newest_claim = "(SELECT id FROM governance_claim WHERE task_id = OLD.id ORDER BY attempt_no DESC LIMIT 1)"
    yield (
        "task",
        "UPDATE",
        f"""NEW.latest_claim_id {differs} OLD.latest_claim_id AND NEW.latest_claim_id {differs} {newest_claim}""",
        "a task points at its own latest claim",
    )
    yield (
        "task",
        "UPDATE",
        f"""NEW.status = 'REVIEW' AND OLD.status != 'REVIEW' AND ({newest_claim} IS NULL
            OR EXISTS (SELECT 1 FROM governance_review WHERE claim_id = {newest_claim}))""",
        "only a new claim puts a task in REVIEW",
    )
    yield (
        "task",
        "UPDATE",
        f"""OLD.status = 'REVIEW' AND NEW.status != 'REVIEW' AND NOT EXISTS (
            SELECT 1 FROM governance_review
            WHERE claim_id = {newest_claim} AND decision || '>' || NEW.status IN {_listed(VERDICTS.items())})""",
        "only a verdict on the latest claim takes a task out of REVIEW",
    )

    task_not_running = f"(SELECT status FROM governance_task WHERE id = NEW.task_id) {differs} 'RUNNING'"
    yield "execution", "INSERT", f"NEW.state != 'STARTING' OR {task_not_running}", "a running task starts executions"
    yield "execution", "UPDATE", "OLD.ended_at IS NOT NULL", "a finished execution never changes"
    yield "execution", "UPDATE", _illegal_move("state", EXECUTION_MOVES), "illegal execution transition"

    yield (
        "claim",
        "INSERT",
        f"""{task_not_running} OR NOT EXISTS (
            SELECT 1 FROM governance_execution WHERE task_id = NEW.task_id AND attempt_no = NEW.attempt_no
            AND (worker_id = NEW.worker_id OR (NEW.by_lead AND lead_id IS NOT NULL)) AND state = 'COMPLETED')""",
        "a claim comes from a completed execution of a running task",
    )
    yield (
        "review",
        "INSERT",
        f"""NOT EXISTS (
            SELECT 1 FROM governance_claim claim, governance_task task, governance_binding seat, governance_event event
            WHERE claim.id = NEW.claim_id AND task.id = claim.task_id AND seat.id = NEW.reviewer_id
            AND event.seq = NEW.event_id AND task.status = 'REVIEW' AND task.latest_claim_id = claim.id
            AND seat.role_type = 'SUPERVISOR' AND seat.retired_at IS NULL AND seat.id != claim.worker_id
            AND event.target_id = task.id AND event.actor_id = seat.id
            AND NEW.decision || '>' || event.type IN {_listed(VERDICT_EVENTS.items())})""",
        "a verdict is a logged act of a Supervisor on the claim under review",
    )
    yield (
        "review",
        "INSERT",
        """NEW.decision = 'ACCEPT' AND NOT EXISTS (SELECT 1 FROM governance_evidence WHERE claim_id = NEW.claim_id
            AND verdict != 'pending' AND (verdict IN ('contradicted', 'suspect')) = NEW.override)""",
        "an ACCEPT waits for the evidence, and says if it overrides it",
    )
    judged = "EXISTS (SELECT 1 FROM governance_review WHERE claim_id = OLD.claim_id)"
    yield "evidence", "UPDATE", f"OLD.verdict != 'pending' AND {judged}", "evidence that was judged never changes"


def _counting() -> dict[str, str]:
    count = (
        "INSERT INTO governance_lanecount (territory_id, lane, tasks) VALUES ({0}.territory_id, {0}.lane, {1}) "
        "ON CONFLICT (territory_id, lane) DO UPDATE SET tasks = governance_lanecount.tasks + {1};"
    )
    return {
        "INSERT": count.format("NEW", 1),
        "UPDATE OF lane, territory_id": count.format("OLD", -1) + count.format("NEW", 1),
    }


def _wanted() -> dict[str, list[str]]:
    return backend().triggers_for(list(_rules()), _counting())


def remove() -> None:
    with transaction.atomic():
        _run(backend().triggers_present().values())


def install() -> None:
    if not are_in_place():
        with transaction.atomic():
            remove()
            _run([*chain(*_wanted().values()), *RECOUNT])


@contextmanager
def lifted() -> Iterator[None]:
    """For an import's transaction. No other connection ever sees the ledger without its triggers."""
    assert connection.in_atomic_block
    if backend().lift_triggers(True):
        yield
        backend().lift_triggers(False)
        _run(RECOUNT)
    else:
        remove()
        yield
        install()


def are_in_place() -> bool:
    return backend().triggers_present().keys() == _wanted().keys()


def _run(statements: Iterable[str]) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
