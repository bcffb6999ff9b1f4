"""/api/notifications"""

from rest_framework import serializers
from rest_framework.request import Request

from openplatform.api.base import MAX_ID, AppApiViewSet, PageQuery
from openplatform.models import Notice
from openplatform.notices import notices
from webhooks.access import VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Text, Time


class NoticeSerializer(serializers.Serializer[Notice]):
    id = serializers.IntegerField()
    clientId = Text(source="app.client_id")
    type = Text()
    subscriptionId = serializers.IntegerField(source="subscription_id")
    deliveryId = serializers.IntegerField(source="delivery_id")
    detail = Text()
    autoDisabled = serializers.BooleanField(source="auto_disabled")
    createdAt = Time(source="created_at")


class NoticeQuery(PageQuery):
    clientId = Text(source="app__client_id", required=False)
    subscriptionId = serializers.IntegerField(
        source="subscription_id", min_value=1, max_value=MAX_ID, required=False
    )


class NoticeViewSet(AppApiViewSet):
    scopes = {"list": [VIEW_WEBHOOKS]}

    def list(self, request: Request) -> JsonResponse:
        rows = notices.visible_to(self.caller.tenant_id).select_related("app")
        return self.page(rows, self.query(NoticeQuery), NoticeSerializer)
