"""Creating, changing and deleting apps."""

import re
import secrets
from collections.abc import Iterable
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import CharField, Exists, OuterRef, Value
from django.db.models.functions import Cast, Concat

from openplatform.events import audiences
from openplatform.models import MAX_SITE_ID, App, Notice, SiteGrant
from webhooks.access import as_client_id
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.engine.removal import hold_events, remove_events
from webhooks.errors import Conflict, Invalid
from webhooks.models import Event, Queue, Task

MAX_QUOTA = 10**15
REMOVAL_BATCH = 500
# The ORM reads each of a task's webhooks before it deletes them.
TASK_REMOVAL_BATCH = 100

_CLIENT_ID = re.compile(r"(?![.-])[A-Za-z0-9_.:@|+-]{1,128}")


def create_app(*, name: str, client_id: str | int = "", site_ids: Iterable[int] = (), **fields: Any) -> App:
    """`fields` are `owner_email`, `quota_qps`, `quota_daily` and `quota_monthly`."""
    client_id = str(as_client_id(client_id) or f"app_{secrets.token_hex(12)}")
    if not _CLIENT_ID.fullmatch(client_id):
        raise Invalid(
            "client_id", "use up to 128 letters, digits and _ . : @ | + -, not beginning with . or -"
        )
    try:
        with transaction.atomic():
            app = App.objects.create(name=name, client_id=client_id, **fields)
            _set_sites(app, site_ids)
    except IntegrityError:
        raise Conflict("client_id", f"{client_id} is already in use") from None
    return app


def update_app(app: App, *, site_ids: Iterable[int] | None = None, **fields: Any) -> App:
    """Changes only what is given. The client id never changes."""
    fields.pop("client_id", None)
    with transaction.atomic():
        App.objects.filter(pk=app.pk).update(**fields, updated_at=clock.now())
        if site_ids is not None:
            _set_sites(app, site_ids)
    app.refresh_from_db()
    return app


def delete_app(app: App) -> None:
    """Its keys and deliveries stop, and what names it is erased, at once. Its rows go in the background."""
    now = clock.now()
    with transaction.atomic():
        endpoints.close(Queue.objects.filter(tenant_id=app.pk))
        App.objects.filter(pk=app.pk).update(deleted_at=now, client_id="", name="", owner_email="")
        app.keys.all().delete()
        app.grants.all().delete()


def remove_deleted_apps() -> bool:
    """Most only wait for the engine to remove their closed queues, so one query passes over those."""
    its_id = Cast(OuterRef("pk"), CharField())
    its_audiences = [Concat(Value(kind), its_id) for kind in (audiences.APP, audiences.TEST)]
    queues = Queue.objects.filter(tenant_id=OuterRef("pk"))
    with_work = App.with_deleted.filter(
        Exists(Event.objects.filter(audience__in=its_audiences))
        | Exists(Task.objects.filter(tenant_id=OuterRef("pk")))
        | Exists(Notice.objects.filter(app=OuterRef("pk")))
        | Exists(queues.filter(closed_at=None))
        | ~Exists(queues),
        deleted_at__isnull=False,
    )
    return any(map(_remove_some_of, with_work))


def _remove_some_of(app: App) -> bool:
    if _remove_some_events([audiences.of_app(app.pk), audiences.of_tests(app.pk)]) or _remove_some_tasks(app):
        return True
    if ids := list(app.notices.values_list("pk", flat=True)[:REMOVAL_BATCH]):
        Notice.objects.filter(pk__in=ids).delete()
        return True
    # The engine removes the queues last, so the app goes after them.
    queues = Queue.objects.filter(tenant_id=app.pk)
    if queues.filter(closed_at=None).exists():
        endpoints.close(queues)
    elif not queues.exists() and not Task.objects.filter(tenant_id=app.pk).exists():
        app.delete()
    return False


def _remove_some_tasks(app: App) -> bool:
    with transaction.atomic():
        # A report that began before the delete holds its task until it has stored its event.
        free = Task.objects.filter(tenant_id=app.pk).select_for_update(skip_locked=True)
        tasks = list(free.only("pk")[:TASK_REMOVAL_BATCH])
        if not _remove_some_events([task.audience for task in tasks]):
            Task.objects.filter(pk__in=[task.pk for task in tasks]).delete()
    return bool(tasks)


def _remove_some_events(of_audiences: list[str]) -> bool:
    ids = list(Event.objects.filter(audience__in=of_audiences).values_list("pk", flat=True)[:REMOVAL_BATCH])
    if ids:
        with transaction.atomic():
            remove_events(list(hold_events(ids)))
    return bool(ids)


def _set_sites(app: App, site_ids: Iterable[int]) -> None:
    wanted = set(site_ids)
    if not all(1 <= site_id <= MAX_SITE_ID for site_id in wanted):
        raise Invalid("site_ids", f"each must be from 1 to {MAX_SITE_ID}")
    held = app.grants.filter(revoked_at=None)
    held.exclude(site_id__in=wanted).update(revoked_at=clock.now())
    new = wanted - set(held.values_list("site_id", flat=True))
    now = clock.now()
    SiteGrant.objects.bulk_create(SiteGrant(app=app, site_id=site_id, granted_at=now) for site_id in new)
