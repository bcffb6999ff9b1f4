"""Events, with whom each went to, and why it didn't go to the others."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from openplatform.admin.shared import by_app
from openplatform.events import audiences
from openplatform.events.erasing import delete_event
from openplatform.models import PLATFORM_ID, App, EventType, Subscription
from openplatform.subscriptions import unsent
from webhooks.access import PLATFORM
from webhooks.admin import filters
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import Table
from webhooks.admin.payloads import PayloadPages
from webhooks.models import Event, Task
from webhooks.pages import display
from webhooks.validation import MAX_ID, typed_id

MOST_EXPLAINED = 50


class EventFilters(filters.SpanForm):
    site = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID)

    def condition(self, name: str, value: Any) -> Q:
        return Q(audience=audiences.of_site(value)) if name == "site" else super().condition(name, value)


@admin.register(Event)
class EventPages(PayloadPages):
    list_display = ("__str__", "type", "published_for", display.time_column("created_at", "Accepted"))
    list_filter = (
        filters.by_value(
            "type", "type", lambda: EventType.objects.order_by("code").values_list("code", "code")
        ),
        by_app(lambda pk: Q(audience=audiences.of_app(pk))),
        filters.typed(EventFilters),
    )
    is_always_by_time = True

    def with_related(self, rows: QuerySet[Event]) -> QuerySet[Event]:
        return rows.defer("body")

    def published_for(self, event: Event) -> str:
        kind, number = audiences.parts_of(event.audience)
        if event.audience == audiences.EVERYONE or number == PLATFORM_ID:
            return "All apps"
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
        all_url = display.page_url("webhooks_delivery", event=event.pk)
        tables = [
            self.table(request, "Deliveries", event.deliveries.all(), omit="event_type", all_url=all_url)
        ]
        if self.pages_of(request, Subscription):
            tables.append(_left_out(event, typed_id(request.GET.get("after"))))
        return super().details(request, event) | {
            "summary": "" if event.deliveries.exists() else unsent.why_to_nobody(event).text,
            "tone": "warning",
            "tables": tables,
        }

    def payload_of(self, event: Event) -> bytes:
        return bytes(event.body)

    @operation(
        "Erase",
        note="The event, its deliveries, their replies and their notices are removed for good.",
        offered=lambda event: not event.audience.startswith(Task.AUDIENCE),
        dangerous=True,
    )
    def delete(self, request: HttpRequest, event: Event) -> Done:
        delete_event(event.public_id)
        return Done("Erased the event.")


def _left_out(event: Event, after: int) -> Table | None:
    left_out = unsent.left_out(PLATFORM, event).order_by("pk")
    page = list(left_out.filter(pk__gt=after)[:MOST_EXPLAINED])
    has_more = bool(page) and left_out.filter(pk__gt=page[-1].pk).exists()
    rows = [
        [display.link_to(one), display.shown(one.app or "All apps"), unsent.why_not_to(one, event).text]
        for one in page
    ]
    links = {"From the first": "?" if after else "", "More": f"?after={page[-1].pk}" if has_more else ""}
    return (
        Table(f"Not sent to {left_out.count():,}", ["Subscription", "App", "Why"], rows, links)
        if rows
        else None
    )
