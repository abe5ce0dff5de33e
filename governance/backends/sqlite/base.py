"""Django's SQLite backend, with writers that take turns.

SQLite's own busy wait sleeps and retries, so some writers starve. An flock queues them in the kernel, across threads
and processes. It also keeps a checkpoint from racing a write, which can corrupt the log before SQLite 3.51.3.
"""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from django.db.backends.sqlite3 import base

from governance.backends import Guard, named
from governance.backends.sqlite import search


class DatabaseWrapper(base.DatabaseWrapper):
    read_only = is_shared = False
    differs, hidden_keys = "IS NOT", ("rowid",)
    _has_turn = False

    @cached_property
    def _turnstile(self) -> BinaryIO:
        path = Path(f"{self.settings_dict['NAME']}-turn")
        path.touch(0o600)
        return path.open("rb", buffering=0)

    def _start_transaction_under_autocommit(self) -> None:
        if self.read_only:
            self.cursor().execute("BEGIN DEFERRED")
            return
        fcntl.flock(self._turnstile, fcntl.LOCK_EX)
        self._has_turn = True
        try:
            self.cursor().execute("BEGIN IMMEDIATE")
        except BaseException:
            self._end_turn()
            raise

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)

    def commit(self) -> None:
        super().commit()  # if this fails, `atomic` rolls back, and that ends the turn
        self._end_turn()

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._end_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def triggers_for(self, guards: list[Guard], counting: dict[str, str]) -> dict[str, list[str]]:
        definitions = [
            (table, f"BEFORE {statement} ON governance_{table} WHEN {breach} BEGIN SELECT RAISE(ABORT, '{rule}'); END")
            for table, statement, breach, rule in guards
        ]
        definitions += [
            ("count", f"AFTER {when} ON governance_task BEGIN {steps} END") for when, steps in counting.items()
        ]
        definitions += [("search", each) for each in search.TRIGGERS]
        triggers = {named(*each): [f"CREATE TRIGGER {named(*each)} {each[1]}"] for each in definitions}
        return {search.TABLE: search.BUILD, **triggers}

    def triggers_present(self) -> dict[str, str]:
        with self.cursor() as cursor:
            ours = "type = 'trigger' AND name GLOB 'ledger_*' OR name = %s"
            cursor.execute(f"SELECT name, type FROM sqlite_master WHERE {ours}", [search.TABLE])
            return {name: f"DROP {kind} {name}" for name, kind in cursor.fetchall()}

    def may_hold(self, words: list[str]) -> list[str] | None:
        with self.cursor() as cursor:
            return search.candidates(cursor, words)

    def lift_triggers(self, lifted: bool) -> bool:
        return False

    def announce(self, words: str) -> None:
        """There is no other machine."""

    def announcements(self) -> Iterator[str]:
        yield from ()

    def leads(self, duty: str) -> bool:
        return True

    def damage(self) -> Iterator[str]:
        with self.cursor() as cursor:
            cursor.execute("PRAGMA integrity_check(5)")
            yield from (f"The database file is damaged: {found}." for (found,) in cursor.fetchall() if found != "ok")

    def back_up(self, path: Path) -> None:
        self.ensure_connection()
        with self.wrap_database_errors, closing(sqlite3.connect(path)) as copy:
            self.connection.backup(copy)  # in one step, so at one revision
            copy.execute("PRAGMA journal_mode = DELETE")

    def restore(self, path: Path) -> None:
        with (
            self.wrap_database_errors,
            closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as copy,
        ):
            if (found := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(found)
            copy.execute("SELECT count(*) FROM governance_event")
            self.ensure_connection()
            copy.backup(self.connection)
