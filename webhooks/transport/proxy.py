"""The egress proxy: which requests go through it, and which failures are its own."""

import math
import time
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from webhooks.transport.exchange import Exchange, Stage
from webhooks.transport.guard import Exemption, permitted
from webhooks.transport.headers import basic_authorization
from webhooks.transport.reply import Failure, Fault, status_text
from webhooks.transport.resolver import addresses_of
from webhooks.transport.urls import Origin, parse_url

# Without further requests, nothing says whether it has been mended.
FAILURE_COUNTS_SECONDS = 300


class Proxy:
    def __init__(self, url: str, exceptions: tuple[Exemption, ...]) -> None:
        parts = urlsplit(url)
        self.origin = parse_url(f"http://{parts.netloc.rpartition('@')[2]}").origin
        self._exceptions = exceptions
        self._failed_at = -math.inf
        password = unquote(parts.password or "")
        login = basic_authorization(unquote(parts.username), password) if parts.username else ""
        self.header_line = login and f"\r\nProxy-Authorization: {login}"
        self.credentials = tuple(filter(None, [login, password]))

    @property
    def is_failing(self) -> bool:
        return time.monotonic() < self._failed_at + FAILURE_COUNTS_SECONDS

    def takes(self, origin: Origin) -> bool:
        """Raises Failure where the guard refuses. The proxy may pick any address, so all must pass."""
        addresses = addresses_of(origin)
        if all(any(one.covers(origin, address) for one in self._exceptions) for address in addresses):
            return False
        for address in addresses:
            permitted(origin, [address])
        return True

    def tunnel_request(self, origin: Origin) -> bytes:
        authority = f"{origin.url_host}:{origin.port}"
        return f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}{self.header_line}\r\n\r\n".encode()

    def review(self, exchange: Exchange, is_frozen: Callable[[], bool]) -> None:
        """Keeps what the proxy said or did from passing for the receiver's."""
        status, failure, stage = exchange.status, exchange.failure, exchange.stage
        hears_the_proxy = stage is Stage.TUNNELLING or exchange.target.origin.scheme == "http"
        was_cut_off = failure is not None and failure.fault in (Fault.CONNECTION, Fault.PROTOCOL)
        heard_nothing = failure is not None and failure.fault is Fault.TIMEOUT and not exchange.bytes_read
        if status is None and (stage is Stage.REACHING_PROXY or (hears_the_proxy and was_cut_off)):
            self._blame(exchange, f"the proxy is down: {failure}")
        elif heard_nothing and is_frozen():
            self._blame(exchange, "the proxy is down: it takes connections, and answers nothing")
        elif hears_the_proxy and status == 407:
            self._blame(exchange, "the proxy refused the credentials of WEBHOOK_PROXY_URL")
        elif status is not None:
            self._failed_at = -math.inf
            # Squid's own pages quote the request's headers, and name its host.
            if stage is Stage.TUNNELLING or (hears_the_proxy and b"x-squid-error" in exchange.headers):
                verb = "refused to reach" if status == 403 else "could not reach"
                cause = f"the proxy {verb} the receiver: {status_text(status)}"
                exchange.status, exchange.failure = None, Failure(Fault.CONNECTION, cause)

    def _blame(self, exchange: Exchange, cause: str) -> None:
        self._failed_at = time.monotonic()
        exchange.status, exchange.failure = None, Failure(Fault.LOCAL, cause)
