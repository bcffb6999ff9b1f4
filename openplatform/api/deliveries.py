"""/api/app-webhooks/deliveries"""

import json
from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from openplatform.api.base import MAX_ID, AppApiViewSet, PageQuery, answers, found, page_of, success
from openplatform.api.filters import BY_TIME, IdFilter, SpanFilters, WordFilter, text_filter
from openplatform.subscriptions import deliveries
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS, Caller, gate
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body, Time
from webhooks.api.schema import shape
from webhooks.engine import sent_requests
from webhooks.explanations import Explanation, of_attempt, of_delivery
from webhooks.models import Attempt, Delivery, Event

STATES = {
    "pending": Delivery.State.PENDING,
    "retrying": Delivery.State.RETRYING,
    "success": Delivery.State.SUCCEEDED,
    "failed": Delivery.State.FAILED,
}


class Status(serializers.ChoiceField):
    """The engine's states, in this API's words."""

    def to_representation(self, value: Any) -> str:
        return next(word for word, state in STATES.items() if state == value)


class ExplanationSerializer(Body):
    reason = serializers.CharField(help_text="A word for programs. More may be added.")
    text = serializers.CharField(help_text="For people.")


@extend_schema_field(ExplanationSerializer)
class ExplanationField(serializers.ReadOnlyField):
    def __init__(self, explain: Callable[[Any], Explanation]) -> None:
        super().__init__(source="*")
        self.explain = explain

    def to_representation(self, value: Any) -> Any:
        return ExplanationSerializer(self.explain(value)).data


class AttemptSerializer(Body):
    attempt = serializers.IntegerField(source="number")
    responseStatus = serializers.IntegerField(allow_null=True)
    responseHeaders = serializers.SerializerMethodField(help_text="Unless it succeeded.")
    responseBody = serializers.SerializerMethodField()
    errorMessage = serializers.SerializerMethodField()
    durationMs = serializers.IntegerField()
    explanation = ExplanationField(of_attempt)
    createdAt = Time()

    def get_responseHeaders(self, attempt: Attempt) -> dict[str, str] | None:
        return json.loads(attempt.response_headers or "null")

    def get_responseBody(self, attempt: Attempt) -> str | None:
        return None if attempt.response_status is None else attempt.response_body

    def get_errorMessage(self, attempt: Attempt) -> str | None:
        return attempt.error or None


class DeliverySerializer(Body):
    id = serializers.IntegerField()
    subscriptionId = serializers.IntegerField(source="endpoint_id")
    clientId = serializers.CharField(source="endpoint.subscription.client_id", allow_null=True)
    eventType = serializers.CharField()
    eventId = serializers.CharField(source="event.public_id")
    resendOf = serializers.IntegerField(allow_null=True)
    status = Status(list(STATES), source="state")
    attempt = serializers.IntegerField(source="attempt_count")
    requestUrl = serializers.SerializerMethodField()
    responseStatus = serializers.IntegerField(source="last_attempt.response_status", allow_null=True)
    responseBody = serializers.SerializerMethodField()
    errorMessage = serializers.SerializerMethodField()
    durationMs = serializers.IntegerField(source="last_attempt.duration_ms", allow_null=True)
    nextRetryAt = Time(source="next_attempt_at", allow_null=True)
    finishedAt = Time(allow_null=True)
    createdAt = Time()

    def get_requestUrl(self, delivery: Delivery) -> str | None:
        last = delivery.last_attempt
        return (last.url if last else delivery.endpoint.masked_url) or None

    def get_responseBody(self, delivery: Delivery) -> str | None:
        last = delivery.last_attempt
        return last.response_body if last and last.response_status else None

    def get_errorMessage(self, delivery: Delivery) -> str | None:
        last = delivery.last_attempt
        return delivery.unsent_reason or (last and last.error) or None


class DeliveryDetailSerializer(DeliverySerializer):
    explanation = ExplanationField(of_delivery)
    requestHeaders = serializers.DictField(child=serializers.CharField(), help_text="Of the last request.")
    requestBody = serializers.CharField(allow_null=True)
    attempts = AttemptSerializer(many=True)

    def to_representation(self, delivery: Any) -> Any:
        delivery.request_headers, body = sent_requests.last_of(delivery)
        delivery.request_body = body and body.decode()
        return super().to_representation(delivery)


class DeliveryFilters(SpanFilters):
    subscriptionId = IdFilter("endpoint_id")
    # By the log's own column, which has an index.
    clientId = text_filter(method=lambda rows, _, given: rows.filter(tenant_id=gate().tenant_of(given) or -1))
    status = WordFilter("state", STATES, method=lambda rows, _, state: rows.filter(Delivery.in_state(state)))
    eventType = text_filter("event_type")
    eventId = text_filter(method=lambda rows, _, given: rows.filter(event__uuid=Event.uuid_for(given)))


class BatchRetrySerializer(Body):
    ids = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=MAX_ID),
        min_length=1,
        max_length=deliveries.MOST_RETRIED_AT_ONCE,
    )


DeliveryId = shape("DeliveryId", deliveryId=serializers.IntegerField())
Scheduled = shape("Scheduled", scheduled=serializers.IntegerField())


def shown_deliveries(caller: Caller) -> QuerySet[Delivery]:
    rows = deliveries.visible_to(caller).select_related("event", "endpoint__subscription__app")
    return rows.defer("event__body").prefetch_related("attempts")


class DeliveryViewSet(AppApiViewSet):
    tag = "Deliveries"
    queryset = Delivery.objects.none()
    filter_backends = (DjangoFilterBackend,)
    filterset_class = DeliveryFilters
    scopes = {
        "list": [VIEW_WEBHOOKS],
        "retrieve": [VIEW_WEBHOOKS],
        "retry": [MANAGE_WEBHOOKS],
        "resend": [MANAGE_WEBHOOKS],
        "batch_retry": [MANAGE_WEBHOOKS],
    }

    @extend_schema(
        summary="List deliveries", parameters=[PageQuery], responses=answers(page_of(DeliverySerializer))
    )
    def list(self, request: Request) -> JsonResponse:
        order = BY_TIME if self.query.keys() & {"since", "until"} else ["-pk"]
        return self.page(shown_deliveries(self.caller), DeliverySerializer, order)

    @extend_schema(summary="Show a delivery and its attempts", responses=answers(DeliveryDetailSerializer))
    def retrieve(self, request: Request, pk: str) -> JsonResponse:
        delivery = found(shown_deliveries(self.caller), "delivery", pk=pk)
        return success(DeliveryDetailSerializer(delivery).data)

    @extend_schema(summary="Retry a final failure", request=None, responses=answers(DeliveryId))
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> JsonResponse:
        self.refuse_fields()
        deliveries.retry(found(deliveries.visible_to(self.caller), "delivery", pk=pk))
        return success({"deliveryId": int(pk)})

    @extend_schema(
        summary="Send again, or bring a retry forward", request=None, responses=answers(DeliveryId)
    )
    @action(detail=True, methods=["post"])
    def resend(self, request: Request, pk: str) -> JsonResponse:
        self.refuse_fields()
        return success(
            {"deliveryId": deliveries.resend(found(deliveries.visible_to(self.caller), "delivery", pk=pk))}
        )

    @extend_schema(
        summary="Retry up to 100 final failures", request=BatchRetrySerializer, responses=answers(Scheduled)
    )
    @action(detail=False, methods=["post"], url_path="batch-retry")
    def batch_retry(self, request: Request) -> JsonResponse:
        visible = deliveries.visible_to(self.caller)
        return success({"scheduled": deliveries.retry_many(visible, **self.arguments(BatchRetrySerializer))})
