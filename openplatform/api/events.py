"""/api/events"""

from functools import partial
from typing import Any

import msgspec
from django.db.models import Count, QuerySet
from rest_framework.decorators import action
from rest_framework.request import Request

from openplatform.access.keys import PUBLISH_EVENTS
from openplatform.api.base import AppApiViewSet, found, success
from openplatform.api.deliveries import STATES, DeliverySerializer, shown_deliveries
from openplatform.events import audiences, inputs
from openplatform.events.publishing import Published, publish_inputs
from webhooks.access import VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse, read_text
from webhooks.db.group_commit import GroupCommit
from webhooks.models import Event

MAX_DELIVERIES_SHOWN = 1000

_publish_in_a_group = GroupCommit(partial(publish_inputs, name_index=False))


class EventViewSet(AppApiViewSet):
    """Reads its bodies with msgspec, not serializers: `data` must keep its bytes."""

    lookup_value_regex = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    scopes = {
        "create": [PUBLISH_EVENTS],
        "batch": [PUBLISH_EVENTS],
        "retrieve": [VIEW_WEBHOOKS, PUBLISH_EVENTS],
    }

    def create(self, request: Request) -> JsonResponse:
        given = inputs.from_json(read_text(request, limit=inputs.MAX_EVENT_BYTES))
        return success(_receipt(_publish_in_a_group(given)), 202)

    @action(detail=False, methods=["post"])
    def batch(self, request: Request) -> JsonResponse:
        batch = inputs.batch_from_json(read_text(request, limit=inputs.MAX_BATCH_BYTES))
        return success({"events": [_receipt(one) for one in publish_inputs(batch, name_index=True)]}, 202)

    def retrieve(self, request: Request, pk: str) -> JsonResponse:
        event = found(self._readable(), "event", uuid=pk)
        body = inputs.read_body(event.body)
        deliveries = shown_deliveries(self.caller.tenant_id).filter(event=event)
        counts = dict(deliveries.prefetch_related(None).values_list("state").annotate(Count("pk")))
        return success(
            {
                **msgspec.json.decode(event.body, type=dict[str, msgspec.Raw]),
                "siteId": body.scope and body.scope.site_id,
                "createdAt": event.created_at,
                "counts": {word: counts.get(state, 0) for word, state in STATES.items()},
                "deliveries": DeliverySerializer(
                    deliveries.order_by("pk")[:MAX_DELIVERIES_SHOWN], many=True
                ).data,
            }
        )

    def _readable(self) -> QuerySet[Event]:
        app_id = self.caller.tenant_id
        if app_id is None:
            return audiences.all_events()
        return audiences.events_for(app_id) | Event.objects.filter(audience=audiences.of_tests(app_id))


def _receipt(published: Published) -> dict[str, Any]:
    return {"eventId": published.event_id, "duplicate": published.duplicate}
