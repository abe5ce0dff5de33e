"""dsh-kingdom's `kingdom.db`, of 0.2 and 0.3."""

import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings

from governance.importers.source import Report, Row, Source, Values, arrival, cleaned, derived_id, unfit
from governance.models import Binding, Claim, Event, Evidence, Execution, Kingdom, Review, Task, Territory
from governance.rules.events import VERDICT_EVENTS
from governance.rules.evidence.facts import Verdict
from governance.rules.states import LIVE, Decision, ExecutionState, Role, TaskStatus
from governance.rules.text import storable

FORMAT = CALLER = "dsh-kingdom"
COLUMNS = {
    "kingdoms": "kingdom_id name created_at owner_id owner_name schema_version",
    "territories": "territory_id kingdom_id name workspace_path summary supervisor_binding_id status created_at",
    "role_bindings": "binding_id kingdom_id role_type role_name runtime_type session_id principal_id created_at "
    "updated_at",
    "tasks": "task_id territory_id parent_task_id title description assigned_binding_id status acceptance_criteria "
    "result_summary created_at updated_at",
    "events": "event_id kingdom_id event_type actor_role actor_id target_type target_id payload_json created_at seq",
    "worker_results": "result_id task_id attempt_no worker_binding_id session_id outcome result_json created_at",
    "executions": "execution_id task_id attempt_no worker_binding_id session_id state detail started_at heartbeat_at "
    "ended_at pause_requested_at",
}
LATER_TABLES = ("worker_results", "executions")
MAY_BE_UNFIT = re.compile(r"\\u|\d{19}|\de\+")
LISTS = ("artifacts", "risks")
DECISIONS = {kind.value: decision for decision, kind in VERDICT_EVENTS.items()}
UNCHECKED = {"verdict": Verdict.UNVERIFIED, "summary": "The claim was imported, so nothing was checked."}


@contextmanager
def read(path: Path, report: Report) -> Iterator[Source]:
    with (
        tempfile.TemporaryDirectory(dir=settings.KINGDOM_HOME / "imports") as folder,
        closing(sqlite3.connect(_copied(path.resolve(), Path(folder)))) as db,
    ):
        db.row_factory, db.text_factory = sqlite3.Row, lambda raw: storable(raw.decode(errors="replace"))
        yield Reader(db, report).source()


def _copied(path: Path, folder: Path) -> Path:
    """SQLite writes beside a database even to read it, so only a copy is ever opened."""
    parts = {suffix: Path(f"{path}{suffix}") for suffix in ("", "-wal", "-journal")}

    def look() -> dict[str, tuple[int, int]]:
        return {key: (part.stat().st_size, part.stat().st_mtime_ns) for key, part in parts.items() if part.exists()}

    for suffix in (before := look()):
        shutil.copyfile(parts[suffix], folder / f"copy{suffix}")
    if look() != before:
        raise unfit("The database changed while it was read. Stop dsh, and try again.")
    return folder / "copy"


def _object(text: str | None) -> Values:
    try:
        found = json.loads(text or "{}", parse_constant=str)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        return {"text": text}
    return cleaned(found) if MAY_BE_UNFIT.search(text or "") else found


