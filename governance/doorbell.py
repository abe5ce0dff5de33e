import sqlite3
import threading
from functools import cached_property
from typing import Any

from huey.api import Huey
from huey.storage import SqliteStorage

from governance.bells import Bell, Listener


class DoorbellStorage(SqliteStorage):
    """Huey's SQLite storage, woken by a bell. Left to poll, it takes up to ten seconds to notice work after a lull."""

    blocking = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._first_in_line = threading.Lock()

    def _create_connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection = super()._create_connection()
        connection.execute("PRAGMA synchronous = NORMAL")  # a lost message is rung again from the ledger
        return connection

    @cached_property
    def _listener(self) -> Listener:
        return Listener(Bell.QUEUE)

    def enqueue(self, data: bytes, priority: float | None = None) -> None:
        super().enqueue(data, priority)
        Bell.QUEUE.ring()

    def dequeue(self) -> Any:
        with self._first_in_line:
            listener = self._listener  # listening before looking, so that no ring falls between
            while (message := super().dequeue()) is None:
                listener.wait(5)
            return message


class DoorbellHuey(Huey):
    storage_class = DoorbellStorage
