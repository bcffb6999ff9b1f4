"""/api/portal-links"""

from collections.abc import Sequence

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from openplatform.access import accounts, portal_links
from openplatform.api.base import AppApiViewSet, answers, success
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body, Time


class NewPortalLinkSerializer(Body):
    clientId = serializers.CharField(required=False)
    readOnly = serializers.BooleanField(required=False, help_text=f"Then {VIEW_WEBHOOKS} is enough.")
    expiresIn = serializers.IntegerField(required=False, min_value=1, max_value=portal_links.LONGEST_SECONDS)
    returnUrl = serializers.CharField(required=False, allow_null=True)


class PortalLinkSerializer(Body):
    url = serializers.CharField()
    expiresAt = Time()


class PortalLinkViewSet(AppApiViewSet):
    tag = "Portal"
    scopes = {"create": [MANAGE_WEBHOOKS]}

    def required_scopes(self) -> Sequence[str]:
        return [VIEW_WEBHOOKS, MANAGE_WEBHOOKS] if self.peek().get("readOnly") is True else [MANAGE_WEBHOOKS]

    @extend_schema(
        summary="Make a link to an app's portal",
        request=NewPortalLinkSerializer,
        responses=answers(PortalLinkSerializer),
    )
    def create(self, request: Request) -> JsonResponse:
        fields = self.arguments(NewPortalLinkSerializer)
        app = accounts.app_meant_by(self.caller, fields.pop("client_id", None))
        link = portal_links.portal_link(app, key=self.caller.key_id, **fields)
        return success(PortalLinkSerializer(link._replace(url=request.build_absolute_uri(link.url))).data)
