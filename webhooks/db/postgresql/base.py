"""Django's PostgreSQL backend, whose pool hands out no connection that is known to be of no use."""

import select
from typing import Any

from django.db.backends.postgresql import base
from gevent.monkey import get_original

from webhooks.db.postgresql.connection import WatchedConnection

# gevent's own would run the event loop.
_poll = get_original("select", "poll")


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        given = settings_dict["OPTIONS"].get("pool")
        pool = {"connection_class": WatchedConnection, **(given if isinstance(given, dict) else {})}
        settings_dict["OPTIONS"]["pool"] = pool
        super().__init__(settings_dict, *args, **kwargs)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        while self.pool and (connection.is_suspect or _was_told_goodbye(connection)):
            connection.close()
            self.pool.putconn(connection)
            connection = super().get_new_connection(conn_params)
        return connection


def _was_told_goodbye(connection: Any) -> bool:
    """A server that shuts down says so or hangs up, and otherwise sends an idle connection nothing."""
    poller = _poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))
