"""Tells a frozen proxy from a receiver that hangs behind it. To a request, both are the same silence."""

import math
import time
from contextlib import suppress

import gevent

from webhooks.transport.connections import connect_to_any
from webhooks.transport.reply import Failure
from webhooks.transport.resolver import addresses_of
from webhooks.transport.urls import Origin

# It names no other host and may not be passed on, so a proxy answers it by itself, if only with an error.
_QUESTION = "OPTIONS * HTTP/1.1\r\nHost: {}:{}\r\nMax-Forwards: 0\r\nConnection: close\r\n\r\n"


class ProxyCheck:
    """Gives the proxy `seconds` to answer. Requests share each check, and a new one waits for half that."""

    def __init__(self, proxy: Origin, seconds: float) -> None:
        self.seconds = seconds
        self._proxy = proxy
        self._latest: gevent.Greenlet
        self._began_at = -math.inf

    def recent(self) -> gevent.Greenlet:
        """Its result is whether the proxy stayed silent."""
        if (now := time.monotonic()) > self._began_at + self.seconds / 2:
            self._latest, self._began_at = gevent.spawn(self._stays_silent), now
        return self._latest

    def _stays_silent(self) -> bool:
        proxy = self._proxy
        with gevent.Timeout(self.seconds, False):
            # Hanging up is an answer too. Requests find out for themselves if it is down.
            with (
                suppress(OSError, Failure),
                connect_to_any(addresses_of(proxy), proxy.port, self.seconds) as connection,
            ):
                connection.sendall(_QUESTION.format(proxy.url_host, proxy.port).encode())
                connection.recv(1024)
            return False
        return True


class Watch:
    """Checks during the end of one request's `timeout`, so that the verdict is there by its deadline."""

    def __init__(self, check: ProxyCheck, timeout: float) -> None:
        self._result: gevent.Greenlet | None = None
        self._timer = gevent.get_hub().loop.timer(max(timeout - check.seconds, 0))
        if timeout >= check.seconds:
            self._timer.start(self._ask, check)

    def close(self) -> None:
        self._timer.close()

    def found_it_frozen(self) -> bool:
        return self._result is not None and bool(self._result.get())

    def _ask(self, check: ProxyCheck) -> None:
        self._result = check.recent()
