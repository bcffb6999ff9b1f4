"""What PostgreSQL's autovacuum, which comes once a minute, would do too late for a burst."""

import time

from django.db import connection

from webhooks.db.connections import on_postgresql

VACUUM_AFTER_DEAD_ROWS = 10_000
# While a backup's snapshot is open, a vacuum frees nothing and takes ever longer. This bounds its share.
REST_FACTOR = 30

# The claim has to step over their dead rows.
_CHURNING = ("webhooks_queueentry", "webhooks_turn")
_OUTGROWN = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relname ~ '^webhooks_' AND relkind = 'r' AND pg_table_is_visible(oid)
      AND pg_stat_get_mod_since_analyze(oid) > 1000 AND pg_stat_get_live_tuples(oid) > 1000 + 10 * reltuples
"""

_rests_until = 0.0


def vacuum_and_analyse() -> bool:
    global _rests_until
    if not on_postgresql() or time.monotonic() < _rests_until:
        return False
    with connection.cursor() as cursor:
        # For a table that it takes to be empty, the planner thinks any index as good as another.
        cursor.execute(_OUTGROWN)
        for (table,) in cursor.fetchall():
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {table}")
        began = time.monotonic()
        for table in _CHURNING:
            cursor.execute("SELECT pg_stat_get_dead_tuples(%s::regclass)", [table])
            if cursor.fetchone()[0] > VACUUM_AFTER_DEAD_ROWS:
                # In parallel it would want more shared memory than a container has by default.
                cursor.execute(
                    f"VACUUM (SKIP_LOCKED, INDEX_CLEANUP true, TRUNCATE false, PARALLEL 0) {table}"
                )
    _rests_until = began + REST_FACTOR * (time.monotonic() - began)
    return False
