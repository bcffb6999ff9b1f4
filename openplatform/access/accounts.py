"""Creating, changing and deleting apps."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from msgspec import UNSET

from openplatform import lookups
from openplatform.access import app_removal
from openplatform.models import MAX_SITE_ID, ApiKey, App, SiteGrant, Usage
from webhooks import validation
from webhooks.access import Caller
from webhooks.broker.waking import wake_on_commit
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.errors import Conflict, Invalid, NotOwn
from webhooks.history import forget_in_history
from webhooks.models import Queue
from webhooks.validation import Omittable, Rule, checked, integer

MAX_QUOTA = 10**15
MAX_SITES = 20_000
LONGEST_EMAIL = 254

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


RULES: dict[str, Rule] = {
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
    given = checked(RULES, locals())
    try:
        with transaction.atomic():
            return insert([given])[0]
    except IntegrityError:
        raise Conflict("client_id", f"{given['client_id']} is already in use") from None


def insert(arguments: Sequence[Mapping[str, Any]]) -> list[App]:
    """Takes each app's checked arguments, inside a transaction."""
    now = clock.now()
    apps = App.objects.bulk_create(App(**_columns(given), created_at=now) for given in arguments)
    SiteGrant.objects.bulk_create(
        SiteGrant(app=app, site_id=site_id, granted_at=now)
        for app, given in zip(apps, arguments, strict=True)
        for site_id in given.get("site_ids", ())
    )
    return apps


def update_app(
    app: App | str | int,
    *,
    name: Omittable[str] = UNSET,
    owner_email: Omittable[str | None] = UNSET,
    quota: Omittable[Mapping[str, int]] = UNSET,
    site_ids: Omittable[Iterable[int]] = UNSET,
) -> App:
    """Changes only what is given, within `quota` too. Returns a fresh copy."""
    given = checked(RULES, locals())
    row, sites = given.pop("app"), given.pop("site_ids", None)
    with transaction.atomic():
        App.objects.filter(pk=row.pk).update(**_columns(given), updated_at=clock.now())
        if any(given.get("quota", {}).values()) and not any(row.quota.values()):
            # An app's first cap counts from when it is set.
            Usage.objects.filter(app=row).delete()
        if sites is not None:
            _set_sites(row, sites)
    row.refresh_from_db()
    return row


def delete_app(app: App | str | int) -> None:
    """Its keys and deliveries stop, and what names it is erased, at once. Its rows go in the background."""
    row = checked(RULES, locals())["app"]
    with transaction.atomic():
        forget_in_history(App, [row.pk])
        forget_in_history(ApiKey, row.keys.values_list("pk", flat=True))
        endpoints.close(Queue.objects.filter(tenant_id=row.pk))
        App.objects.filter(pk=row.pk).update(deleted_at=clock.now(), client_id="", name="", owner_email="")
        row.portal_links.all().delete()
        row.keys.all().delete()
        row.grants.all().delete()
        wake_on_commit(app_removal.CHORE)


def _columns(given: Mapping[str, Any]) -> dict[str, Any]:
    caps = {f"quota_{period}": cap for period, cap in given.get("quota", {}).items()}
    return {name: value for name, value in given.items() if name not in ("quota", "site_ids")} | caps


def _set_sites(app: App, site_ids: Iterable[int]) -> None:
    wanted = set(site_ids)
    held = app.grants.filter(revoked_at=None)
    held.exclude(site_id__in=wanted).update(revoked_at=clock.now())
    new = wanted - set(held.values_list("site_id", flat=True))
    now = clock.now()
    SiteGrant.objects.bulk_create(SiteGrant(app=app, site_id=site_id, granted_at=now) for site_id in new)
