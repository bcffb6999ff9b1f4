"""A leased delivery, with all that it takes to send it."""

import zlib
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct, field

from webhooks.credentials import Credentials, Undecryptable, unseal
from webhooks.engine import sql
from webhooks.engine.removal import remove_deliveries
from webhooks.models.endpoints import whole_url
from webhooks.transport.urls import mask_url


class Target(Struct, frozen=True):
    id: int
    profile: str
    tenant_id: int
    logged_url: str
    style: str
    status: str
    # JSON, for its profile to read.
    options: str
    # Empty where its subscriber pulls.
    url: str = ""
    credentials: Credentials = field(default_factory=Credentials)
    never_logged: tuple[str, ...] = ()
    # Why nothing can be sent: what is needed cannot be decrypted.
    obstacle: str = ""

    @property
    def url_digest(self) -> int:
        """Never 0."""
        return zlib.crc32(self.url.encode()) + 1


class Message(Struct, frozen=True):
    event_id: str
    type: str
    audience: str
    body: bytes


class LeasedDelivery(Struct):
    entry: sql.Entry
    lease: int
    target: Target
    message: Message


def load(entries: Sequence[sql.Entry], lease: int, *, with_bodies: bool = True) -> dict[int, LeasedDelivery]:
    """By delivery id. Each body is read once. A delivery whose event or endpoint has gone is removed."""
    messages = {
        pk: Message(
            own_id or f"{u[:8]}-{u[8:12]}-{u[12:16]}-{u[16:20]}-{u[20:]}", kind, audience, body or b""
        )
        for pk, own_id, u, kind, audience, body in sql.LOAD_EVENTS(
            ids=list({e.event_id for e in entries}), with_bodies=with_bodies
        )
    }
    targets = {
        row[0]: _target(*row) for row in sql.LOAD_ENDPOINTS(ids=list({e.endpoint_id for e in entries}))
    }
    loaded = {
        entry.delivery_id: LeasedDelivery(entry, lease, targets[entry.endpoint_id], messages[entry.event_id])
        for entry in entries
        if entry.endpoint_id in targets and entry.event_id in messages
    }
    if len(loaded) < len(entries):
        remove_deliveries([entry.delivery_id for entry in entries if entry.delivery_id not in loaded])
    return loaded


# About 1 KB each.
@lru_cache(maxsize=50_000)
def _target(
    pk: int, profile: str, tenant_id: int, masked_url: str, style: str, status: str, options: str, sealed: str
) -> Target:
    known = pk, profile, tenant_id, mask_url(masked_url), style, status, options
    try:
        credentials = unseal(sealed).whole()
        return Target(*known, whole_url(masked_url, credentials), credentials, credentials.never_logged())
    except Undecryptable as error:
        return Target(*known, obstacle=str(error))
