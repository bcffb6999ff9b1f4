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
            route, is_lean = Route(host, port, tls, proxy), identity is not None and tls in lean_contexts
            try:
                self.pool.carry(route, exchange)
            except ssl.SSLCertVerificationError:
                if not (tls and is_lean):
                    raise
                trust_the_rest(tls, self._ca_bundle)
                self.pool.carry(route, exchange)
        except gevent.Timeout as expired:
            if expired is not deadline:
                raise
            fault = Fault.LOCAL if exchange.stage is Stage.QUEUED else Fault.TIMEOUT
            exchange.failure = Failure(fault, f"timed out after {timeout:g} s while {exchange.stage}")
        except Failure as failure:
            # A copy, as the traceback would hold the exchange in a cycle, and its body with it.
            exchange.failure = Failure(failure.fault, str(failure))
        except OSError as error:
            exchange.failure = failure_of(error, exchange.stage)
        finally:
            deadline.close()
            if watch:
                watch.close()
        if proxy and watch:
            proxy.review(exchange, watch.found_it_frozen)
        return exchange

    def close(self) -> None:
        self.pool.close_idle(0)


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
