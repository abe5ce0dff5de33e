"""Django's SQLite backend, with writers that take turns.

SQLite's own busy wait sleeps and retries, so some writers starve. An flock queues them in the kernel, across threads
and processes. It also keeps a checkpoint from racing a write, which can corrupt the log before SQLite 3.51.3.
"""

import fcntl
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from django.db.backends.sqlite3 import base


class DatabaseWrapper(base.DatabaseWrapper):
    read_only = False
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
