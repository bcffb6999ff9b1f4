"""Migrating, also where a command is the first thing that is run on a database."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connections

from webhooks.db.connections import borrowed_connection, on_postgresql

from ..env import environment

MIGRATION_LOCK = 0x486F6F6B00


def migrate() -> None:
    """Of several processes that start together, one migrates while the others wait."""
    with _turn_on_postgresql() if on_postgresql() else environment.turn_to_migrate(), borrowed_connection():
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


@contextmanager
def _turn_on_postgresql() -> Iterator[None]:
    """A transaction's lock on a connection of its own, since a pooler doesn't keep a session's."""
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as holder, holder.cursor() as cursor:
        cursor.execute("BEGIN")
        try:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
            yield
        finally:
            cursor.execute("ROLLBACK")


def require_tables() -> None:
    """Migrates the embedded database, as `serve` would. On PostgreSQL that is the release's step."""
    if not settings.EMBEDDED:
        if _lacks_migrations():
            raise ImproperlyConfigured("the database of DATABASE_URL is not up to date; run `release` first.")
        return
    with environment.turn_to_migrate():
        is_behind = _lacks_migrations()
    if is_behind:
        # In the wrong folder, this is the only sign that the command worked on another database.
        print(f"Setting up the database in {environment.data_dir()}", file=sys.stderr)
        migrate()


def _lacks_migrations() -> bool:
    try:
        call_command("migrate", "--check", verbosity=0, skip_checks=True)
    except SystemExit:
        return True
    return False
