"""One bounded request. Runs only in a process that gevent has patched."""

import json
import logging
import resource
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache

from requests import PreparedRequest

from webhooks.conf import Conf, conf
from webhooks.transport.adapter import WebhookAdapter
from webhooks.transport.decoding import codec_of, decompressed
from webhooks.transport.excerpts import excerpt
from webhooks.transport.exchange import Exchange
from webhooks.transport.guard import parse_exemptions
from webhooks.transport.proxy import Proxy
from webhooks.transport.reply import EXCERPT_BYTES, Failure, Fault, Reply, status_text
from webhooks.transport.tls import Identity
from webhooks.transport.urls import MASK, InvalidUrl, mask_url

IDLE_SECONDS = 30
# Idle connections for each request that may be in flight. Opening one costs as much as three requests.
IDLE_FOR_A_REQUEST = 4
LONGEST_LOCATION = 500
LONGEST_RETRY_AFTER = 366 * 86400.0

_CREDENTIAL_HEADERS = (b"set-cookie", b"authorization", b"proxy-authorization")

logger = logging.getLogger(__name__)


def post(
    url: str,
    headers: dict[str, str],
    body: bytes,
    *,
    timeout: float,
    hidden: Sequence[str] = (),
    identity: Identity | None = None,
    keeps: int = 0,
) -> Reply:
    """Send once, within `timeout` seconds in all. `hidden` and the URL's secrets are masked in the reply.

    Up to `keeps` bytes of the reply are given unmasked too, as its `content`.
    """
    started = time.monotonic()
    request = PreparedRequest()
    request.method = "POST"
    request.url = url
    request.headers = headers  # type: ignore[assignment]
    request.body = body
    try:
        adapter = _adapter()
        exchange = adapter.send(request, timeout=timeout, identity=identity, keeps=keeps)
        reply = _reply(exchange, (*hidden, *adapter.proxy.credentials) if adapter.proxy else hidden)
        if keeps:
            encoding = exchange.headers.get(b"content-encoding", b"")
            reply.content = decompressed(exchange.body, encoding, keeps)[0][:keeps]
    except InvalidUrl as error:
        reply = Reply(None, fault=Fault.INVALID_URL, error=f"the URL is invalid: it {error}")
    except Failure as failure:
        reply = Reply(None, fault=failure.fault, error=str(failure))
    except Exception as error:
        logger.exception("A request to %s failed unexpectedly", mask_url(url))
        reply = Reply(None, fault=Fault.LOCAL, error=f"an internal error ({type(error).__name__})")
    reply.duration_ms = round((time.monotonic() - started) * 1000)
    return reply


def close_idle(seconds: float = IDLE_SECONDS) -> None:
    _adapter().pool.close_idle(seconds)


def proxy_is_failing() -> bool:
    """By the last request that this process sent through it."""
    proxy = _adapter().proxy
    return proxy is not None and proxy.is_failing


def _adapter() -> WebhookAdapter:
    return _adapter_for(conf())


# New settings get a new one, so that no connection outlives the exemption that let it open.
@lru_cache(maxsize=1)
def _adapter_for(settings: Conf) -> WebhookAdapter:
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    exceptions = parse_exemptions("WEBHOOK_NO_PROXY", settings.no_proxy)
    return WebhookAdapter(
        ca_bundle=settings.ca_bundle,
        most_idle=min(IDLE_FOR_A_REQUEST * settings.concurrency, open_files // 2),
        proxy=Proxy(settings.proxy_url, exceptions) if settings.proxy_url else None,
        longest_timeout=settings.timeout,
    )


def _reply(exchange: Exchange, hidden: Sequence[str]) -> Reply:
    status = exchange.status
    if status is None:
        assert exchange.failure is not None
        return Reply(None, fault=exchange.failure.fault, error=str(exchange.failure))
    credentials = (*hidden, *exchange.target.credentials)
    reply = Reply(status)
    if exchange.body:
        reply.body = _shown_body(exchange, credentials)
    if not 200 <= status < 300:
        reply.error = status_text(status)
        if status < 400 and (location := exchange.headers.get(b"location")):
            reply.error += f"; the redirect to {_shown_location(location, credentials)} was not followed"
        reply.retry_after = _retry_after(exchange.headers.get(b"retry-after", b""))
        reply.headers = _shown_headers(exchange, credentials)
    return reply


def _shown_body(exchange: Exchange, credentials: tuple[str, ...]) -> str:
    content, whole = decompressed(exchange.body, exchange.headers.get(b"content-encoding", b""))
    codec = codec_of(exchange.headers.get(b"content-type", b""))
    return excerpt(content, credentials, complete=exchange.complete and whole, codec=codec)


def _shown_location(location: bytes, credentials: tuple[str, ...]) -> str:
    masked = mask_url(location[:EXCERPT_BYTES].decode(errors="replace").strip())
    text = excerpt(masked.encode(), credentials, complete=len(location) <= EXCERPT_BYTES)
    return "".join(filter(str.isprintable, text[:LONGEST_LOCATION]))


def _shown_headers(exchange: Exchange, credentials: tuple[str, ...]) -> str:
    shown, size = {}, 0
    for name, value in exchange.headers.items():
        if (size := size + len(name) + len(value)) > EXCERPT_BYTES:
            break
        if name in (b"location", b"content-location"):
            text = _shown_location(value, credentials)
        else:
            text = MASK if name in _CREDENTIAL_HEADERS else excerpt(value, credentials)
        shown[excerpt(name, credentials)] = text
    return json.dumps(shown)


def _retry_after(header: bytes) -> float | None:
    header = header.strip()
    if header.replace(b".", b"", 1).isdigit():
        return min(float(header), LONGEST_RETRY_AFTER)
    try:
        date = parsedate_tz(header.decode())
        return None if date is None else min(max(0.0, mktime_tz(date) - time.time()), LONGEST_RETRY_AFTER)
    except (ValueError, OverflowError):
        return None
