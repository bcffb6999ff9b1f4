"""/api/event-types"""

from rest_framework import serializers
from rest_framework.request import Request

from openplatform.access.keys import MANAGE_APPS
from openplatform.api.base import AppApiViewSet, found, success
from openplatform.events import catalogue
from openplatform.models import EventType
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import StrictSerializer, Text


class EventTypeSerializer(StrictSerializer):
    code = Text(read_only=True)
    label = Text(max_length=200, required=False, allow_blank=True)  # type: ignore[assignment]
    description = Text(max_length=catalogue.LONGEST_DESCRIPTION, required=False, allow_blank=True)
    schema = serializers.JSONField(required=False, allow_null=True)


class EventTypeViewSet(AppApiViewSet):
    lookup_field = "code"
    lookup_value_regex = "[^/]+"
    scopes = {"list": [], "retrieve": [], "update": [MANAGE_APPS]}

    def list(self, request: Request) -> JsonResponse:
        return self.page(EventType.objects.all(), self.query(), EventTypeSerializer)

    def retrieve(self, request: Request, code: str) -> JsonResponse:
        return success(EventTypeSerializer(found(EventType.objects.all(), "event type", code=code)).data)

    def update(self, request: Request, code: str) -> JsonResponse:
        return success(
            EventTypeSerializer(catalogue.put_event_type(code, **self.validated(EventTypeSerializer))).data
        )
