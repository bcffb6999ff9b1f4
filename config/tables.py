"""Lets a command be the first thing that is run on a database."""

import sys

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from config import environment, processes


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
        processes.migrate()


def _lacks_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
