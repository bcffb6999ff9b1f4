"""A connection that never waits for ever, and that notices a pooler and a demoted server.

A failover or a dropped NAT entry can leave a connection open and silent. TCP keepalives miss that behind a
proxy, and a plain timeout would also end slow statements, such as a migration's. So a long wait goes on only
while the server confirms, on a new connection, that it is working on a statement of about that age.
"""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import psycopg

from webhooks.db.connections import TRANSIENT_ERRORS

logger = logging.getLogger("hooklane.database")

# In ticks of about a second. They are counted, so that a process which was frozen doesn't blame the server.
ASK_AT, GIVE_UP_AT = (4, 7), 10

# By its age, since a pooler hides which session is ours.
_IS_AT_WORK = """
    SELECT 1 FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database() AND pid <> pg_backend_pid()
      AND (state = 'disabled' OR state = 'active' AND wait_event IS DISTINCT FROM 'ClientWrite'
           AND extract(epoch FROM now() - query_start) BETWEEN %(waited)s / 2 AND %(waited)s + 1)
"""


@dataclass
class _Wait:
    began: float
    ticks: int = 0


class WatchedConnection(psycopg.Connection[Any]):
    # Connections that were opened before then may lead to the old primary.
    suspect_before = 0.0
    opened_at = 0.0
    is_inquiry = False

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        connection = super().connect(*args, **options)
        connection.opened_at = time.monotonic()
        if not cls.is_inquiry:
            connection._set_up()
        return connection

    @property
    def is_suspect(self) -> bool:
        return self.opened_at < WatchedConnection.suspect_before

    def wait(self, *args: Any, **options: Any) -> Any:
        waits = _watched_waits(os.getpid())
        waits[self] = _Wait(time.monotonic())
        try:
            return super().wait(*args, **options)
        except TRANSIENT_ERRORS as error:
            _suspect_all()
            raise psycopg.OperationalError(*error.args) from error
        finally:
            waits.pop(self, None)

    def set_up_own_session(self) -> None:
        """Not called behind a pooler, whose sessions are shared."""

    def _set_up(self) -> None:
        [(session,)] = self.execute("SELECT pg_backend_pid()")
        if session == self.info.backend_pid:
            self.set_up_own_session()
        else:
            # A pooler may give each transaction another session, which lacks what was prepared.
            self.prepare_threshold = None


class _Inquiry(WatchedConnection):
    is_inquiry = True


@cache
def _watched_waits(process_id: int) -> dict[WatchedConnection, _Wait]:
    """For each process, since a thread doesn't survive a fork."""
    waits: dict[WatchedConnection, _Wait] = {}
    threading.Thread(target=_watch, args=[waits], name="hooklane-watchdog", daemon=True).start()
    return waits


def _watch(waits: dict[WatchedConnection, _Wait]) -> None:
    while True:
        time.sleep(1)
        for connection, wait in waits.copy().items():
            wait.ticks += 1
            if wait.ticks in ASK_AT and not connection.is_inquiry:
                threading.Thread(target=_ask_the_server, args=[connection, wait], daemon=True).start()
            elif wait.ticks >= GIVE_UP_AT and waits.get(connection) is wait:
                _hang_up(connection)


def _ask_the_server(waiting: WatchedConnection, wait: _Wait) -> None:
    with suppress(psycopg.Error):
        info = waiting.info
        address = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        with _Inquiry.connect(info.dsn, password=info.password, autocommit=True, **address) as inquiry:
            if inquiry.execute(_IS_AT_WORK, {"waited": time.monotonic() - wait.began}).fetchone():
                wait.ticks = 0


def _hang_up(connection: WatchedConnection) -> None:
    """Whoever waits on it gets an OperationalError."""
    logger.warning("a connection to the database has gone silent, and is dropped")
    _suspect_all()
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as link:
        link.shutdown(socket.SHUT_RDWR)


def _suspect_all() -> None:
    WatchedConnection.suspect_before = time.monotonic()
