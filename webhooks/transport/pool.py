"""Keep-alive connections, under one limit for all that are idle. Greenlets need no lock around it."""

import time
from collections import OrderedDict, deque

from webhooks.transport.connections import Connection, Route, wait_to_connect
from webhooks.transport.exchange import Exchange


class Pool:
    def __init__(self, most_idle: int) -> None:
        self._most_idle = most_idle
        # Both hold the same connections, oldest first.
        self._idle_on: dict[Route, deque[Connection]] = {}
        self._idle_since: OrderedDict[Connection, float] = OrderedDict()

    def carry(self, route: Route, exchange: Exchange) -> None:
        if (connection := self._take(route)) is None:
            addresses = wait_to_connect(route, exchange)
            # In a burst, another request to that origin may have ended meanwhile.
            connection = self._take(route) or Connection(route, addresses)
        try:
            connection.carry(exchange)
        except BaseException:
            connection.close()
            raise
        if exchange.reusable:
            self._keep(connection)
        else:
            connection.close()

    def close_idle(self, seconds: float) -> None:
        cutoff = time.monotonic() - seconds
        while self._idle_since and next(iter(self._idle_since.values())) <= cutoff:
            self._close_oldest()

    def _take(self, route: Route) -> Connection | None:
        if not (idle := self._idle_on.get(route)):
            return None
        connection = idle.pop()
        self._forget(connection, idle)
        return connection

    def _keep(self, connection: Connection) -> None:
        self._idle_on.setdefault(connection.route, deque()).append(connection)
        self._idle_since[connection] = time.monotonic()
        if len(self._idle_since) > self._most_idle:
            self._close_oldest()

    def _close_oldest(self) -> None:
        idle = self._idle_on[next(iter(self._idle_since)).route]
        connection = idle.popleft()
        self._forget(connection, idle)
        connection.close()

    def _forget(self, connection: Connection, others_on_route: deque[Connection]) -> None:
        del self._idle_since[connection]
        if not others_on_route:
            del self._idle_on[connection.route]
