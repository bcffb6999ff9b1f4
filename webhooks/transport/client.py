"""One bounded request. Runs only in a process that gevent has patched."""

import logging
import resource
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from http.client import responses

from requests import PreparedRequest

from webhooks.conf import conf
from webhooks.transport.adapter import WebhookAdapter
from webhooks.transport.decoding import codec_of, decompressed
from webhooks.transport.excerpts import excerpt
from webhooks.transport.exchange import Exchange
from webhooks.transport.reply import EXCERPT_BYTES, Failure, Fault, Reply
from webhooks.transport.urls import InvalidUrl, mask_url

IDLE_SECONDS = 30
# Idle connections for each request that may be in flight. Opening one costs as much as three requests.
IDLE_FOR_A_REQUEST = 4
LONGEST_LOCATION = 500
LONGEST_RETRY_AFTER = 366 * 86400.0

logger = logging.getLogger(__name__)


def post(
    url: str, headers: dict[str, str], body: bytes, *, timeout: float, hidden: Sequence[str] = ()
) -> Reply:
    """Send once, within `timeout` seconds in all. `hidden` and the URL's secrets are masked in the reply."""
    started = time.monotonic()
    request = PreparedRequest()
    request.method = "POST"
    request.url = url
    request.headers = headers  # type: ignore[assignment]
    request.body = body
    try:
        reply = _reply(_adapter().send(request, timeout=timeout), hidden)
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


def _adapter() -> WebhookAdapter:
    settings = conf()
    return _adapter_for(settings.ca_bundle, settings.concurrency, settings.allowed_hosts)


@lru_cache(maxsize=1)
def _adapter_for(ca_bundle: str, concurrency: int, _allowed_hosts: tuple[str, ...]) -> WebhookAdapter:
    # The exemptions are in the key so that no connection outlives the one that let it open.
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return WebhookAdapter(
        ca_bundle=ca_bundle, most_idle=min(IDLE_FOR_A_REQUEST * concurrency, open_files // 2)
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
        # The standard phrase, as the receiver's own could hold anything.
        reply.error = f"HTTP {status} {responses.get(status, '')}".rstrip()
        if status < 400 and (location := exchange.headers.get(b"location")):
            reply.error += f"; the redirect to {_shown_location(location, credentials)} was not followed"
        reply.retry_after = _retry_after(exchange.headers.get(b"retry-after", b""))
    return reply


def _shown_body(exchange: Exchange, credentials: tuple[str, ...]) -> str:
    content, whole = decompressed(exchange.body, exchange.headers.get(b"content-encoding", b""))
    codec = codec_of(exchange.headers.get(b"content-type", b""))
    return excerpt(content, credentials, complete=exchange.complete and whole, codec=codec)


def _shown_location(location: bytes, credentials: tuple[str, ...]) -> str:
    masked = mask_url(location[:EXCERPT_BYTES].decode(errors="replace").strip())
    text = excerpt(masked.encode(), credentials, complete=len(location) <= EXCERPT_BYTES)
    return "".join(filter(str.isprintable, text[:LONGEST_LOCATION]))


def _retry_after(header: bytes) -> float | None:
    header = header.strip()
    if header.replace(b".", b"", 1).isdigit():
        return min(float(header), LONGEST_RETRY_AFTER)
    try:
        date = parsedate_tz(header.decode())
        return None if date is None else min(max(0.0, mktime_tz(date) - time.time()), LONGEST_RETRY_AFTER)
    except (ValueError, OverflowError):
        return None
