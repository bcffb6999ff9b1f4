"""Connections that open only to permitted addresses, and carry one exchange at a time."""

import errno
import select
import socket
import ssl
from typing import NamedTuple

import gevent
from gevent import monkey

from webhooks.transport.exchange import Exchange, ReplyReader, Stage
from webhooks.transport.guard import permitted
from webhooks.transport.pacing import Pacer
from webhooks.transport.proxy import Proxy
from webhooks.transport.reply import Failure, Fault
from webhooks.transport.resolver import addresses_of
from webhooks.transport.urls import Address

# Past this, copying the body behind the head costs more than a second write.
LARGEST_JOINED_BODY = 64 * 1024
# A whole TLS record, so that no decrypted bytes stay behind where `poll` can't see them.
READ_SIZE = 16 * 1024
# How long an address may stay silent while the host has others to try.
SECONDS_FOR_AN_ADDRESS = 2

_EXHAUSTED = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL, errno.EADDRINUSE}

# gevent's own `poll` takes a turn of the loop, even when it isn't asked to wait.
_new_poll = monkey.get_original("select", "poll")
_pacer = Pacer()
# The event loop's mask for a socket that can be read.
_READ = 1


class Route(NamedTuple):
    """All that decides how a connection opens. Requests share connections only if their routes are equal."""

    host: str
    port: int
    tls: ssl.SSLContext | None
    proxy: Proxy | None


class Connection:
    """Its socket has no timeout: the caller's one deadline covers everything."""

    _socket: socket.socket
    _poll: "select.poll"

    def __init__(self, route: Route, addresses: list[Address]) -> None:
        """`addresses` are from `wait_to_connect`."""
        self.route = route
        self._addresses = addresses
        self._is_open = False

    def carry(self, exchange: Exchange) -> None:
        """Opens the connection if need be. After any error, the caller must close it."""
        # Whatever arrives between requests, be it a close or a parting 408, is no reply to the next.
        if self._is_open and not self._poll.poll(0):
            try:
                return self._request(exchange)
            except OSError:
                # With nothing read, the receiver closed the idle connection just as the request set out.
                if exchange.bytes_read:
                    raise
        if self._is_open:
            self.close()
            self._addresses = wait_to_connect(self.route, exchange)
        self._open(exchange)
        return self._request(exchange)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._socket.close()

    def _open(self, exchange: Exchange) -> None:
        origin, tls, proxy = exchange.target.origin, self.route.tls, self.route.proxy
        exchange.stage = Stage.REACHING_PROXY if proxy else Stage.CONNECTING
        port = proxy.origin.port if proxy else origin.port
        self._socket = connect_to_any(self._addresses, port, exchange.timeout)
        self._is_open = True
        if tls and proxy:
            self._open_tunnel(proxy, exchange)
        if tls:
            exchange.stage = Stage.HANDSHAKING
            # The handshake is a step apart so that `close` can reach the socket if the deadline cuts it off.
            self._socket = tls.wrap_socket(
                self._socket, server_hostname=origin.host.removesuffix("."), do_handshake_on_connect=False
            )
            self._socket.do_handshake()
        self._reader = ReplyReader()
        self._poll = _new_poll()
        self._poll.register(self._socket, select.POLLIN)
        self._readable = gevent.get_hub().loop.io(self._socket.fileno(), _READ)

    def _open_tunnel(self, proxy: Proxy, exchange: Exchange) -> None:
        exchange.stage = Stage.TUNNELLING
        self._socket.sendall(proxy.tunnel_request(exchange.target.origin))
        answer, reader = Exchange(exchange.target, b"", exchange.timeout), ReplyReader()
        while answer.status is None:
            if not (data := self._socket.recv(READ_SIZE)):
                raise ConnectionAbortedError("it was closed without a reply")
            reader.feed(answer, data)
        if not 200 <= answer.status < 300:
            exchange.status = answer.status
            raise ConnectionRefusedError("the proxy opened no tunnel")

    def _request(self, exchange: Exchange) -> None:
        exchange.stage = Stage.SENDING
        try:
            self._write(exchange.request_head, exchange.request_body)
        except (ConnectionError, ssl.SSLEOFError):
            # A receiver may answer, with 413 for one, and close without reading the rest.
            self._read(exchange)
            exchange.reusable = False
        else:
            # The reply is never there yet, and a `recv` that finds none costs a call and an exception.
            exchange.stage = Stage.WAITING
            gevent.get_hub().wait(self._readable)
            self._read(exchange)

    def _write(self, head: bytes, body: bytes) -> None:
        if len(body) <= LARGEST_JOINED_BODY:
            head, body = head + body, b""
        # gevent's `sendall` makes an extra system call, and one `send` is nearly always enough.
        sent = self._socket.send(head)
        if sent < len(head):
            self._socket.sendall(head[sent:])
        if body:
            self._socket.sendall(body)

    def _read(self, exchange: Exchange) -> None:
        exchange.stage = Stage.WAITING
        while data := self._socket.recv(READ_SIZE):
            if not self._reader.feed(exchange, data):
                return
        if exchange.status is None:
            raise ConnectionAbortedError("the receiver closed it without a reply")


def wait_to_connect(route: Route, exchange: Exchange) -> list[Address]:
    """Returns the proxy's addresses or those that the guard permits, once it is this request's turn."""
    origin = exchange.target.origin
    exchange.stage = Stage.REACHING_PROXY if route.proxy else Stage.RESOLVING
    addresses = addresses_of(route.proxy.origin) if route.proxy else permitted(origin, addresses_of(origin))
    exchange.stage = Stage.QUEUED
    _pacer.wait_for_turn(exchange.target)
    return addresses


def failure_of(error: OSError, stage: Stage) -> Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure(Fault.UNTRUSTED_CERTIFICATE, f"the certificate is not trusted: {error.verify_message}")
    if isinstance(error, ssl.SSLError):
        reason = (getattr(error, "reason", None) or "the connection was closed").lower().replace("_", " ")
        return Failure(Fault.TLS, f"TLS failed while {stage}: {reason}")
    cause = (error.strerror or str(error)).lower()
    if error.errno in _EXHAUSTED:
        return Failure(Fault.LOCAL, f"the worker ran out of resources while {stage}: {cause}")
    return Failure(Fault.CONNECTION, f"the connection failed while {stage}: {cause}")


def connect_to_any(addresses: list[Address], port: int, timeout: float) -> socket.socket:
    *others, last = addresses
    for address in others:
        try:
            return _connect(address, port, min(SECONDS_FOR_AN_ADDRESS, timeout / len(addresses)))
        except OSError as error:
            if error.errno in _EXHAUSTED:
                raise
    return _connect(last, port, None)


def _connect(address: Address, port: int, timeout: float | None) -> socket.socket:
    sock = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(timeout)
        sock.connect((str(address), port))
        sock.settimeout(None)
    except BaseException as error:  # The deadline is not an Exception.
        sock.close()
        if address.version == 6 and getattr(error, "errno", None) == errno.EADDRNOTAVAIL:
            # Not a shortage of ports, but what a machine without IPv6 always says.
            raise OSError(errno.ENETUNREACH, "Network is unreachable") from None
        raise
    return sock
