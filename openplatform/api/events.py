"""/api/events"""

from datetime import UTC
from functools import partial
from typing import Any

import msgspec
from django.db.models import Count
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.serializers import BooleanField, CharField, IntegerField, JSONField, ListField

from openplatform.access.keys import MANAGE_APPS, PUBLISH_EVENTS
from openplatform.api import idempotency
from openplatform.api.base import (
    MAX_ID,
    AppApiViewSet,
    PageQuery,
    answers,
    found_event,
    page_of,
    success,
)
from openplatform.api.deliveries import STATES, DeliverySerializer, shown_deliveries
from openplatform.api.filters import BY_TIME, IdFilter, SpanFilters, text_filter
from openplatform.events import audiences, inputs
from openplatform.events.erasing import delete_event
from openplatform.events.publishing import Published, publish_inputs
from webhooks.access import VIEW_WEBHOOKS, gate
from webhooks.api.bodies import JsonResponse, read_text
from webhooks.api.fields import Body, Time
from webhooks.api.schema import shape
from webhooks.db.group_commit import GroupCommit
from webhooks.db.times import aware
from webhooks.db.transactions import once_free
from webhooks.models import Event

MAX_DELIVERIES_SHOWN = 1000

_publish_in_a_group = GroupCommit(
    partial(publish_inputs, name_index=False), takes_locks=lambda given: given.may_repeat
)

NewEvent = shape(
    "NewEvent",
    type=CharField(max_length=128),
    data=JSONField(allow_null=True, help_text="Any JSON value. It arrives byte for byte."),
    clientId=CharField(max_length=128, required=False, help_text="Give this, siteId or broadcast."),
    siteId=IntegerField(min_value=1, max_value=MAX_ID, required=False),
    broadcast=BooleanField(required=False, help_text="To every app."),
    eventId=CharField(max_length=128, required=False, help_text="Your own. By default a UUID is made."),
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
Receipt = shape("Receipt", eventId=CharField(), duplicate=BooleanField())
Receipts = shape("Receipts", events=Receipt(many=True))


class EventSummarySerializer(Body):
    type = CharField()
    eventId = CharField()
    clientId = CharField(allow_null=True)
    siteId = IntegerField(allow_null=True)
    scope = shape("Scope", siteId=IntegerField())(required=False)
    broadcast = BooleanField()
    occurredAt = Time()
    createdAt = Time()
    orderingKey = CharField(allow_null=True)

    def to_representation(self, event: Event) -> dict[str, Any]:
        envelope = msgspec.json.decode(event.body, type=dict[str, msgspec.Raw])
        kind, number = audiences.parts_of(event.audience)
        # Copies, so that a page of them doesn't keep every body.
        return {name: value.copy() for name, value in envelope.items() if name != "data"} | {
            "siteId": number if kind == audiences.SITE else None,
            "broadcast": event.audience == audiences.EVERYONE,
            "createdAt": aware(event.created_at).astimezone(UTC),
            "orderingKey": event.ordering_key,
        }


class EventSerializer(EventSummarySerializer):
    data = JSONField(allow_null=True)  # type: ignore[assignment]
    counts = shape("Counts", **{status: IntegerField() for status in STATES})()
    deliveries = DeliverySerializer(many=True)


class EventFilters(SpanFilters):
    clientId = text_filter(
        method=lambda rows, _, given: rows.filter(
            audience__in=audiences.named_for(gate().tenant_of(given) or -1)
        )
    )
    siteId = IdFilter(
        "audience", method=lambda rows, _, given: rows.filter(audience=audiences.of_site(given))
    )
    type = text_filter("type")


class EventViewSet(AppApiViewSet):
    """Reads its bodies with msgspec, not serializers: `data` must keep its bytes."""

    tag = "Events"
    lookup_value_regex = inputs.EVENT_ID_FORMAT
    path_types = {}
    queryset = Event.objects.none()
    filter_backends = (DjangoFilterBackend,)
    filterset_class = EventFilters
    scopes = {
        "create": [PUBLISH_EVENTS],
        "batch": [PUBLISH_EVENTS],
        **dict.fromkeys(["list", "retrieve", "retrieve_batch"], (VIEW_WEBHOOKS, PUBLISH_EVENTS)),
        **dict.fromkeys(["destroy", "destroy_batch"], (MANAGE_APPS,)),
    }

    @extend_schema(
        summary="List events", parameters=[PageQuery], responses=answers(page_of(EventSummarySerializer))
    )
    def list(self, request: Request) -> JsonResponse:
        return self.page(audiences.visible_to(self.caller), EventSummarySerializer, BY_TIME)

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

    @extend_schema(summary="Show an event and its deliveries", responses=answers(EventSerializer))
    def retrieve(self, request: Request, pk: str) -> JsonResponse:
        event = found_event(self.caller, pk)
        deliveries = shown_deliveries(self.caller).filter(event=event)
        counts = dict(deliveries.prefetch_related(None).values_list("state").annotate(Count("pk")))
        return success(
            {
                **EventSummarySerializer().to_representation(event),
                "data": inputs.read_body(event.body).data,
                "counts": {word: counts.get(state, 0) for word, state in STATES.items()},
                "deliveries": DeliverySerializer(
                    deliveries.order_by("pk")[:MAX_DELIVERIES_SHOWN], many=True
                ).data,
            }
        )

    @extend_schema(summary="Erase an event, with its deliveries", responses=answers())
    def destroy(self, request: Request, pk: str) -> JsonResponse:
        delete_event(found_event(self.caller, pk).public_id)
        return success(None)

    # "batch" is a valid id too.

    @extend_schema(exclude=True)
    @batch.mapping.get
    def retrieve_batch(self, request: Request) -> JsonResponse:
        return self.retrieve(request, "batch")

    @extend_schema(exclude=True)
    @batch.mapping.delete
    def destroy_batch(self, request: Request) -> JsonResponse:
        return self.destroy(request, "batch")


def _receipt(published: Published) -> dict[str, Any]:
    return {"eventId": published.event_id, "duplicate": published.duplicate}
