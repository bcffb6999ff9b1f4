"""The engine's transactions and locks."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.db import (
    InternalError,
    OperationalError,
    transaction,
)

from webhooks.conf import conf
from webhooks.db.connections import on_postgresql
from webhooks.db.statements import Statement


class Lock(enum.IntEnum):
    """Advisory lock keys. A transaction that needs both takes them in this order."""

    CLAIM = 0x486F6F6B01
    # Guards writes to many endpoints, queues and counters, which would otherwise deadlock each other.
    HEALTH = 0x486F6F6B02


# The timeouts end the transaction of a frozen worker. Every engine statement is a look-up by key, and the
# planner is held to that: a queue's statistics are stale as soon as they are taken.
_LIMIT_TRANSACTION = Statement("""
    SELECT set_config('idle_in_transaction_session_timeout', :patience, true),
           set_config('tcp_user_timeout', :patience, true),
           set_config('lock_timeout', :patience, true),
           set_config('synchronous_commit',
                      CASE WHEN :durable THEN current_setting('synchronous_commit') ELSE 'off' END, true),
           set_config('plan_cache_mode', 'force_generic_plan', true),
           set_config('enable_seqscan', 'off', true),
           set_config('enable_bitmapscan', 'off', true),
           set_config('enable_hashjoin', 'off', true),
           set_config('enable_mergejoin', 'off', true),
           set_config('jit', 'off', true),
           pg_advisory_xact_lock(:lock)
""")
_TAKE_LOCK = Statement("SELECT pg_advisory_xact_lock(:lock)")


@contextmanager
def engine_transaction(*, lock: Lock | None = None, durable: bool = True) -> Iterator[None]:
    """A short transaction that a frozen process cannot hold open. On SQLite, writers already take turns."""
    try:
        with transaction.atomic():
            if on_postgresql():
                patience_ms = int(min(max(conf().lease / 4, 1), 10) * 1000)
                _LIMIT_TRANSACTION(patience=str(patience_ms), durable=durable, lock=lock and lock.value)
            yield
    except InternalError as error:
        # A process that was frozen may simply try again.
        if isinstance(error.__cause__, psycopg.errors.IdleInTransactionSessionTimeout):
            raise OperationalError(*error.args) from error
        raise


def take_lock(lock: Lock) -> None:
    if on_postgresql():
        _TAKE_LOCK(lock=lock.value)
