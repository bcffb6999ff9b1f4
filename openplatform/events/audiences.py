"""Whom an event was published for, and which events an app has a right to."""

from collections.abc import Iterable

from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat

from openplatform.models import SiteGrant
from webhooks.access import Caller
from webhooks.models import Event

APP, SITE, TEST = "app:", "site:", "test:"


def of_app(app_id: int) -> str:
    return f"{APP}{app_id}"


def of_site(site_id: int) -> str:
    return f"{SITE}{site_id}"


def of_tests(app_id: int) -> str:
    """Apart from the app's own audience, so that a replay doesn't send one subscription's test to another."""
    return f"{TEST}{app_id}"


def parts_of(audience: str) -> tuple[str, int]:
    kind, colon, number = audience.partition(":")
    return kind + colon, int(number)


def granted(app_ids: Iterable[int]) -> set[tuple[int, str]]:
    """The sites that these apps hold now, as pairs of an app and an audience."""
    grants = SiteGrant.objects.filter(app_id__in=app_ids, revoked_at=None)
    return {(app_id, of_site(site_id)) for app_id, site_id in grants.values_list("app_id", "site_id")}


def withdrawn(app_id: int) -> set[str]:
    """The sites that the app once held and holds no longer."""
    grants = list(SiteGrant.objects.filter(app_id=app_id).values_list("site_id", "revoked_at"))
    held = {site_id for site_id, revoked_at in grants if revoked_at is None}
    return {of_site(site_id) for site_id, _ in grants if site_id not in held}


def held_by(app_id: int) -> list[str]:
    return sorted([of_app(app_id), *(audience for _, audience in granted([app_id]))])


def events_for(app_id: int) -> QuerySet[Event]:
    """Its own, and those of each site that it holds now and also held when they were published."""
    held = held_by(app_id)
    if len(held) == 1:
        return Event.objects.filter(audience=of_app(app_id))
    held_then = (
        SiteGrant.objects.annotate(audience=Concat(Value(SITE), "site_id", output_field=CharField()))
        .filter(app_id=app_id, audience=OuterRef("audience"), granted_at__lte=OuterRef("created_at"))
        .filter(Q(revoked_at=None) | Q(revoked_at__gt=OuterRef("created_at")))
    )
    events = Event.objects.filter(audience__in=held)
    return events.filter(Q(audience=of_app(app_id)) | Exists(held_then))


def visible_to(caller: Caller) -> QuerySet[Event]:
    if caller.tenant_id is None:
        return all_events()
    return events_for(caller.tenant_id) | Event.objects.filter(audience=of_tests(caller.tenant_id))


def all_events() -> QuerySet[Event]:
    """Those of app webhooks, as against those of tasks."""
    return Event.objects.filter(
        Q(audience__startswith=APP) | Q(audience__startswith=SITE) | Q(audience__startswith=TEST)
    )
