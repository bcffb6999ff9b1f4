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


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        params = super().get_connection_params()
        # A deferred transaction that finds the database busy cannot simply try again.
        self.transaction_mode = "IMMEDIATE"
        self.init_commands = [
            "PRAGMA journal_mode = WAL",
            "PRAGMA synchronous = FULL",
            "PRAGMA cache_size = -8000",
        ]
        return params | {"timeout": 0, "factory": PatientConnection}

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        try:
            return _idle[str(self.settings_dict["NAME"])].pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> PatientCursor:
        return self.connection.cursor(factory=PatientCursor)

    def _close(self) -> None:
        idle = _idle[str(self.settings_dict["NAME"])]
        if self.connection.in_transaction or self.in_atomic_block or len(idle) >= MAX_IDLE_CONNECTIONS:
            self.connection.close()
        else:
            idle.append(self.connection)
