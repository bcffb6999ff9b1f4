"""Keep-alive connections: a urllib3 pool for each origin, under one limit for all that are idle."""

import queue
import ssl
import time
from collections import OrderedDict, deque
from typing import Any
from weakref import WeakValueDictionary

import certifi
from django.utils.functional import cached_property
from urllib3 import HTTPConnectionPool
from urllib3.util import create_urllib3_context

from webhooks.transport.connections import Connection, TlsConnection
from webhooks.transport.exchange import Exchange
from webhooks.transport.reply import Failure, Fault
from webhooks.transport.urls import Origin


class _Stack(deque[Connection]):
    """What urllib3 needs of a queue, with no lock, which greenlets don't need, and no limit of its own."""

    def __init__(self, _maxsize: int) -> None:
        super().__init__()

    def get(self, block: bool = False, timeout: float | None = None) -> Connection:
        if not self:
            raise queue.Empty
        return self.pop()

    def put(self, connection: Connection, block: bool = False) -> None:
        self.append(connection)


class _Pool(HTTPConnectionPool):
    ConnectionCls: Any = Connection
    QueueCls: Any = _Stack
    pool: Any

    def take(self) -> Connection:
        """The connection used last, or one that isn't open yet."""
        return self._get_conn()  # type: ignore[return-value]

    def give_back(self, connection: Connection) -> None:
        self._put_conn(connection)

    def close_oldest(self) -> None:
        self.pool.popleft().close()


class _TlsPool(_Pool):
    scheme = "https"
    ConnectionCls = TlsConnection


class Pools:
    def __init__(self, *, ca_bundle: str, most_idle: int) -> None:
        self._ca_bundle = ca_bundle
        self._most_idle = most_idle
        # A pool lasts for as long as a request or an idle connection refers to it.
        self._pools: WeakValueDictionary[Origin, _Pool] = WeakValueDictionary()
        self._idle: OrderedDict[Connection, tuple[float, _Pool]] = OrderedDict()

    def carry(self, exchange: Exchange) -> None:
        origin = exchange.target.origin
        pool = self._pools.get(origin) or self._add_pool(origin)
        connection = pool.take()
        self._idle.pop(connection, None)
        try:
            if connection.is_closed or not _carried_on_open(connection, exchange):
                connection.close()
                connection.open(exchange)
                connection.carry(exchange)
        except BaseException:
            connection.close()
            raise
        if not exchange.reusable:
            connection.close()
            return
        pool.give_back(connection)
        self._idle[connection] = (time.monotonic(), pool)
        if len(self._idle) > self._most_idle:
            self._close_oldest()

    def close_idle(self, seconds: float) -> None:
        cutoff = time.monotonic() - seconds
        while self._idle and next(iter(self._idle.values()))[0] <= cutoff:
            self._close_oldest()

    def _close_oldest(self) -> None:
        _, (_, pool) = self._idle.popitem(last=False)
        pool.close_oldest()

    def _add_pool(self, origin: Origin) -> _Pool:
        pool: _Pool
        if origin.scheme == "https":
            pool = _TlsPool(origin.host, origin.port, timeout=None, maxsize=0, ssl_context=self._tls)
        else:
            pool = _Pool(origin.host, origin.port, timeout=None, maxsize=0)
        self._pools[origin] = pool
        return pool

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = create_urllib3_context()  # Verifies the chain and the host name, on TLS 1.2 or later.
        context.set_alpn_protocols(["http/1.1"])
        try:
            context.load_verify_locations(certifi.where())
            if self._ca_bundle:
                context.load_verify_locations(self._ca_bundle)
        except OSError as error:
            raise Failure(Fault.LOCAL, f"the worker could not load its trusted CAs: {error}") from None
        return context


def _carried_on_open(connection: Connection, exchange: Exchange) -> bool:
    """False if the receiver closed the idle connection just as the request set out."""
    try:
        connection.carry(exchange)
    except OSError:
        if exchange.bytes_read:
            raise
        return False
    return True
