"""/api/events"""

from datetime import UTC
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import Count
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.serializers import BooleanField, CharField, IntegerField, JSONField, ListField, UUIDField

from openplatform.access.keys import PUBLISH_EVENTS
from openplatform.api import idempotency
from openplatform.api.base import MAX_ID, AppApiViewSet, answers, found, success
from openplatform.api.deliveries import STATES, DeliverySerializer, shown_deliveries
from openplatform.events import audiences, inputs
from openplatform.events.publishing import Published, publish_inputs
from webhooks.access import VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse, read_text
from webhooks.api.fields import Time
from webhooks.api.schema import shape
from webhooks.db.group_commit import GroupCommit
from webhooks.db.times import aware
from webhooks.db.transactions import once_free

MAX_DELIVERIES_SHOWN = 1000

_publish_in_a_group = GroupCommit(
    partial(publish_inputs, name_index=False), takes_locks=lambda given: given.idempotency_key
)

NewEvent = shape(
    "NewEvent",
    type=CharField(max_length=128),
    data=JSONField(allow_null=True, help_text="Any JSON value. It arrives byte for byte."),
    clientId=CharField(max_length=128, required=False, help_text="Give this or siteId."),
    siteId=IntegerField(min_value=1, max_value=MAX_ID, required=False),
    idempotencyKey=CharField(max_length=inputs.LONGEST_KEY, required=False),
    occurredAt=Time(required=False),
    orderingKey=CharField(
        max_length=inputs.LONGEST_ORDERING_KEY,
        required=False,
        help_text="An ordered subscription keeps the order within each key.",
    ),
)
NewEvents = shape(
    "NewEvents", events=ListField(child=NewEvent(), min_length=1, max_length=inputs.MAX_BATCH_EVENTS)
)
Receipt = shape("Receipt", eventId=UUIDField(), duplicate=BooleanField())
Receipts = shape("Receipts", events=Receipt(many=True))
ShownEvent = shape(
    "Event",
    type=CharField(),
    eventId=UUIDField(),
    clientId=CharField(allow_null=True),
    siteId=IntegerField(allow_null=True),
    scope=shape("Scope", siteId=IntegerField())(required=False),
    occurredAt=Time(),
    createdAt=Time(),
    orderingKey=CharField(allow_null=True),
    data=JSONField(allow_null=True),
    counts=shape("Counts", **{status: IntegerField() for status in STATES})(),
    deliveries=DeliverySerializer(many=True),
)


class EventViewSet(AppApiViewSet):
    """Reads its bodies with msgspec, not serializers: `data` must keep its bytes."""

    tag = "Events"
    lookup_value_regex = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    path_types = {"id": UUID}
    scopes = {
        "create": [PUBLISH_EVENTS],
        "batch": [PUBLISH_EVENTS],
        "retrieve": [VIEW_WEBHOOKS, PUBLISH_EVENTS],
    }

    @extend_schema(
        summary="Publish an event",
        parameters=[idempotency.PARAMETER],
        request=NewEvent,
        responses=answers(Receipt, 202),
    )
    def create(self, request: Request) -> JsonResponse:
        given = inputs.from_json(read_text(request, limit=inputs.MAX_EVENT_BYTES))
        if key := idempotency.key_of(request):
            idempotency.cover_event(given, key)
        return success(_receipt(_publish_in_a_group(given)), 202)

    @extend_schema(
        summary="Publish a batch, all or none",
        parameters=[idempotency.PARAMETER],
        request=NewEvents,
        responses=answers(Receipts, 202),
    )
    @action(detail=False, methods=["post"])
    def batch(self, request: Request) -> JsonResponse:
        batch = inputs.batch_from_json(read_text(request, limit=inputs.MAX_BATCH_BYTES))
        if key := idempotency.key_of(request):
            idempotency.cover_batch(batch, key)
        published = once_free(partial(publish_inputs, batch, name_index=True))
        return success({"events": [_receipt(one) for one in published]}, 202)

    @extend_schema(summary="Show an event and its deliveries", responses=answers(ShownEvent))
    def retrieve(self, request: Request, pk: str) -> JsonResponse:
        event = found(audiences.visible_to(self.caller), "event", uuid=pk)
        body = inputs.read_body(event.body)
        deliveries = shown_deliveries(self.caller).filter(event=event)
        counts = dict(deliveries.prefetch_related(None).values_list("state").annotate(Count("pk")))
        return success(
            {
                **msgspec.json.decode(event.body, type=dict[str, msgspec.Raw]),
                "siteId": body.scope and body.scope.site_id,
                "createdAt": aware(event.created_at).astimezone(UTC),
                "orderingKey": event.ordering_key,
                "counts": {word: counts.get(state, 0) for word, state in STATES.items()},
                "deliveries": DeliverySerializer(
                    deliveries.order_by("pk")[:MAX_DELIVERIES_SHOWN], many=True
                ).data,
            }
        )


def _receipt(published: Published) -> dict[str, Any]:
    return {"eventId": published.event_id, "duplicate": published.duplicate}