class Reader:
    def __init__(self, db: sqlite3.Connection, report: Report) -> None:
        self._db, self._report = db, report
        self._seats: dict[str, str] = {}  # id: role
        self._unknown_worker: str | None = None

    def _all(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self._db.execute(query, values).fetchall()

    def source(self) -> Source:
        if (damage := self._all("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise sqlite3.DatabaseError(damage)
        self._prepare()
        counts = [self._all(f"SELECT count(*) FROM {table}")[0][0] for table in COLUMNS]
        return Source(FORMAT, sum(counts) + 2 * counts[-2], self._rows())

    def _prepare(self) -> None:
        """Brings the copy to the layout of 0.3, with the indexes that reading it task by task needs."""
        tables = {row[0] for row in self._all("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if COLUMNS.keys() - tables - set(LATER_TABLES):
            raise unfit("This SQLite database is not dsh-kingdom's: it lacks its tables.")
        if len(realms := self._all("SELECT * FROM kingdoms")) != 1:
            raise unfit(f"The database holds {len(realms)} kingdoms, and must hold one.")
        if (version := dict(realms[0]).get("schema_version", 1)) != 1:
            raise unfit(f"A newer dsh-kingdom wrote this database (schema {version}). Kingdom reads 0.2 and 0.3.")
        for table in sorted(tables - COLUMNS.keys() - {"sqlite_sequence", "sqlite_stat1"}):
            self._report.note("These tables and columns are unknown, and were left out.", table)
        self._db.execute("PRAGMA synchronous = OFF")
        for table, known in COLUMNS.items():
            if table not in tables:
                self._db.execute(f"CREATE TABLE {table} ({', '.join(known.split())})")
            present = {row["name"] for row in self._all(f"PRAGMA table_info({table})")}
            for column in sorted(present - set(known.split())):
                self._report.note("These tables and columns are unknown, and were left out.", f"{table}.{column}")
            if table == "events" and "seq" not in present:
                self._db.execute("ALTER TABLE events ADD COLUMN seq")
        self._db.execute("CREATE INDEX import_by_target ON events (target_id, seq)")
        for table in LATER_TABLES:
            self._db.execute(f"CREATE INDEX import_{table} ON {table} (task_id, attempt_no)")
            for row in self._all(f"SELECT task_id FROM {table} WHERE task_id NOT IN (SELECT task_id FROM tasks)"):
                self._report.note("Attempts whose task is missing were left out.", row[0])

    def _rows(self) -> Iterator[Row]:
        realm = self._all("SELECT * FROM kingdoms")[0]
        yield Kingdom, _renamed(realm, "name owner_id owner_name created_at", id="kingdom_id")
        for row in self._all("SELECT * FROM role_bindings ORDER BY created_at, rowid"):
            self._seats[row["binding_id"]] = row["role_type"]
            # Here a Supervisor with a runtime is an agent that gives verdicts by itself.
            runtime = {"runtime_type": "dsh"} if row["role_type"] == Role.WORKER else {}
            yield Binding, _renamed(row, "role_type role_name session_id created_at", id="binding_id") | runtime
        if Role.OWNER not in self._seats.values():
            owner = {"id": realm["owner_id"], "role_type": Role.OWNER, "role_name": f"Owner-{realm['owner_name']}"}
            yield Binding, owner | {"created_at": realm["created_at"]}
        for row in self._all("SELECT * FROM territories ORDER BY created_at, rowid"):
            governor = self._seat(row["supervisor_binding_id"], Role.SUPERVISOR)
            values = _renamed(row, "name workspace_path summary status created_at", id="territory_id")
            yield Territory, values | {"supervisor_binding_id": governor}
        for row in self._db.execute("SELECT rowid, * FROM events ORDER BY seq, rowid"):
            values = _renamed(row, "actor_role actor_id created_at", seq="rowid", id="event_id", type="event_type")
            target = {"target_type": row["target_type"] or "", "target_id": row["target_id"] or ""}
            yield Event, values | target | {"caller": CALLER, "payload": _object(row["payload_json"])}
        query = """SELECT task.*, parent.territory_id AS parents_territory FROM tasks task
            LEFT JOIN tasks parent ON parent.task_id = task.parent_task_id ORDER BY task.rowid"""
        for row in self._db.execute(query):
            yield from self._task(row)
        if self._unknown_worker:
            lost = {"id": self._unknown_worker, "role_type": Role.WORKER, "role_name": "Unknown Worker"}
            yield Binding, lost | dict.fromkeys(["created_at", "retired_at"], realm["created_at"])

    def _seat(self, seat_id: object, role: Role) -> Any:
        return seat_id if isinstance(seat_id, str) and self._seats.get(seat_id) == role else None

    def _worker(self, task: sqlite3.Row, seat_id: str | None = None) -> str:
        if found := self._seat(seat_id, Role.WORKER) or self._seat(task["assigned_binding_id"], Role.WORKER):
            return str(found)
        self._report.note("Work whose Worker is missing was put to a retired seat.", task["title"])
        self._unknown_worker = derived_id(FORMAT, "unknown worker")
        return self._unknown_worker

    def _task(self, row: sqlite3.Row) -> Iterator[Row]:
        task_id, status = row["task_id"], TaskStatus(row["status"])
        runs = self._all("SELECT * FROM executions WHERE task_id = ? ORDER BY attempt_no", task_id)
        claims = self._all("SELECT * FROM worker_results WHERE task_id = ? ORDER BY attempt_no", task_id)
        events = self._all("SELECT rowid, * FROM events WHERE target_id = ? ORDER BY seq, rowid", task_id)
        first, last = (events[0]["rowid"], events[-1]["rowid"]) if events else (task_id, task_id)
        if not events:
            yield arrival(task_id, row["created_at"], CALLER, {"title": row["title"]})
        if status is TaskStatus.REVIEW and not claims:
            status = TaskStatus.RUNNING
            self._report.note("Tasks that were in review with no claim arrive as running.", row["title"])
        if row["parent_task_id"] and row["parents_territory"] != row["territory_id"]:
            self._report.note("Tasks whose parent is missing or cannot hold them now stand alone.", row["title"])
        yield (
            Task,
            _renamed(row, "territory_id title description acceptance_criteria created_at updated_at", id="task_id")
            | {
                "status": status,
                "imported_as": status,
                "parent_id": row["parent_task_id"] if row["parents_territory"] == row["territory_id"] else None,
                "worker_id": None if status is TaskStatus.CREATED else self._worker(row),
                "latest_claim_id": claims[-1]["result_id"] if claims else None,
                "latest_execution_id": runs[-1]["execution_id"] if runs else None,
                "created_seq": first,
                "changed_seq": last,
            },
        )
        supervisor = next(filter(None, (self._seat(event["actor_id"], Role.SUPERVISOR) for event in events)), None)
        for run in runs:
            values = _renamed(run, "task_id attempt_no session_id detail started_at heartbeat_at", id="execution_id")
            state, ended_at = ExecutionState(run["state"]), run["ended_at"] or run["heartbeat_at"] or run["started_at"]
            if state in LIVE and not (run is runs[-1] and status is TaskStatus.RUNNING):
                state = ExecutionState.ABORTED
            yield (
                Execution,
                values
                | {
                    "state": state,
                    "ended_at": None if state in LIVE else ended_at,
                    "worker_id": self._worker(row, run["worker_binding_id"]),
                    "supervisor_id": supervisor,
                    "executor": "dsh",
                    "permission": "",
                    "created_seq": first,
                },
            )
        yield from self._claims(row, claims, {run["attempt_no"]: run["execution_id"] for run in runs}, events)

    def _claims(
        self, task: sqlite3.Row, claims: list[sqlite3.Row], runs: dict[int, str], events: list[sqlite3.Row]
    ) -> Iterator[Row]:
        verdicts = [(each, _object(each["payload_json"])) for each in events if each["event_type"] in DECISIONS]
        for claim in claims:
            said, claim_id = _object(claim["result_json"]), claim["result_id"]
            yield (
                Claim,
                _renamed(claim, "task_id attempt_no session_id outcome created_at", id="result_id")
                | {name: [*map(str, said[name])] if type(said.get(name)) is list else [] for name in LISTS}
                | {
                    "summary": str(said.get("summary") or said.get("text") or ""),
                    "execution_id": runs.get(claim["attempt_no"]),
                    "is_first": claim is claims[0],
                    "worker_id": self._worker(task, claim["worker_binding_id"]),
                },
            )
            yield Evidence, UNCHECKED | {"claim_id": claim_id, "proven": False, "flags": []}
            given = [pair for pair in verdicts if pair[1].get("reviewed_attempt_no") == claim["attempt_no"]]
            if given and not (claim is claims[-1] and task["status"] == TaskStatus.REVIEW):
                yield from self._review(claim_id, *given[-1])

    def _review(self, claim_id: str, event: sqlite3.Row, told: Values) -> Iterator[Row]:
        """Only a verdict that the source itself logged."""
        decision, reason = DECISIONS[event["event_type"]], str(told.get("reason") or "")
        if reviewer := self._seat(told.get("reviewer_binding_id") or event["actor_id"], Role.SUPERVISOR):
            values = {"claim_id": claim_id, "reviewer_id": reviewer, "decision": decision}
            values["reason"] = None if decision is Decision.ACCEPT and not reason else reason
            yield Review, values | _renamed(event, "created_at", event_id="rowid")


def _renamed(row: sqlite3.Row, same: str, **names: str) -> Values:
    return {name: row[name] for name in same.split()} | {name: row[theirs] for name, theirs in names.items()}
