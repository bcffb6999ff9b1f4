"""Name look-ups that a caller can give up on, and that never wait behind another name's."""

import socket
import threading
import time
from concurrent.futures import Future
from ipaddress import ip_address

import gevent
from gevent import monkey

from webhooks.conf import conf
from webhooks.transport import nameservers
from webhooks.transport.reply import Failure, Fault
from webhooks.transport.urls import Address, Origin

CACHE_SECONDS = 5
CACHED_NAMES = 4096

_NO_SUCH_NAME = {socket.EAI_NONAME, socket.EAI_NODATA}

_running: dict[str, Future[list[Address]]] = {}
_recent: dict[str, tuple[float, list[Address]]] = {}


def look_up(name: str, timeout: float | None = None) -> list[Address]:
    """Raises Failure, TimeoutError, or OSError for a fault on our side."""
    future: Future[list[Address]] = Future()
    shared = _running.setdefault(name, future)
    if shared is future:
        _start(name, future)
    return shared.result(timeout)


def addresses_of(origin: Origin) -> list[Address]:
    """Like `look_up`, but the answer may be a few seconds old."""
    if origin.address:
        return [origin.address]
    name = origin.host
    expires, addresses = _recent.get(name, (0, []))
    if expires <= time.monotonic():
        addresses = look_up(name)
        if len(_recent) >= CACHED_NAMES:
            _recent.clear()
        _recent[name] = (time.monotonic() + CACHE_SECONDS, addresses)
    return addresses


def _start(name: str, future: Future[list[Address]]) -> None:
    if monkey.is_module_patched("socket"):
        # There the thread below is a greenlet, and borrows one of the hub's ten real threads.
        # Let that pool grow, or ten slow names would hold up all the others.
        threads = gevent.get_hub().threadpool
        threads.maxsize = max(threads.maxsize, len(_running) + conf().concurrency)
    try:
        threading.Thread(target=_run, args=(name, future), daemon=True).start()
    except RuntimeError as error:
        del _running[name]
        future.set_exception(Failure(Fault.LOCAL, f"could not start a DNS look-up: {error}"))


def _run(name: str, future: Future[list[Address]]) -> None:
    try:
        try:
            addresses = _ask_resolver(name)
        finally:
            del _running[name]
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(addresses)


def _ask_resolver(name: str) -> list[Address]:
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        # Out of file descriptors, libc may call a good name unknown. This raises the true cause.
        socket.socket().close()
        if error.errno not in _NO_SUCH_NAME:
            raise Failure(Fault.RESOLVER_DOWN, f"DNS could not look up {name}: {error.strerror}") from None
        if nameservers.outage_can_be_hidden() and not _nameservers_deny(name):
            raise Failure(
                Fault.RESOLVER_DOWN, f"DNS could not look up {name}: no nameserver could say"
            ) from None
        raise Failure(Fault.NO_SUCH_HOST, f"the host {name} does not exist in DNS") from None
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _nameservers_deny(name: str) -> bool:
    if monkey.is_module_patched("socket"):
        return gevent.get_hub().threadpool.apply(nameservers.deny, (name,))
    return nameservers.deny(name)
