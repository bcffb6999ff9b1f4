"""What PostgreSQL's autovacuum, which comes once a minute, would do too late for a burst."""

from django.db import connection

from webhooks.db.connections import on_postgresql
from webhooks.models import QueueEntry

VACUUM_AFTER_DEAD_ROWS = 10_000

_OUTGROWN = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relname ~ '^webhooks_' AND relkind = 'r' AND pg_table_is_visible(oid)
      AND pg_stat_get_mod_since_analyze(oid) > 1000 AND pg_stat_get_live_tuples(oid) > 1000 + 10 * reltuples
"""


def vacuum_and_analyse() -> bool:
    if on_postgresql():
        queue = QueueEntry._meta.db_table
        with connection.cursor() as cursor:
            # For a table that it takes to be empty, the planner thinks any index as good as another.
            cursor.execute(_OUTGROWN)
            for (table,) in cursor.fetchall():
                cursor.execute(f"ANALYZE (SKIP_LOCKED) {table}")
            # The claim has to step over dead entries.
            cursor.execute("SELECT pg_stat_get_dead_tuples(%s::regclass)", [queue])
            if cursor.fetchone()[0] > VACUUM_AFTER_DEAD_ROWS:
                # In parallel it would want more shared memory than a container has by default.
                cursor.execute(
                    f"VACUUM (SKIP_LOCKED, INDEX_CLEANUP true, TRUNCATE false, PARALLEL 0) {queue}"
                )
    return False
