"""API keys and their scopes. A key is stored only as its SHA-256; it is too random to need a slow hash."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from datetime import datetime

from openplatform.models import ApiKey, App
from webhooks.access import EVERY_SCOPE, MANAGE_WEBHOOKS, VIEW_WEBHOOKS, WRITE_TASKS
from webhooks.db import clock
from webhooks.db.times import for_orm
from webhooks.errors import Invalid

MANAGE_APPS = "open:app:manage"
PUBLISH_EVENTS = "open:event:publish"
VIEW_METRICS = "open:metrics:view"

APP_SCOPES = (VIEW_WEBHOOKS, MANAGE_WEBHOOKS)
PLATFORM_SCOPES = (MANAGE_APPS, PUBLISH_EVENTS, WRITE_TASKS, VIEW_METRICS, EVERY_SCOPE)

KEY_FORMAT = re.compile(r"oag_[0-9a-f]{64}")
_SCOPE_FORMAT = re.compile(r"[!-~]{1,128}")


def create_key(
    *,
    app: App | None,
    name: str = "",
    scopes: Iterable[str] | None = None,
    expires_at: datetime | None = None,
) -> tuple[ApiKey, str]:
    """Returns the row and the key itself, which cannot be read again."""
    held = list(dict.fromkeys(scopes if scopes is not None else APP_SCOPES if app else [EVERY_SCOPE]))
    for scope in held:
        _check_scope(scope, for_app=app is not None)
    expires_at = expires_at and for_orm(expires_at)
    if expires_at and expires_at <= clock.now():
        raise Invalid("expires_at", "is in the past")
    key = f"oag_{secrets.token_hex(32)}"
    row = ApiKey.objects.create(
        app=app, name=name, prefix=key[:12], digest=digest_of(key), scopes=held, expires_at=expires_at
    )
    return row, key


def revoke_key(key: ApiKey) -> None:
    ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=clock.now())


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
