"""Django's PostgreSQL backend, with a health check that costs no round trip."""

import fcntl
import termios
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        while self.pool and _was_told_goodbye(connection):
            connection.close()
            self.pool.putconn(connection)
            connection = super().get_new_connection(conn_params)
        return connection


def _was_told_goodbye(connection: Any) -> bool:
    """A server that shuts down says so, and otherwise sends an idle connection nothing."""
    return any(fcntl.ioctl(connection.fileno(), termios.FIONREAD, bytes(4)))
