"""SQLite for a gevent process.

SQLite's own busy wait would block every greenlet, among them the one that holds the lock. So it is off,
and a busy statement is tried again after a cooperative sleep.
"""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base

BUSY_SECONDS = 30
BUSY_PAUSE = 0.001
MAX_IDLE_CONNECTIONS = 8

# Every request and task is a new greenlet, and opening a connection for each would cost a millisecond.
_idle: dict[str, list[sqlite3.Connection]] = defaultdict(list)


def _patiently(call: Callable[..., Any], *args: Any) -> Any:
    give_up_at = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return call(*args)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                raise
        time.sleep(BUSY_PAUSE)


class PatientCursor(base.SQLiteCursorWrapper):
    def execute(self, query: str, params: Any = None) -> Any:
        return _patiently(super().execute, query, params)


class PatientConnection(sqlite3.Connection):
    def execute(self, query: str, params: Any = (), /) -> Any:
        return _patiently(super().execute, query, params)


_OPTIONS = {
    # A deferred transaction that finds the database busy cannot simply try again.
    "transaction_mode": "IMMEDIATE",
    "init_command": "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -8000",
    "timeout": 0,
    "factory": PatientConnection,
}


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        settings_dict["OPTIONS"] = settings_dict["OPTIONS"] | _OPTIONS
        super().__init__(settings_dict, *args, **kwargs)

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        try:
            return _idle[str(self.settings_dict["NAME"])].pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> PatientCursor:
        return self.connection.cursor(factory=PatientCursor)

    def close(self) -> None:
        idle = _idle[str(self.settings_dict["NAME"])]
        is_reusable = self.connection and not (self.connection.in_transaction or self.in_atomic_block)
        if is_reusable and len(idle) < MAX_IDLE_CONNECTIONS and not self.is_in_memory_db():
            idle.append(self.connection)
            self.connection = None
        else:
            super().close()
