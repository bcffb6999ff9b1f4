"""/api/notifications"""

from django_filters import FilterSet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from openplatform.api.base import AppApiViewSet, PageQuery, answers, page_of
from openplatform.api.filters import IdFilter, text_filter
from openplatform.models import Notice
from openplatform.notices import notices
from webhooks.access import VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body, Time


class NoticeSerializer(Body):
    id = serializers.IntegerField()
    clientId = serializers.CharField(source="app.client_id")
    type = serializers.CharField()
    subscriptionId = serializers.IntegerField()
    deliveryId = serializers.IntegerField()
    detail = serializers.CharField()
    autoDisabled = serializers.BooleanField()
    createdAt = Time()


class NoticeFilters(FilterSet):
    clientId = text_filter("app__client_id")
    subscriptionId = IdFilter("subscription_id")


class NoticeViewSet(AppApiViewSet):
    tag = "Notices"
    queryset = Notice.objects.none()
    filter_backends = (DjangoFilterBackend,)
    filterset_class = NoticeFilters
    scopes = {"list": [VIEW_WEBHOOKS]}

    @extend_schema(
        summary="List notices", parameters=[PageQuery], responses=answers(page_of(NoticeSerializer))
    )
    def list(self, request: Request) -> JsonResponse:
        rows = notices.visible_to(self.caller).select_related("app")
        return self.page(rows, NoticeSerializer)
