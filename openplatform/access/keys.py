"""API keys and their scopes. A key is stored only as its SHA-256; it is too random to need a slow hash."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from openplatform import lookups
from openplatform.models import ApiKey, App
from webhooks import validation
from webhooks.access import EVERY_SCOPE, MANAGE_WEBHOOKS, VIEW_WEBHOOKS, WRITE_TASKS
from webhooks.db import clock
from webhooks.errors import Invalid
from webhooks.validation import Rule, checked, nullable

MANAGE_APPS = "open:app:manage"
PUBLISH_EVENTS = "open:event:publish"
VIEW_METRICS = "open:metrics:view"

APP_SCOPES = (VIEW_WEBHOOKS, MANAGE_WEBHOOKS)
PLATFORM_SCOPES = (MANAGE_APPS, PUBLISH_EVENTS, WRITE_TASKS, VIEW_METRICS, EVERY_SCOPE)

MAX_SCOPES = 200

KEY_FORMAT = re.compile(r"oag_[0-9a-f]{64}")
_SCOPE_FORMAT = re.compile(r"[!-~]{1,128}")


_RULES: dict[str, Rule] = {
    "app": nullable(lookups.app),
    "name": validation.text(validation.LONGEST_NAME, may_be_blank=True),
    "scopes": nullable(validation.list_of(validation.text(128), MAX_SCOPES)),
    "expires_at": nullable(validation.moment),
}


class IssuedKey(NamedTuple):
    id: int
    key: str

    def __repr__(self) -> str:
        return f"IssuedKey(id={self.id}, key=...)"


def create_key(
    app: App | str | int | None,
    *,
    name: str = "",
    scopes: Iterable[str] | None = None,
    expires_at: datetime | str | None = None,
) -> IssuedKey:
    """For an app, or with None for the platform. The key cannot be read again."""
    given = checked(_RULES, locals())
    if given["scopes"] is None:
        given["scopes"] = list(APP_SCOPES) if given["app"] else [EVERY_SCOPE]
    for scope in given["scopes"]:
        _check_scope(scope, for_app=bool(given["app"]))
    if given["expires_at"] and given["expires_at"] <= clock.now():
        raise Invalid("expires_at", "is in the past")
    key = f"oag_{secrets.token_hex(32)}"
    return IssuedKey(ApiKey.objects.create(prefix=key[:12], digest=digest_of(key), **given).pk, key)


def delete_key(key: ApiKey | IssuedKey | int) -> None:
    """Revokes it for good. Its row stays, for the admin to show."""
    row = validation.apply(lookups.key, key.id if isinstance(key, IssuedKey) else key, "key")
    ApiKey.objects.filter(pk=row.pk, revoked_at=None).update(revoked_at=clock.now())


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _check_scope(scope: str, *, for_app: bool) -> None:
    if not _SCOPE_FORMAT.fullmatch(scope):
        raise Invalid("scopes", f"{scope[:128]!r} must be up to 128 ASCII characters, without spaces")
    if for_app and scope in PLATFORM_SCOPES:
        raise Invalid("scopes", f"only a platform key may hold {scope}")
    known = APP_SCOPES if for_app else APP_SCOPES + PLATFORM_SCOPES
    if scope.startswith("open:") and scope not in known:
        raise Invalid("scopes", f"{scope} is unknown; choose from {', '.join(known)}")
