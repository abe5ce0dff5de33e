"""Django's PostgreSQL backend, with writers that take turns through one advisory lock, as a gap-free log needs."""

import os
import select
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.db.backends.postgresql import base
from psycopg.conninfo import make_conninfo

from governance.backends import OUTAGE, Guard, named

CHANNEL = "kingdom_bells"
# A writer that is frozen or cut off is dropped by the server, or it would hold up every other.
TAKE_A_TURN = "SET LOCAL idle_in_transaction_session_timeout = {}; SELECT pg_advisory_xact_lock(hashtext('kingdom'))"

_one_from_this_process = threading.Lock()  # so that such a process can hold up the others only once


def _is_readable(descriptor: int) -> bool:
    watch = select.poll()
    watch.register(descriptor, select.POLLIN)
    return bool(watch.poll(0))


class DatabaseWrapper(base.DatabaseWrapper):
    read_only = _has_turn = False
    is_shared = True
    differs, hidden_keys = "IS DISTINCT FROM", ()

    def ensure_connection(self) -> None:
        """An idle connection has something to read only if its server has said goodbye."""
        is_idle = self.connection and self.autocommit and not self.in_atomic_block
        if is_idle and (self.connection.closed or _is_readable(self.connection.fileno())):
            self.close()
        super().ensure_connection()

    def close_if_unusable_or_obsolete(self) -> None:
        """This runs outside a request's error handling, and may come to connect."""
        with suppress(*OUTAGE):
            super().close_if_unusable_or_obsolete()

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        if autocommit:
            self._end_turn()
            super().set_autocommit(autocommit)
            return
        if not self.read_only:
            self._has_turn = _one_from_this_process.acquire()
        try:
            super().set_autocommit(autocommit)
            snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            self._ask(snapshot if self.read_only else TAKE_A_TURN.format(settings.KINGDOM_LEASE_SECONDS * 1000 // 3))
        except BaseException:
            self.close()
            raise

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            _one_from_this_process.release()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def _ask(self, statement: str, *values: str) -> list[Any]:
        with self.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall()) if cursor.description else []

    def triggers_for(self, guards: list[Guard], counting: dict[str, str]) -> dict[str, list[str]]:
        bodies: dict[tuple[str, str], str] = defaultdict(str)
        for table, statement, breach, rule in guards:
            for each in [statement, "TRUNCATE"] if statement == "DELETE" else [statement]:
                bodies[table, f"BEFORE {each}"] += f"IF {breach} THEN RAISE '{rule}' USING ERRCODE = '23000'; END IF; "
        bodies |= {("task", f"AFTER {statement}"): steps for statement, steps in counting.items()}
        wanted = {}
        for (table, when), body in bodies.items():
            name, each = named(table, when + body), "STATEMENT" if "TRUNCATE" in when else "ROW"
            wanted[name] = [
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$; "
                f"CREATE TRIGGER {name} {when} ON governance_{table} FOR EACH {each} "
                f"WHEN (current_setting('kingdom.importing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION {name}()"
            ]
        return wanted

    def triggers_present(self) -> dict[str, str]:
        found = self._ask(
            "SELECT proname, EXISTS (SELECT FROM pg_trigger WHERE tgfoid = pg_proc.oid AND tgenabled = 'O') "
            "FROM pg_proc WHERE proname ~ '^ledger_' AND pg_function_is_visible(oid)"
        )
        return {name if fires else f"idle {name}": f"DROP FUNCTION {name} CASCADE" for name, fires in found}

    def lift_triggers(self, lifted: bool) -> bool:
        """Removing them would shut out every reader."""
        self._ask(f"SET LOCAL kingdom.importing = {'on' if lifted else 'off'}")
        self._ask("SET LOCAL idle_in_transaction_session_timeout = '10min'")
        if not lifted:
            self._ask("ANALYZE governance_event, governance_task, governance_execution, governance_claim")
        return True

    def may_hold(self, words: list[str]) -> list[str] | None:
        return None

    def announce(self, words: str) -> None:
        self._ask("SELECT pg_notify(%s, %s)", CHANNEL, words)

    def announcements(self) -> Iterator[str]:
        """For as long as a connection of its own lasts."""
        with self.wrap_database_errors, self.Database.connect(self._address(), autocommit=True) as line:
            line.execute(f"LISTEN {CHANNEL}")
            yield ""
            yield from (each.payload for each in line.notifies())

    def leads(self, duty: str) -> bool:
        return bool(self._ask("SELECT pg_try_advisory_lock(hashtext(%s))", f"kingdom {duty}")[0][0])

    def damage(self) -> Iterator[str]:
        """The server looks after its own files."""
        yield from ()

    def _address(self, **changes: None) -> str:
        given: dict[str, Any] = self.get_connection_params() | changes
        return make_conninfo(**{name: value for name, value in given.items() if type(value) in (str, int)})

    def _tool(self, program: str, *arguments: str) -> None:
        password = {"PGPASSWORD": secret} if (secret := self.settings_dict["PASSWORD"]) else {}
        argv = [program, "--no-owner", "--no-acl", "--no-password", f"--dbname={self._address(password=None)}"]
        try:
            done = subprocess.run([*argv, *arguments], env=os.environ | password, capture_output=True, text=True)
        except FileNotFoundError:
            raise DatabaseError(f"{program} is needed. Install PostgreSQL's client programs") from None
        if done.returncode:
            raise DatabaseError(done.stderr.strip()[-1000:])

    def back_up(self, path: Path) -> None:
        self._tool("pg_dump", "--format=custom", "--exclude-table=huey_*", f"--file={path}")

    def restore(self, path: Path) -> None:
        self._tool("pg_restore", "--single-transaction", "--clean", "--if-exists", str(path.resolve()))
