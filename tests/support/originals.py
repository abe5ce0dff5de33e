"""Files in the formats of dsh-kingdom and dsh-task-board, with invented content."""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

from governance.rules.text import timestamp

TABLES = {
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
# A title, a status, and what became of each attempt.
STORIES = [
    ("修理城门", "DONE", ["REWORK", "ACCEPT"]),
    ("Café <b>menu</b>", "REVIEW", ["claim"]),
    ("Sent back", "RUNNING", ["REWORK"]),
    ("Under way", "RUNNING", ["live"]),
    ("Rejected", "FAILED", ["FAIL"]),
    ("Not started", "CREATED", []),
]
VERDICTS = {"ACCEPT": "TASK_ACCEPTED", "REWORK": "TASK_REWORK_REQUESTED", "FAIL": "TASK_FAILED"}


class OldKingdom:
    """`old` writes the layout of 0.2, which has no executions and no `seq`."""

    def __init__(self, path, *, old=False, folder=None):
        self.db, self.old, self._ticks, self._seqs = sqlite3.connect(path), old, count(), count(1)
        for table, columns in TABLES.items():
            key, *others = columns.removesuffix(" seq" * old).split()
            if not (old and table == "executions"):
                self.db.execute(f"CREATE TABLE {table} ({key} TEXT PRIMARY KEY, {', '.join(others)})")
        self.id = self.add("kingdoms", "Old Realm", self.now(), "the-owner", "elder", 1)
        self.event("KINGDOM_CREATED", None, "kingdom", self.id)
        self.seats = {}
        for role in ("OWNER", "CHANCELLOR", "SUPERVISOR", "WORKER"):
            self.seats[role] = self.add("role_bindings", self.id, role, role.lower(), "dsh", None, None, self.now(), "")
            self.event("ROLE_BOUND", None, "binding", None)
        self.territory = self.add(
            "territories", self.id, "North", folder and str(folder), None, None, "ACTIVE", self.now()
        )

    def now(self):
        return timestamp(datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=next(self._ticks)))

    def add(self, table, *values):
        if not (self.old and table == "executions"):
            self.db.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", [key := str(uuid.uuid4()), *values])
            return key
        return None

    def event(self, kind, role, target_type, target_id, **payload):
        values = self.id, kind, role, self.seats[role] if role else None, target_type, target_id, json.dumps(payload)
        self.add("events", *values, self.now(), *([] if self.old else [next(self._seqs)]))

    def task(self, title, status, attempts, description=None):
        worker, now = self.seats["WORKER"] if attempts else None, self.now()
        task_id = self.add(
            "tasks", self.territory, None, title, description, worker, status, "It works", None, now, now
        )
        self.event("TASK_PLANNED", "CHANCELLOR", "task", task_id, title=title)
        for number, fate in enumerate(attempts, 1):
            state, ended = ("RUNNING", None) if fate == "live" else ("COMPLETED", now)
            run = self.add("executions", task_id, number, worker, None, state, None, now, now, ended, None)
            self.event("SESSION_STARTED", "SUPERVISOR", "execution", run, task_id=task_id)
            self.event("WORKER_EXECUTION_STARTED", "SUPERVISOR", "task", task_id, attempt_no=number)
            if ended:
                said = json.dumps({"summary": f"Round {number} is done", "artifacts": ["notes.md"]})
                self.add("worker_results", task_id, number, worker, None, "COMPLETED", said, now)
                self.event("WORKER_RESULT_SUBMITTED", "WORKER", "task", task_id, attempt_no=number)
                self.event("SESSION_STOPPED", "WORKER", "execution", run, task_id=task_id)
            if fate in VERDICTS:
                reason = None if fate == "ACCEPT" else "缺少测试"
                self.event(VERDICTS[fate], "SUPERVISOR", "task", task_id, reviewed_attempt_no=number, reason=reason)
        return task_id

    def close(self):
        self.db.commit()
        self.db.close()


def kingdom_db(path, **options):
    with closing(OldKingdom(path, **options)) as old:
        old.tasks = {title: old.task(title, *story) for title, *story in STORIES}
    return old


def card(key, status="todo", *results, **more):
    """A result of None is an open execution."""
    runs = [
        {"id": f"{key}-{number}", "startedAt": 1790000000000 + number}
        | ({"endedAt": 1790000060000, "result": result} if result else {})
        for number, result in enumerate(results)
    ]
    times = {"createdAt": 1780000000000, "updatedAt": 1790000060000}
    return (
        {"id": key, "title": f"任务 {key}", "description": "", "prompt": "", "status": status, "executions": runs}
        | times
        | more
    )


def ledger(*cards, schema=4):
    return {"schemaVersion": schema, "revision": 7, "tasks": list(cards), "scheduler": {"timeZone": "Asia/Shanghai"}}
