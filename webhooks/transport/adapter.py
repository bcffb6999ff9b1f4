"""The `requests` adapter that every delivery is sent through."""

import ssl

import gevent
from requests import PreparedRequest
from requests.adapters import BaseAdapter

from webhooks.transport.connections import Route, failure_of
from webhooks.transport.decoding import ACCEPTED_ENCODINGS
from webhooks.transport.exchange import Exchange, Stage
from webhooks.transport.pool import Pool
from webhooks.transport.proxy import Proxy
from webhooks.transport.proxy_check import ProxyCheck, Watch
from webhooks.transport.reply import EXCERPT_BYTES, Failure, Fault
from webhooks.transport.tls import Identity, lean_contexts, tls_context, trust_the_rest
from webhooks.transport.urls import Target, parse_url

DEFAULT_HEADERS = {"User-Agent": "Hooklane", "Accept": "*/*", "Accept-Encoding": ACCEPTED_ENCODINGS}

# For each: what shows that a request has its own, and the line to add otherwise.
_DEFAULT_LINES = [(f"\n{name.lower()}:", f"\r\n{name}: {value}") for name, value in DEFAULT_HEADERS.items()]


class WebhookAdapter(BaseAdapter):
    """Used without a Session, so that no redirect, cookie, proxy variable or .netrc has any effect."""

    def __init__(
        self, *, ca_bundle: str, most_idle: int, proxy: Proxy | None, longest_timeout: float
    ) -> None:
        super().__init__()
        self.pool = Pool(most_idle)
        self.proxy = proxy
        self._proxy_check = ProxyCheck(proxy.origin, longest_timeout / 2) if proxy else None
        self._ca_bundle = ca_bundle

    def send(  # type: ignore[override]
        self, request: PreparedRequest, *, timeout: float, identity: Identity | None, keeps: int
    ) -> Exchange:
        """`timeout` covers the whole attempt. Returns no Response, which is costly and needs a status."""
        target = parse_url(request.url or "")
        body = request.body if isinstance(request.body, bytes) else b""
        exchange = Exchange(target, body, timeout, keeps or EXCERPT_BYTES)
        scheme, host, port, _ = target.origin
        tls = tls_context(self._ca_bundle, identity) if scheme == "https" else None
        proxy = None
        watch = Watch(self._proxy_check, timeout) if self._proxy_check else None
        deadline = gevent.Timeout(timeout)
        deadline.start()
        try:
            if self.proxy:
                exchange.stage = Stage.RESOLVING
                proxy = self.proxy if self.proxy.takes(target.origin) else None
            exchange.request_head = _head(request, target, len(body), None if tls else proxy)
            route = Route(host, port, tls, proxy)
            if identity and tls in lean_contexts:
                self._carry_with_few_cas(route, exchange)
            else:
                self.pool.carry(route, exchange)
        except (gevent.Timeout, Failure, OSError) as error:
            if isinstance(error, gevent.Timeout) and error is not deadline:
                raise
            exchange.failure = _failure(error, exchange)
            # It would hold this frame in a cycle, and the body with it, until the collector next runs.
            error.__traceback__ = None
        finally:
            deadline.close()
            if watch:
                watch.close()
        if proxy and watch:
            proxy.review(exchange, watch.found_it_frozen)
        return exchange

    def close(self) -> None:
        self.pool.close_idle(0)

    def _carry_with_few_cas(self, route: Route, exchange: Exchange) -> None:
        try:
            self.pool.carry(route, exchange)
        except ssl.SSLCertVerificationError:
            assert route.tls
            trust_the_rest(route.tls, self._ca_bundle)
            self.pool.carry(route, exchange)


def _failure(error: gevent.Timeout | Failure | OSError, exchange: Exchange) -> Failure:
    if isinstance(error, Failure):
        # A copy, without the errors that led to it and their tracebacks.
        return Failure(error.fault, str(error))
    if isinstance(error, OSError):
        return failure_of(error, exchange.stage)
    fault = Fault.LOCAL if exchange.stage is Stage.QUEUED else Fault.TIMEOUT
    return Failure(fault, f"timed out after {exchange.timeout:g} s while {exchange.stage}")


def _head(request: PreparedRequest, target: Target, length: int, proxy: Proxy | None) -> bytes:
    """`proxy` is one that reads the request, and so needs the whole URL."""
    lines = "".join([f"\r\n{name}: {value}" for name, value in request.headers.items()])  # type: ignore[str-bytes-safe]
    if not (lines.isascii() and lines.count("\n") == lines.count("\r") == len(request.headers)):
        raise Failure(Fault.LOCAL, "a request header holds a line break or a character that is not ASCII")
    lowered = lines.lower()
    for start, line in _DEFAULT_LINES:
        if start not in lowered:
            lines += line
    path = target.path
    if proxy:
        path, lines = f"http://{target.host_header}{path}", lines + proxy.header_line
    return (
        f"{request.method} {path} HTTP/1.1\r\nHost: {target.host_header}"
        f"{lines}\r\nContent-Length: {length}\r\n\r\n"
    ).encode()
