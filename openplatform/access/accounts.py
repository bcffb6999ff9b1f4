"""Creating, changing and deleting apps."""

import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction
from django.db.models import CharField, Exists, OuterRef, QuerySet, Value
from django.db.models.functions import Cast, Concat
from msgspec import UNSET

from openplatform import lookups
from openplatform.events import audiences
from openplatform.models import MAX_SITE_ID, App, Notice, SiteGrant
from webhooks import validation
from webhooks.access import Caller
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.engine.removal import hold_events, remove_events
from webhooks.errors import Conflict, Invalid, NotOwn
from webhooks.models import Event, Queue, Task
from webhooks.validation import Omittable, Rule, checked, integer

MAX_QUOTA = 10**15
MAX_SITES = 20_000
LONGEST_EMAIL = 254
REMOVAL_BATCH = 500
# The ORM reads each of a task's webhooks before it deletes them.
TASK_REMOVAL_BATCH = 100

_CLIENT_ID = re.compile(r"(?![.-])[A-Za-z0-9_.:@|+-]{1,128}")


def _new_client_id(value: Any) -> str:
    client_id = f"app_{secrets.token_hex(12)}" if value is None else validation.client_id(value)
    if not _CLIENT_ID.fullmatch(client_id):
        raise ValueError("use up to 128 letters, digits and _ . : @ | + -, not beginning with . or -")
    return client_id


def _owner_email(value: Any) -> str:
    address = "" if value is None else validation.text(LONGEST_EMAIL, may_be_blank=True)(value)
    try:
        if address:
            validate_email(address)
    except ValidationError:
        raise ValueError("must be one mail address, as in dev@example.com") from None
    return address


_RULES: dict[str, Rule] = {
    "app": lookups.app,
    "client_id": _new_client_id,
    "name": validation.text(validation.LONGEST_NAME),
    "owner_email": _owner_email,
    "quota": validation.object_of(dict.fromkeys(["qps", "daily", "monthly"], integer(0, MAX_QUOTA))),
    "site_ids": validation.list_of(integer(1, MAX_SITE_ID), MAX_SITES),
}


def visible_to(caller: Caller) -> QuerySet[App]:
    return caller.own(App.objects.all(), "pk")


def app_meant_by(caller: Caller, client_id: Any) -> App:
    """The app that a new row is to belong to. A caller that is an app need not name itself."""
    if client_id is None and caller.client_id is None:
        raise Invalid("client_id", "is required with a platform key")
    named = validation.apply(
        validation.client_id, caller.client_id if client_id is None else client_id, "client_id"
    )
    if app := visible_to(caller).filter(client_id=named).first():
        return app
    if caller.client_id:
        raise NotOwn("client_id", f"this key belongs to {caller.client_id}")
    raise Invalid("client_id", f"there is no app {named!r}")


def create_app(
    *,
    name: str,
    client_id: str | int | None = None,
    owner_email: str | None = None,
    quota: Omittable[Mapping[str, int]] = UNSET,
    site_ids: Iterable[int] = (),
) -> App:
    """Without a `client_id`, one is made up. `quota` may have `qps`, `daily` and `monthly`."""
    given = checked(_RULES, locals())
    site_ids = given.pop("site_ids")
    try:
        with transaction.atomic():
            app = App.objects.create(**_columns(given))
            _set_sites(app, site_ids)
    except IntegrityError:
        raise Conflict("client_id", f"{given['client_id']} is already in use") from None
    return app


def update_app(
    app: App | str | int,
    *,
    name: Omittable[str] = UNSET,
    owner_email: Omittable[str | None] = UNSET,
    quota: Omittable[Mapping[str, int]] = UNSET,
    site_ids: Omittable[Iterable[int]] = UNSET,
) -> App:
    """Changes only what is given, within `quota` too. Returns a fresh copy."""
    given = checked(_RULES, locals())
    row, sites = given.pop("app"), given.pop("site_ids", None)
    with transaction.atomic():
        App.objects.filter(pk=row.pk).update(**_columns(given), updated_at=clock.now())
        if sites is not None:
            _set_sites(row, sites)
    row.refresh_from_db()
    return row


def delete_app(app: App | str | int) -> None:
    """Its keys and deliveries stop, and what names it is erased, at once. Its rows go in the background."""
    row = checked(_RULES, locals())["app"]
    with transaction.atomic():
        endpoints.close(Queue.objects.filter(tenant_id=row.pk))
        App.objects.filter(pk=row.pk).update(deleted_at=clock.now(), client_id="", name="", owner_email="")
        row.keys.all().delete()
        row.grants.all().delete()


def _columns(given: dict[str, Any]) -> dict[str, Any]:
    caps = {f"quota_{period}": cap for period, cap in given.get("quota", {}).items()}
    return {name: value for name, value in given.items() if name != "quota"} | caps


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
    held = app.grants.filter(revoked_at=None)
    held.exclude(site_id__in=wanted).update(revoked_at=clock.now())
    new = wanted - set(held.values_list("site_id", flat=True))
    now = clock.now()
    SiteGrant.objects.bulk_create(SiteGrant(app=app, site_id=site_id, granted_at=now) for site_id in new)
