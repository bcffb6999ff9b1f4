"""The name that keeps this installation's queues and flags apart from others' on the same Redis database.

It is where PostgreSQL keeps the tables. That is the same through any host name, pooler or promoted standby,
and differs in a copy that was restored from a dump. It is read as connections are taken, so that whoever uses
it never waits for the database, and read anew because a database may be moved under running processes.
"""

import time
from hashlib import sha256
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.dispatch import Signal

READ_EVERY_SECONDS = 5

_PLACE = """
SELECT oid, CAST(to_regclass('webhooks_event') AS oid),
       has_function_privilege('pg_control_system()', 'execute')
FROM pg_database WHERE datname = current_database()
"""

renamed = Signal()

_name = "unnamed"
_next_read = 0.0


def name() -> str:
    return _name


def read_name(connection: Any, **_: Any) -> None:
    """Receives `connection_created`, which a pooled connection sends each time it is taken."""
    global _name, _next_read
    if time.monotonic() < _next_read or (connection.alias, connection.vendor) != (
        DEFAULT_DB_ALIAS,
        "postgresql",
    ):
        return
    with connection.cursor() as cursor:
        *place, may_identify_server = cursor.execute(_PLACE).fetchone()
        if may_identify_server:
            place += cursor.execute("SELECT system_identifier FROM pg_control_system()").fetchone()
    before, _name = _name, sha256(repr(place).encode()).hexdigest()[:12]
    _next_read = time.monotonic() + READ_EVERY_SECONDS
    if _name != before:
        renamed.send(None)
