"""/api/event-types"""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from openplatform.access.keys import MANAGE_APPS
from openplatform.api.base import AppApiViewSet, PageQuery, answers, found, page_of, success
from openplatform.events import catalogue
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body
from webhooks.validation import LONGEST_NAME


class EventTypeSerializer(Body):
    code = serializers.CharField(read_only=True)
    label = serializers.CharField(max_length=LONGEST_NAME, required=False, allow_blank=True)  # type: ignore[assignment]
    description = serializers.CharField(
        max_length=catalogue.LONGEST_DESCRIPTION, required=False, allow_blank=True
    )
    schema = serializers.JSONField(required=False, allow_null=True)
    example = serializers.JSONField(required=False, allow_null=True)
    archived = serializers.BooleanField(required=False)


class EventTypeViewSet(AppApiViewSet):
    tag = "Event types"
    lookup_field = "code"
    # A code may hold slashes.
    lookup_value_regex = ".*[^/]"
    scopes = {"list": [], "retrieve": [], "update": [MANAGE_APPS], "destroy": [MANAGE_APPS]}

    @extend_schema(
        summary="List event types", parameters=[PageQuery], responses=answers(page_of(EventTypeSerializer))
    )
    def list(self, request: Request) -> JsonResponse:
        return self.page(catalogue.visible_to(self.caller), EventTypeSerializer)

    @extend_schema(summary="Show an event type", responses=answers(EventTypeSerializer))
    def retrieve(self, request: Request, code: str) -> JsonResponse:
        return success(
            EventTypeSerializer(found(catalogue.visible_to(self.caller), "event type", code=code)).data
        )

    @extend_schema(
        summary="Add or change an event type",
        request=EventTypeSerializer,
        responses=answers(EventTypeSerializer),
    )
    def update(self, request: Request, code: str) -> JsonResponse:
        return success(
            EventTypeSerializer(catalogue.put_event_type(code, **self.arguments(EventTypeSerializer))).data
        )

    @extend_schema(summary="Delete an event type that nothing uses", responses=answers())
    def destroy(self, request: Request, code: str) -> JsonResponse:
        catalogue.delete_event_type(code)
        return success(None)
