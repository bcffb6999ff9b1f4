"""The database's clock. Hosts' own may disagree, so every time that is stored or compared comes from here.

Each process keeps how far the database's clock is from its own monotonic one, and checks that now and then.
"""

import math
import time
from datetime import UTC, datetime

from webhooks.db.connections import on_postgresql
from webhooks.db.statements import Statement
from webhooks.db.times import for_orm

CHECK_EVERY_SECONDS = 2

_READ = Statement("SELECT date_part('epoch', clock_timestamp())")

_offset = time.time() - time.monotonic()
_checked_at = -math.inf


def estimate() -> float:
    """Unix time, for a worker's code that must not take a connection. Its claims keep this right."""
    return time.monotonic() + _offset


def unix_time() -> float:
    if time.monotonic() - _checked_at > CHECK_EVERY_SECONDS:
        _check()
    return estimate()


def utc_now() -> datetime:
    """For a `Statement`, and for what is sent or shown."""
    return datetime.fromtimestamp(unix_time(), UTC)


def now() -> datetime:
    """For the ORM, in place of `timezone.now`."""
    return for_orm(utc_now())


def _check() -> None:
    """The database read its clock between asking and the answer, so a slow round trip misleads nobody."""
    global _offset, _checked_at
    asked_at = time.monotonic()
    theirs = _READ()[0][0] if on_postgresql() else time.time()
    _checked_at = time.monotonic()
    if not theirs - _checked_at <= _offset <= theirs - asked_at:
        # The answer's way back is the shorter one: asking may have had to connect first.
        _offset = theirs - _checked_at
