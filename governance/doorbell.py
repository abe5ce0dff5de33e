"""Huey on its own storages, woken by a bell. Left to poll, it takes up to ten seconds to notice work after a lull.

Each home has a queue of its own, so that a message reaches only a runner that can do the work.
"""

import logging
import sqlite3
import threading
from functools import cached_property
from typing import Any

from huey.api import Huey
from huey.storage import PostgresStorage, PriorityRedisStorage, SqliteStorage

from governance.bells import Bell, Listener

log = logging.getLogger(__name__)


class LightSqliteStorage(SqliteStorage):
    def _create_connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection = super()._create_connection()
        connection.execute("PRAGMA synchronous = NORMAL")  # a lost message is rung again from the ledger
        return connection


class DoorbellHuey(Huey):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._first_in_line, self._works = threading.Lock(), False

    def get_storage(self, **kwargs: Any) -> Any:
        url = kwargs["url"]
        if url.startswith("postgres"):
            return PostgresStorage(self.name, url, blocking=False, create_tables=False, connect_timeout=5)
        if url:
            return PriorityRedisStorage(self.name, blocking=False, url=url)
        return LightSqliteStorage(self.name, filename=kwargs["filename"])

    @cached_property
    def _listener(self) -> Listener:
        return Listener(Bell.QUEUE)

    def enqueue(self, task: Any) -> Any:
        """A message that cannot be sent is as one that is lost."""
        try:
            return super().enqueue(task)
        except Exception as error:
            log.warning("The queue took no message: %s", error)
            return None
        finally:
            Bell.QUEUE.ring_here()

    def read_schedule(self, timestamp: Any = None) -> list[Any]:
        """No message is ever sent for later."""
        return []

    def is_revoked(self, task: Any, timestamp: Any = None, peek: bool = True) -> bool:
        """No message is ever revoked, so one that has been taken needs the storage no more."""
        return False

    def delete(self, key: str) -> bool:
        """After each task, Huey would clear its mark of revocation."""
        return False

    def is_backed_up(self) -> bool:
        try:
            return bool(self.pending_count())
        except Exception:
            return True

    def dequeue(self) -> Any:
        with self._first_in_line:
            listener = self._listener  # listening before looking, so that no ring falls between
            while (message := self._look()) is None:
                listener.wait(5)
            return message

    def _look(self) -> Any:
        try:
            if not self._works and isinstance(self.storage, PostgresStorage):
                self.storage.initialize_schema()
            self._works = True
            return super().dequeue()
        except Exception as error:
            log.warning("The queue cannot be read: %s", error)
            self._works = False
            return None
