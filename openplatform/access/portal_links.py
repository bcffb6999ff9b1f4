"""Links to the portal. Each is a credential, and is stored as a key is."""

import re
import secrets
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.urls import reverse

from openplatform import lookups
from openplatform.access.keys import digest_of
from openplatform.models import ApiKey, App, PortalLink
from webhooks import validation
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS, Caller
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.transport.urls import clean_url
from webhooks.validation import Rule, checked, nullable

LONGEST_SECONDS = 7 * 24 * 3600
TOKEN_FORMAT = re.compile("opl_[0-9a-f]{64}")


class IssuedLink(NamedTuple):
    url: str
    expires_at: datetime

    def __repr__(self) -> str:
        return f"IssuedLink(url=..., expires_at={self.expires_at!r})"


def _page_url(value: Any) -> str:
    """A browser opens it, not we, so it passes no guard."""
    return clean_url(validation.string(value))


_RULES: dict[str, Rule] = {
    "client_id": lookups.app,
    "read_only": validation.boolean,
    "expires_in": validation.integer(1, LONGEST_SECONDS, note=" (a week)"),
    "return_url": nullable(_page_url),
    "base_url": nullable(_page_url),
    "key": nullable(lookups.key),
}


def portal_link(
    client_id: App | str | int,
    *,
    read_only: bool = False,
    expires_in: int = 3600,
    return_url: str | None = None,
    base_url: str | None = None,
    key: ApiKey | int | None = None,
) -> IssuedLink:
    """With no `base_url` and no OPEN_WEBHOOK_PORTAL_BASE_URL, its `url` is a path. It ends with `key`."""
    given = checked(_RULES, locals())
    token, now = f"opl_{secrets.token_hex(32)}", clock.now()
    link = PortalLink.objects.create(
        app=given["client_id"],
        key=given["key"],
        digest=digest_of(token),
        read_only=read_only,
        return_url=given["return_url"] or "",
        expires_at=min(
            filter(None, [now + timedelta(seconds=expires_in), given["key"] and given["key"].expires_at])
        ),
        created_at=now,
    )
    base = (given["base_url"] or conf().portal.base_url).rstrip("/")
    return IssuedLink(base + reverse("openplatform:portal:endpoints", args=[token]), link.expires_at)


def revoke_portal_links(app: App | str | int) -> None:
    row, now = validation.apply(lookups.app, app, "app"), clock.now()
    row.portal_links.filter(expires_at__gt=now).update(expires_at=now)


def find(token: str) -> PortalLink | None:
    """Also one that has ended, whose page leads back to the platform."""
    if not TOKEN_FORMAT.fullmatch(token):
        return None
    return PortalLink.objects.select_related("app", "key").filter(digest=digest_of(token)).first()


def caller_of(link: PortalLink) -> Caller | None:
    """None once it has ended."""
    if link.expires_at <= clock.now() or link.app.deleted_at or (link.key and link.key.revoked_at):
        return None
    scopes = [VIEW_WEBHOOKS] if link.read_only else [VIEW_WEBHOOKS, MANAGE_WEBHOOKS]
    return Caller(link.app_id, link.app.client_id, frozenset(scopes))
