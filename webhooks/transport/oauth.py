"""Sending with a token from OAuth2's client-credentials grant."""

import re
import time
from collections.abc import Callable, Hashable
from typing import NamedTuple
from urllib.parse import quote_plus

import gevent
import msgspec
from oauthlib.oauth2 import BackendApplicationClient

from webhooks.transport import client
from webhooks.transport.headers import basic_authorization
from webhooks.transport.reply import Fault, Reply
from webhooks.transport.tls import Identity
from webhooks.wording import printable

LARGEST_REPLY = 64 * 1024
LONGEST_QUOTE = 200
# Also for a token that doesn't say when it expires.
LONGEST_USE = 24 * 3600
# A token is given up when a tenth of its life is left, or this many seconds if that is less.
WIDEST_MARGIN = 60
# These keep their kind, so that a token server which hangs is scheduled like a receiver which does.
_KEPT_FAULTS = (Fault.LOCAL, Fault.TIMEOUT, Fault.RESOLVER_DOWN)


class Grant(NamedTuple):
    token_url: str
    client_id: str
    client_secret: str
    scope: str = ""
    audience: str = ""
    # Where the id and the secret go: "basic" or "body".
    client_auth: str = "basic"


class _Issued(msgspec.Struct):
    """oauthlib would refuse some real servers' replies, for an empty `error` or an odd `scope`."""

    access_token: str
    expires_in: float | None = None


class Token(NamedTuple):
    text: str
    good_until: float


# Each is running, or holds a Token or the Reply of its failure.
_fetches: dict[Hashable, gevent.Greenlet] = {}


def send_with_token(
    send: Callable[[str, float], Reply], owner: int, grant: Grant, identity: Identity | None, timeout: float
) -> Reply:
    """`send` takes an Authorization header and seconds. `timeout` covers the tokens and the requests."""
    started, key = time.monotonic(), (owner, grant, identity)

    def seconds_left() -> float:
        return max(round(started + timeout - time.monotonic(), 3), 0.001)

    def attempt(refused: gevent.Greenlet | None) -> tuple[Reply, gevent.Greenlet]:
        fetch = _fetches.get(key)
        if fetch is None or fetch is refused or _is_spent(fetch):
            fetch = _fetches[key] = gevent.spawn(_fetch, grant, identity, timeout)
        # A first fetch ends in time by itself, and only its own reply says whose fault a timeout was.
        fetch.join(None if refused is None else seconds_left())
        if not fetch.ready():
            return _no_token(Fault.TIMEOUT, f"timed out after {timeout:g} s"), fetch
        found = fetch.get()
        if isinstance(found, Token):
            return send(f"Bearer {found.text}", seconds_left()), fetch
        return Reply(None, fault=found.fault, error=found.error), fetch

    reply, used = attempt(None)
    if reply.status == 401:
        reply, _ = attempt(used)
    reply.duration_ms = round((time.monotonic() - started) * 1000)
    return reply


def forget_spent() -> None:
    for key in [key for key, fetch in _fetches.items() if _is_spent(fetch)]:
        del _fetches[key]


def _is_spent(fetch: gevent.Greenlet) -> bool:
    is_good = isinstance(fetch.value, Token) and time.monotonic() < fetch.value.good_until
    return fetch.ready() and not is_good


def _fetch(grant: Grant, identity: Identity | None, timeout: float) -> Token | Reply:
    asked_at, library = time.monotonic(), BackendApplicationClient(grant.client_id)
    in_body = grant.client_auth == "body"
    form = library.prepare_request_body(
        scope=grant.scope or None,
        audience=grant.audience or None,
        include_client_id=in_body,
        client_secret=grant.client_secret if in_body else None,
    )
    login = basic_authorization(quote_plus(grant.client_id), quote_plus(grant.client_secret))
    headers = {
        "Content-Type": "application/x-www-form-urlencoded",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
        **({} if in_body else {"Authorization": login}),
    }
    reply = client.post(
        grant.token_url,
        headers,
        form.encode(),
        timeout=timeout,
        hidden=(grant.client_secret, login),
        identity=identity,
        keeps=LARGEST_REPLY,
    )
    if reply.error:
        fault = reply.fault if reply.fault in _KEPT_FAULTS else Fault.TOKEN
        return _no_token(fault, f"{reply.error} {printable(reply.body[:LONGEST_QUOTE])}".strip())
    try:
        issued = msgspec.json.decode(reply.content.decode("utf-8-sig"), type=_Issued, strict=False)
        lifetime = min(LONGEST_USE, issued.expires_in or LONGEST_USE)
        if re.fullmatch("[!-~]+", issued.access_token):
            return Token(issued.access_token, asked_at + lifetime - min(lifetime / 10, WIDEST_MARGIN))
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    # The reply is not quoted, as it may hold a token all the same.
    return _no_token(Fault.TOKEN, "the reply holds no usable access_token")


def _no_token(fault: Fault | None, cause: str) -> Reply:
    return Reply(None, fault=fault, error=f"no token from the token URL: {cause}")
