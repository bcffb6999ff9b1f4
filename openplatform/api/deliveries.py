"""/api/app-webhooks/deliveries"""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from openplatform.api.base import MAX_ID, AppApiViewSet, PageQuery, found, success
from openplatform.subscriptions import deliveries
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS, gate
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Choice, StrictSerializer, Text, Time
from webhooks.models import Attempt, Delivery
from webhooks.transport.urls import mask_url

STATES = {
    "pending": Delivery.State.PENDING,
    "retrying": Delivery.State.RETRYING,
    "success": Delivery.State.SUCCEEDED,
    "failed": Delivery.State.FAILED,
}


class Status(Choice):
    """The engine's states, in this API's words."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(list(STATES), source="state", **kwargs)

    def to_internal_value(self, data: Any) -> Any:
        return STATES[super().to_internal_value(data)]

    def to_representation(self, value: Any) -> str:
        return next(word for word, state in STATES.items() if state == value)


class AttemptSerializer(serializers.Serializer[Attempt]):
    attempt = serializers.IntegerField(source="number")
    responseStatus = serializers.IntegerField(source="response_status", allow_null=True)
    responseBody = serializers.SerializerMethodField()
    errorMessage = serializers.SerializerMethodField()
    durationMs = serializers.IntegerField(source="duration_ms")
    createdAt = Time(source="created_at")

    def get_responseBody(self, attempt: Attempt) -> str | None:
        return None if attempt.response_status is None else attempt.response_body

    def get_errorMessage(self, attempt: Attempt) -> str | None:
        return attempt.error or None


class DeliverySerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    subscriptionId = serializers.IntegerField(source="endpoint_id")
    clientId = Text(source="endpoint.subscription.app.client_id")
    eventType = Text(source="event_type")
    eventId = serializers.UUIDField(source="event.uuid")
    status = Status()
    attempt = serializers.IntegerField(source="attempt_count")
    requestUrl = serializers.SerializerMethodField()
    responseStatus = serializers.IntegerField(source="last_attempt.response_status", allow_null=True)
    responseBody = serializers.SerializerMethodField()
    errorMessage = serializers.SerializerMethodField()
    durationMs = serializers.IntegerField(source="last_attempt.duration_ms", allow_null=True)
    nextRetryAt = Time(source="next_attempt_at", allow_null=True)
    finishedAt = Time(source="finished_at", allow_null=True)
    createdAt = Time(source="created_at")

    def get_requestUrl(self, delivery: Delivery) -> str:
        last = delivery.last_attempt
        return last.url if last else mask_url(delivery.endpoint.url)

    def get_responseBody(self, delivery: Delivery) -> str | None:
        last = delivery.last_attempt
        return last.response_body if last and last.response_status else None

    def get_errorMessage(self, delivery: Delivery) -> str | None:
        last = delivery.last_attempt
        return delivery.unsent_reason or (last and last.error) or None


class DeliveryDetailSerializer(DeliverySerializer):
    attempts = AttemptSerializer(many=True)


class DeliveryQuery(PageQuery):
    subscriptionId = serializers.IntegerField(
        source="endpoint_id", min_value=1, max_value=MAX_ID, required=False
    )
    clientId = Text(source="client_id", required=False)
    status = Status(required=False)
    eventType = Text(source="event_type", required=False)
    eventId = serializers.UUIDField(source="event__uuid", required=False)


class BatchRetrySerializer(StrictSerializer):
    ids = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=MAX_ID), min_length=1, max_length=100
    )


def shown_deliveries(app_id: int | None) -> QuerySet[Delivery]:
    rows = deliveries.visible_to(app_id).select_related("event", "endpoint__subscription__app")
    return rows.defer("event__body").prefetch_related("attempts")


class DeliveryViewSet(AppApiViewSet):
    scopes = {
        "list": [VIEW_WEBHOOKS],
        "retrieve": [VIEW_WEBHOOKS],
        "retry": [MANAGE_WEBHOOKS],
        "batch_retry": [MANAGE_WEBHOOKS],
    }

    def list(self, request: Request) -> JsonResponse:
        query = self.query(DeliveryQuery)
        if client_id := query.pop("client_id", None):
            query["tenant_id"] = gate().tenant_of(client_id) or 0
        return self.page(shown_deliveries(self.caller.tenant_id), query, DeliverySerializer)

    def retrieve(self, request: Request, pk: str) -> JsonResponse:
        delivery = found(shown_deliveries(self.caller.tenant_id), "delivery", pk=pk)
        return success(DeliveryDetailSerializer(delivery).data)

    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> JsonResponse:
        deliveries.retry(found(deliveries.visible_to(self.caller.tenant_id), "delivery", pk=pk))
        return success({"deliveryId": int(pk)})

    @action(detail=False, methods=["post"], url_path="batch-retry")
    def batch_retry(self, request: Request) -> JsonResponse:
        chosen = deliveries.visible_to(self.caller.tenant_id).filter(
            pk__in=self.validated(BatchRetrySerializer)["ids"]
        )
        return success({"scheduled": deliveries.retry_many(chosen)})
