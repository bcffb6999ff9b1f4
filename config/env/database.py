"""Django's settings for PostgreSQL, from DATABASE_URL."""

from typing import Any

import environ
from psycopg.pq import Conninfo

from webhooks.conf import read_environment, server_url, whole_number

from .. import PACKAGE

_DRIVER_OPTIONS = {"prepare_threshold", *(option.keyword.decode() for option in Conninfo.get_defaults())}


def pooled_postgresql() -> dict[str, Any]:
    database = read_environment("DATABASE_URL", _parse, "")
    pool = {
        "min_size": 1,
        "max_size": read_environment("DATABASE_POOL_SIZE", whole_number(2, 1000), 10),
        # While the database is away, callers get 503 after this long, and the pool keeps trying briskly.
        "timeout": 3,
        "reconnect_timeout": 2,
    }
    options = {"connect_timeout": 5, "prepare_threshold": 5, "pool": pool} | database.get("OPTIONS", {})
    return database | {"ENGINE": f"{PACKAGE}.db.postgresql", "OPTIONS": options}


def _parse(url: str) -> dict[str, Any]:
    server_url(url, "postgres", "postgresql")
    database: dict[str, Any] = environ.Env.db_url_config(url)
    if not database["NAME"]:
        raise ValueError("it names no database, as in postgres://user:password@host:port/database")
    if unknown := database.get("OPTIONS", {}).keys() - _DRIVER_OPTIONS:
        raise ValueError(f"PostgreSQL has no connection option {min(unknown)!r}")
    if database.get("CONN_MAX_AGE"):
        raise ValueError("conn_max_age does not apply, as connections are pooled")
    return database
