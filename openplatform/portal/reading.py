"""The rows that a visit may see, and how lists show a delivery."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet

from openplatform.events import catalogue
from openplatform.models import EventType, Subscription
from openplatform.portal.visits import Visit
from openplatform.subscriptions import deliveries, subscriptions
from webhooks.db import clock
from webhooks.models import Delivery, Endpoint, TaskWebhook
from webhooks.pages import deliveries as shown
from webhooks.pages import display


def endpoint(visit: Visit, pk: int) -> Subscription:
    return visit.one(subscriptions.visible_to(visit.caller), "endpoint", pk)


def task_deliveries(visit: Visit) -> QuerySet[Delivery]:
    own = visit.caller.own(Delivery.objects.filter(profile=TaskWebhook.PROFILE), "tenant_id")
    return own.exclude(endpoint__status=Endpoint.Status.DELETED)


def delivery(visit: Visit, pk: int) -> Delivery:
    """Of either contract."""
    return visit.one(
        with_details(deliveries.visible_to(visit.caller) | task_deliveries(visit)), "delivery", pk
    )


def open_types(visit: Visit) -> QuerySet[EventType]:
    """The platform's own come first."""
    kinds = catalogue.visible_to(visit.caller).filter(archived=False)
    return kinds.alias(is_built_in=Q(code__in=catalogue.BUILT_IN)).order_by("is_built_in", "code")


def with_details(rows: QuerySet[Delivery]) -> QuerySet[Delivery]:
    related = rows.select_related("event", "endpoint__subscription", "endpoint__taskwebhook__task")
    return related.defer("event__body").prefetch_related("attempts")


def listed(visit: Visit, rows: list[Delivery]) -> list[dict[str, Any]]:
    """For the template `delivery_rows.html`."""
    return [
        {
            "row": row,
            "url": visit.url("delivery", row.pk),
            "standing": shown.standing(row),
            "recipient": row.endpoint.masked_url if shown.is_of_task(row) else row.endpoint.subscription.name,
            "result": shown.last_result(row, for_operator=False),
            "time": display.brief_time(row.created_at),
        }
        for row in rows
    ]


def is_live(rows: list[Delivery]) -> bool:
    """Whether one of them is about to change."""
    soon = clock.now() + timedelta(minutes=2)
    return any(row.state in Delivery.UNFINISHED and (row.next_attempt_at or soon) <= soon for row in rows)
