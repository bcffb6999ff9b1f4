"""Borrowing a connection from the pool, and giving it back."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psycopg
from django.db import (
    DEFAULT_DB_ALIAS,
    InterfaceError,
    OperationalError,
    connections,
)

# The database is away or busy: the same work may succeed later.
UNAVAILABLE = (OperationalError, InterfaceError)
# These mean the same, though the driver files them under internal errors.
TRANSIENT_ERRORS = (psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.IdleInTransactionSessionTimeout)

_is_borrowed = ContextVar("is_borrowed", default=False)


@contextmanager
def borrowed_connection() -> Iterator[None]:
    """Gives the connection back to the pool at the end. A greenlet or thread would keep it for ever."""
    token = _is_borrowed.set(True)
    try:
        yield
    finally:
        release_connection()
        _is_borrowed.reset(token)


def release_connection() -> None:
    """Call it before waiting for anything but the database, or a few who wait could hold the whole pool.

    Outside `borrowed_connection` it does nothing, as the connection is then a host project's own.
    """
    if _is_borrowed.get():
        for connection in connections.all(initialized_only=True):
            if connection.connection is not None and not connection.in_atomic_block:
                connection.close()


def on_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"
