"""Creating, changing and deleting apps."""

import re
import secrets
from collections.abc import Iterable
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from openplatform.events import audiences
from openplatform.models import MAX_SITE_ID, App, Notice, SiteGrant
from webhooks.db.transactions import Lock, take_lock
from webhooks.engine import endpoints
from webhooks.engine.removal import remove_events
from webhooks.errors import Conflict, Invalid
from webhooks.models import Event, Queue, Task

MAX_QUOTA = 10**15
REMOVAL_BATCH = 500

_CLIENT_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,127}")


def create_app(*, name: str, client_id: str = "", site_ids: Iterable[int] = (), **fields: Any) -> App:
    """`fields` are `owner_email`, `quota_qps`, `quota_daily` and `quota_monthly`."""
    client_id = client_id or f"app_{secrets.token_hex(12)}"
    if not _CLIENT_ID.fullmatch(client_id):
        raise Invalid(
            "clientId: use up to 128 letters, digits and _ . : @ -, beginning with a letter or digit"
        )
    try:
        with transaction.atomic():
            app = App.objects.create(name=name, client_id=client_id, **fields)
            _set_sites(app, site_ids)
    except IntegrityError:
        raise Conflict(f"clientId: {client_id} is already in use") from None
    return app


def update_app(app: App, *, site_ids: Iterable[int] | None = None, **fields: Any) -> App:
    """Changes only what is given. The client id never changes."""
    fields.pop("client_id", None)
    with transaction.atomic():
        App.objects.filter(pk=app.pk).update(**fields, updated_at=timezone.now())
        if site_ids is not None:
            _set_sites(app, site_ids)
    app.refresh_from_db()
    return app


def delete_app(app: App) -> None:
    """Its keys and deliveries stop at once. Its rows go in the background."""
    now = timezone.now()
    with transaction.atomic():
        take_lock(Lock.HEALTH)
        endpoints.close(Queue.objects.filter(tenant_id=app.pk))
        App.objects.filter(pk=app.pk).update(deleted_at=now)
        app.keys.all().delete()
        app.grants.all().delete()


def remove_deleted_apps() -> bool:
    return any(map(_remove_some_of, App.with_deleted.filter(deleted_at__isnull=False)))


def _remove_some_of(app: App) -> bool:
    events = Event.objects.filter(audience__in=[audiences.of_app(app.pk), audiences.of_tests(app.pk)])
    if ids := list(events.values_list("pk", flat=True)[:REMOVAL_BATCH]):
        remove_events(ids)
        return True
    for rows in (Notice.objects.filter(app=app), Task.objects.filter(tenant_id=app.pk, webhooks=None)):
        if ids := list(rows.values_list("pk", flat=True)[:REMOVAL_BATCH]):
            rows.model.objects.filter(pk__in=ids).delete()
            return True
    # The engine removes the queues last, so the app goes after them.
    queues = Queue.objects.filter(tenant_id=app.pk)
    if queues.filter(closed_at=None).exists():
        endpoints.close(queues)
    elif not queues.exists():
        app.delete()
    return False


def _set_sites(app: App, site_ids: Iterable[int]) -> None:
    wanted = set(site_ids)
    if not all(1 <= site_id <= MAX_SITE_ID for site_id in wanted):
        raise Invalid(f"siteIds: each must be from 1 to {MAX_SITE_ID}")
    held = app.grants.filter(revoked_at=None)
    held.exclude(site_id__in=wanted).update(revoked_at=timezone.now())
    new = wanted - set(held.values_list("site_id", flat=True))
    SiteGrant.objects.bulk_create(SiteGrant(app=app, site_id=site_id) for site_id in new)
