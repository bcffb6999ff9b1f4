"""Whom an event was published for, and which events an app has a right to."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat

from openplatform.models import PLATFORM_ID, App, SiteGrant
from webhooks.access import Caller
from webhooks.db import clock
from webhooks.models import Event, Task

APP, SITE, TEST, ABOUT = "app:", "site:", "test:", "about:"
EVERYONE = "all:0"
# Beyond so many conditions, looking each event's grant up is quicker.
MOST_SPANS = 20


def of_app(app_id: int) -> str:
    return f"{APP}{app_id}"


def of_site(site_id: int) -> str:
    return f"{SITE}{site_id}"


def of_tests(app_id: int) -> str:
    """Apart from the app's own audience, so that a replay doesn't send one subscription's test to another."""
    return f"{TEST}{app_id}"


def about(app_id: int) -> str:
    """Of Hooklane's own events, which only the platform gets."""
    return f"{ABOUT}{app_id}"


def parts_of(audience: str) -> tuple[str, int]:
    kind, colon, number = audience.partition(":")
    return kind + colon, int(number)


def needs_a_grant(app_id: int, audience: str) -> bool:
    return audience.startswith(SITE) and app_id != PLATFORM_ID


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
    return sorted([of_app(app_id), EVERYONE, *(audience for _, audience in granted([app_id]))])


def events_for(app_id: int) -> QuerySet[Event]:
    """What its subscriptions may get, tests aside."""
    if app_id == PLATFORM_ID:
        return all_events().exclude(audience__startswith=TEST)
    return Event.objects.filter(_for_app(app_id))


def visible_to(caller: Caller) -> QuerySet[Event]:
    return all_events() if caller.tenant_id is None else of_app_with_tests(caller.tenant_id)


def of_app_with_tests(app_id: int) -> QuerySet[Event]:
    return Event.objects.filter(_for_app(app_id) | Q(audience=of_tests(app_id)))


def named_for(app_id: int) -> list[str]:
    """Those whose events have the app's client id."""
    return [of_app(app_id), of_tests(app_id), about(app_id)]


def all_events() -> QuerySet[Event]:
    """Those of app webhooks, as against those of tasks."""
    return Event.objects.exclude(audience__startswith=Task.AUDIENCE)


def _for_app(app_id: int) -> Q:
    """Its own, the broadcasts of its time, and those of each site that it holds now and also held then."""
    born = App.with_deleted.filter(pk=app_id).values_list("created_at", flat=True).first() or clock.now()
    grants = list(SiteGrant.objects.filter(app_id=app_id).values_list("site_id", "granted_at", "revoked_at"))
    held = {site_id for site_id, _, revoked_at in grants if revoked_at is None}
    # Most of an app's grants share their times.
    sites_by_span = defaultdict(list)
    for site_id, *span in grants:
        if site_id in held:
            sites_by_span[tuple(span)].append(of_site(site_id))
    own = Q(audience=of_app(app_id)) | Q(audience=EVERYONE, created_at__gte=born)
    if len(sites_by_span) > MOST_SPANS:
        return own | Q(Exists(_grants_then(app_id)), audience__in=[of_site(site_id) for site_id in held])
    for (since, until), sites in sites_by_span.items():
        own |= Q(audience__in=sites, created_at__gte=since) & (Q(created_at__lt=until) if until else Q())
    return own


def _grants_then(app_id: int) -> QuerySet[Any]:
    return (
        SiteGrant.objects.annotate(audience=Concat(Value(SITE), "site_id", output_field=CharField()))
        .filter(app_id=app_id, audience=OuterRef("audience"), granted_at__lte=OuterRef("created_at"))
        .filter(Q(revoked_at=None) | Q(revoked_at__gt=OuterRef("created_at")))
    )
