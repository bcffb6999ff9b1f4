"""Events, with whom each went to, and why it didn't go to the others."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from openplatform.admin.shared import by_app
from openplatform.events import audiences, catalogue, inputs, routing
from openplatform.models import App, SiteGrant, Subscription
from webhooks.admin import display
from webhooks.admin.pages import Table
from webhooks.admin.payloads import PayloadPages
from webhooks.models import Event, Task

MOST_EXPLAINED = 50


@admin.register(Event)
class EventPages(PayloadPages):
    list_display = ("uuid", "type", "published_for", display.time_column("created_at", "Accepted"))
    list_filter = (by_app(lambda pk: Q(audience=audiences.of_app(pk))),)

    def with_related(self, rows: QuerySet[Event]) -> QuerySet[Event]:
        return rows.defer("body")

    def published_for(self, event: Event) -> str:
        kind, number = _audience(event)
        if kind == audiences.SITE:
            return f"Site {number}"
        owner = (Task if kind == Task.AUDIENCE else App).objects.filter(pk=number).first()
        if owner is None:
            return "Deleted"
        return display.link(display.url_of(owner), f"Task {owner}" if kind == Task.AUDIENCE else owner)

    def facts(self, event: Event) -> dict[str, object]:
        return {
            "Type": display.code(event.type),
            "Published for": self.published_for(event),
            "Idempotency key": event.idempotency_key,
            "Accepted": event.created_at,
        }

    def details(self, request: HttpRequest, event: Event) -> dict[str, Any]:
        links = {"All": display.page_url("webhooks_delivery", event=event.pk)}
        tables = [self.table(request, "Deliveries", event.deliveries.all(), omit="event_type", links=links)]
        if self.pages_of(request, Subscription):
            tables.append(_left_out(event))
        return super().details(request, event) | {
            "summary": "" if event.deliveries.exists() else _why_nobody(event),
            "tone": "warning",
            "tables": tables,
        }

    def payload_of(self, event: Event) -> bytes:
        return bytes(event.body)


def _audience(event: Event) -> tuple[str, int]:
    kind, colon, number = event.audience.partition(":")
    return kind + colon, int(number)


def _app_ids(event: Event) -> list[int]:
    kind, number = _audience(event)
    if kind == audiences.SITE:
        return list(SiteGrant.objects.filter(site_id=number).values_list("app_id", flat=True))
    return [number] if kind == audiences.APP else []


def _why_nobody(event: Event) -> str:
    if event.audience.startswith(audiences.SITE) and not _app_ids(event):
        return "It went to nobody: no app has had a grant for this site."
    return "It has no delivery: no enabled subscription matched it, or those that did have been deleted."


def _left_out(event: Event) -> Table | None:
    served = event.deliveries.values("endpoint_id")
    others = Subscription.objects.filter(app_id__in=_app_ids(event)).exclude(pk__in=served)
    rows = [
        [display.link_to(one), display.link_to(one.app), _why_not(one, event)]
        for one in others.select_related("app").order_by("pk")[:MOST_EXPLAINED]
    ]
    return Table("Not sent to", ["Subscription", "App", "Why, as it is set now"], rows) if rows else None


def _why_not(subscription: Subscription, event: Event) -> str:
    is_of_site = event.audience.startswith(audiences.SITE)
    if is_of_site and not audiences.events_for(subscription.app_id).filter(pk=event.pk).exists():
        return "Its app lacked the grant for this site then, or lacks it now."
    if not catalogue.covers(subscription.events, event.type):
        return f"It does not subscribe to {event.type}."
    router = routing.Router([routing.rule_of(subscription)])
    if subscription.filter and not router.routes(event.type, inputs.read_body(event.body).data):
        return "The payload does not pass its filter."
    if subscription.created_at > event.created_at:
        return "It was created after the event. Replay missed would send it."
    if subscription.status != Subscription.Status.ENABLED:
        return "It is disabled. Once it is enabled, Replay missed would send it."
    return "It was disabled or set otherwise at the time. Replay missed would send it."
