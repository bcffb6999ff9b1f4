"""Django's PostgreSQL backend, with a health check that costs no round trip."""

import select
from typing import Any

from django.db.backends.postgresql import base
from gevent.monkey import get_original

# gevent's own would run the event loop.
_poll = get_original("select", "poll")


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        while self.pool and _was_told_goodbye(connection):
            connection.close()
            self.pool.putconn(connection)
            connection = super().get_new_connection(conn_params)
        return connection


def _was_told_goodbye(connection: Any) -> bool:
    """A server that shuts down says so or hangs up, and otherwise sends an idle connection nothing."""
    poller = _poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))
