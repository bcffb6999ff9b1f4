"""The engine's transactions and locks."""

import enum
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import psycopg
from django.db import (
    InternalError,
    OperationalError,
    connection,
    transaction,
)

from webhooks.conf import conf
from webhooks.db.connections import TRANSIENT_ERRORS, on_postgresql, release_connection
from webhooks.db.statements import Statement
from webhooks.errors import Busy

T = TypeVar("T")

# How long an API call keeps trying for a row that another transaction holds, and its pause between tries.
BUSY_SECONDS, BUSY_PAUSE = 3, 0.1


class Lock(enum.IntEnum):
    """Advisory lock keys."""

    # Claims take it to count the requests of events that have more deliveries than lanes.
    WIDE_EVENTS = 0x486F6F6B01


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
           set_config('jit', 'off', true)
""")
_LIMIT_LOCK_WAITS = Statement("SELECT set_config('lock_timeout', '50ms', true)")
_TAKE_LOCK = Statement("SELECT pg_advisory_xact_lock(:lock)")


@contextmanager
def engine_transaction(*, durable: bool = True) -> Iterator[None]:
    """A short transaction that a frozen process cannot hold open. On SQLite, writers already take turns.

    Inside another it sets nothing, as that would last for the rest of a caller's own transaction.
    """
    is_outermost = not connection.in_atomic_block
    try:
        with transaction.atomic():
            if is_outermost and on_postgresql():
                patience_ms = int(min(max(conf().lease / 4, 1), 10) * 1000)
                _LIMIT_TRANSACTION(patience=str(patience_ms), durable=durable)
            yield
    except InternalError as error:
        # For a host project that keeps Django's own backend.
        if isinstance(error.__cause__, TRANSIENT_ERRORS):
            raise OperationalError(*error.args) from error
        raise


def atomic(*, is_one_write: bool) -> AbstractContextManager[None]:
    """Joins the caller's transaction, or else begins one unless PostgreSQL can do without its round trips."""
    if is_one_write and on_postgresql() and connection.get_autocommit():
        return nullcontext()
    return transaction.atomic(savepoint=False)


def take_lock(lock: Lock) -> None:
    if on_postgresql():
        _TAKE_LOCK(lock=lock.value)


def unless_busy(work: Callable[[], T]) -> T:
    """Runs it in a transaction that raises Busy where it would have to queue behind another."""
    if not on_postgresql():
        return work()
    try:
        with transaction.atomic():
            _LIMIT_LOCK_WAITS()
            return work()
    except OperationalError as error:
        if isinstance(error.__cause__, psycopg.errors.LockNotAvailable):
            raise Busy(
                "A transaction that is still open holds this idempotency key or task; try again"
            ) from None
        raise


def once_free(work: Callable[[], T]) -> T:
    """Like `unless_busy`, but it tries again for a while, and holds no connection in between."""
    give_up_at = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return unless_busy(work)
        except Busy:
            if time.monotonic() > give_up_at:
                raise
        release_connection()
        time.sleep(BUSY_PAUSE)
