"""A worker keeps its plans, which may date from when the tables were empty. They must suit any size."""

import re

import psycopg

from tests.harness.waiting import eventually
from webhooks.db import transactions
from webhooks.db.statements import Statement, as_one
from webhooks.engine import removal, sql, turns
from webhooks.engine.claim import reading
from webhooks.engine.maintenance import retention, strays

# These are meant to be read from their start: each holds just what its statement wants.
READ_WHOLE = {"webhooks_pause_pkey"}
FIRST_COLUMN = "SELECT pg_get_indexdef(%s::regclass, 1, true)"


def scans(node):
    if "Scan" in node["Node Type"] and "Relation Name" in node:
        yield node
    for child in node.get("Plans", ()):
        yield from scans(child)


def walks_of(database, statement):
    """The tables and indexes that the statement would read without a key."""
    with database.transaction():
        psycopg.RawCursor(database).execute(as_one(transactions._LIMIT_TRANSACTION), ["9000", True])
        text, names = as_one(statement), statement.for_postgresql[1]
        database.execute(f"PREPARE it AS {text}")
        arguments = f"({', '.join(['NULL'] * len(names))})" if names else ""
        [([explained],)] = database.execute(f"EXPLAIN (FORMAT JSON) EXECUTE it{arguments}")
        database.execute("DEALLOCATE it")
    for scan in scans(explained["Plan"]):
        if index := scan.get("Index Name"):
            [(column,)] = database.execute(FIRST_COLUMN, [index])
            if index not in READ_WHOLE and not re.search(rf"\({column} [=<>]", scan.get("Index Cond", "")):
                yield index
        else:
            yield scan["Relation Name"]


def test_every_engine_statement_looks_its_rows_up_by_key_whatever_the_statistics(make_procfile, receiver):
    stack = make_procfile(workers=0, beats=0)
    app = stack.api.make_app()
    app.subscribe(receiver.url())
    statements = {
        name: value
        for module in (sql, reading, turns, removal, retention, strays)
        for name, value in vars(module).items()
        if isinstance(value, Statement) and not value.replan
    }
    assert "LEASE_ENTRIES" in statements

    def walks():
        with stack.postgres.connect(stack.database) as database:
            database.prepare_threshold = None
            return [(name, walk) for name, one in statements.items() for walk in walks_of(database, one)]

    assert walks() == []
    # Autovacuum first analyses a table at 50 rows.
    for events in (50, 1000):
        app.publish_many(range(events))
        stack.query("VACUUM ANALYZE")
        assert walks() == []
        stack.query("DELETE FROM webhooks_queueentry; DELETE FROM webhooks_turn")
        stack.query("VACUUM ANALYZE")
        assert walks() == []


def test_a_table_that_has_outgrown_its_statistics_is_analysed_by_a_sweep(make_procfile):
    stack = make_procfile()
    stack.query("ALTER TABLE webhooks_event SET (autovacuum_enabled = false)")
    stack.query("VACUUM ANALYZE")
    app = stack.api.make_app()

    def is_analysed():
        app.publish_many(range(500))
        return stack.query("SELECT reltuples > 1000 FROM pg_class WHERE relname = 'webhooks_event'")[0][0]

    assert eventually(is_analysed)


def test_a_first_success_updates_its_delivery_without_touching_an_index(make_procfile, receiver):
    stack = make_procfile(workers=1)
    app = stack.api.make_app()
    app.subscribe(receiver.url())
    app.publish_many(range(300))
    app.wait_for_deliveries(300)

    # A session reports its counts as it ends, at the latest.
    stack.stop()

    updates = "SELECT n_tup_upd, n_tup_hot_upd FROM pg_stat_user_tables WHERE relname = 'webhooks_delivery'"
    eventually(lambda: stack.query(updates)[0][0] == 300)
    assert stack.query(updates)[0][1] > 270
