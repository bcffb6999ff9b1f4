"""Django's settings for PostgreSQL, from DATABASE_URL."""

import re
from typing import Any

import environ
from psycopg.pq import Conninfo

from webhooks.conf import read_environment, server_url, whole_number
from webhooks.db.postgresql.connection import WatchedConnection

_HOSTS = re.compile(r"((?:[^/]*//)?(?:[^/?]*@)?)([^/?]*)(.*)", re.DOTALL)
_DRIVER_OPTIONS = {"prepare_threshold", *(option.keyword.decode() for option in Conninfo.get_defaults())}


class ServiceConnection(WatchedConnection):
    def set_up_own_session(self) -> None:
        # The server's side of a silent connection would keep its transaction's locks for ever.
        self.execute("SET idle_in_transaction_session_timeout = '25s'")


def pooled_postgresql() -> dict[str, Any]:
    database = read_environment("DATABASE_URL", _parse, "")
    pool = {
        "connection_class": ServiceConnection,
        "min_size": 1,
        "max_size": read_environment("DATABASE_POOL_SIZE", whole_number(2, 1000), 10),
        # While the database is away, callers get 503 after this long, and the pool keeps trying briskly.
        "timeout": 3,
        "reconnect_timeout": 2,
    }
    options = {"connect_timeout": 5, "prepare_threshold": 5, "pool": pool}
    if "," in database["HOST"] + database.get("OPTIONS", {}).get("host", ""):
        # The timeout is for each host, and the primary must be found while a caller waits.
        options |= {"target_session_attrs": "read-write", "connect_timeout": 2}
    options |= database.get("OPTIONS", {})
    return database | {"ENGINE": "webhooks.db.postgresql", "OPTIONS": options}


def _parse(url: str) -> dict[str, Any]:
    # Python's URL parser knows of one host, so each is read on its own.
    before, hosts, after = _HOSTS.match(url).groups()  # type: ignore[union-attr]
    urls = [before + host + after for host in hosts.split(",")]
    parts = [server_url(one, "postgres", "postgresql") for one in urls]
    database: dict[str, Any] = environ.Env.db_url_config(urls[0])
    if len(parts) > 1:
        database["HOST"] = ",".join(one.hostname or "" for one in parts)
        database["PORT"] = ",".join(str(one.port or "") for one in parts)
    if not database["NAME"]:
        raise ValueError("it names no database, as in postgres://user:password@host:port/database")
    if unknown := database.get("OPTIONS", {}).keys() - _DRIVER_OPTIONS:
        raise ValueError(f"PostgreSQL has no connection option {min(unknown)!r}")
    if database.get("CONN_MAX_AGE"):
        raise ValueError("conn_max_age does not apply, as connections are pooled")
    return database
