"""The bodies that no serializer of the API describes, since their views build or read them by hand."""

from typing import Any

from rest_framework import serializers
from rest_framework.serializers import BooleanField, CharField, IntegerField, JSONField, UUIDField

from openplatform.api.accounts import KeySerializer
from openplatform.api.base import MAX_ID
from openplatform.api.deliveries import STATES, DeliverySerializer
from openplatform.api.subscriptions import SubscriptionSerializer
from openplatform.events import inputs
from webhooks.api.fields import Time
from webhooks.taskhooks.api import a2a
from webhooks.taskhooks.api.base import ERROR_CODES


def shape(name: str, base: Any = serializers.Serializer, /, **fields: Any) -> Any:
    return type(name, (base,), {"__doc__": "", **fields})


NewEvent = shape(
    "NewEvent",
    type=CharField(max_length=128),
    data=JSONField(allow_null=True, help_text="Any JSON value. It arrives byte for byte."),
    clientId=CharField(max_length=128, required=False, help_text="Give this or siteId."),
    siteId=IntegerField(min_value=1, max_value=MAX_ID, required=False),
    idempotencyKey=CharField(max_length=255, required=False),
    occurredAt=Time(required=False),
)
NewEvents = shape(
    "NewEvents",
    events=serializers.ListField(child=NewEvent(), min_length=1, max_length=inputs.MAX_BATCH_EVENTS),
)
Receipt = shape("Receipt", eventId=UUIDField(), duplicate=BooleanField())
Receipts = shape("Receipts", events=Receipt(many=True))
Event = shape(
    "Event",
    type=CharField(),
    eventId=UUIDField(),
    clientId=CharField(allow_null=True),
    siteId=IntegerField(allow_null=True),
    scope=shape("Scope", siteId=IntegerField())(required=False),
    occurredAt=Time(),
    createdAt=Time(),
    data=JSONField(allow_null=True),
    counts=shape("Counts", **{status: IntegerField() for status in STATES})(),
    deliveries=DeliverySerializer(many=True),
)

CreatedSubscription = shape("CreatedSubscription", SubscriptionSerializer, secret=CharField())
Secret = shape("Secret", id=IntegerField(), secret=CharField())
CreatedKey = shape("CreatedKey", KeySerializer, key=CharField())
DeliveryId = shape("DeliveryId", deliveryId=IntegerField())
JobId = shape("JobId", jobId=IntegerField())
Scheduled = shape("Scheduled", scheduled=IntegerField())

AppError = shape("AppError", code=IntegerField(), message=CharField(), data=JSONField(allow_null=True))
_TASK_ERROR_CODES = sorted({*ERROR_CODES.values(), "invalid_json", "missing_param", "internal_error"})
TaskError = shape(
    "TaskError",
    success=BooleanField(),
    error=shape("TaskFault", code=serializers.ChoiceField(_TASK_ERROR_CODES), message=CharField())(),
)

RpcCall = shape(
    "RpcCall",
    jsonrpc=serializers.ChoiceField(["2.0"]),
    id=JSONField(required=False, allow_null=True),
    method=serializers.ChoiceField(list(a2a.METHODS)),
    params=serializers.DictField(help_text="As A2A 1.0 defines them for the method."),
)
RpcAnswer = shape(
    "RpcAnswer",
    jsonrpc=CharField(),
    id=JSONField(allow_null=True),
    result=serializers.DictField(required=False),
    error=shape("RpcFault", code=IntegerField(), message=CharField())(required=False),
)
