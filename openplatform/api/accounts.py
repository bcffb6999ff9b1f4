"""/api/apps, and each app's keys."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from openplatform.access import accounts, keys, portal_links, quotas
from openplatform.api.base import MAX_ID, AppApiViewSet, PageQuery, answers, found, page_of, success
from openplatform.models import ApiKey, App
from webhooks.access import MANAGE_WEBHOOKS, Caller
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body, Time
from webhooks.api.schema import shape
from webhooks.validation import LONGEST_NAME


class QuotaSerializer(Body):
    qps = serializers.IntegerField(min_value=0, max_value=accounts.MAX_QUOTA, required=False)
    daily = serializers.IntegerField(min_value=0, max_value=accounts.MAX_QUOTA, required=False)
    monthly = serializers.IntegerField(min_value=0, max_value=accounts.MAX_QUOTA, required=False)


class AppSerializer(Body):
    clientId = serializers.CharField(required=False)
    name = serializers.CharField(max_length=LONGEST_NAME)
    ownerEmail = serializers.EmailField(required=False, allow_blank=True, allow_null=True)
    quota = QuotaSerializer(required=False)
    siteIds = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=MAX_ID), required=False
    )
    createdAt = Time(read_only=True)
    updatedAt = Time(read_only=True)


class KeySerializer(Body):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=LONGEST_NAME, required=False, allow_blank=True)
    prefix = serializers.CharField(read_only=True)
    scopes = serializers.ListField(child=serializers.CharField(), max_length=keys.MAX_SCOPES, required=False)
    expiresAt = Time(required=False, allow_null=True)
    createdAt = Time(read_only=True)


class CreatedKeySerializer(KeySerializer):
    key = serializers.CharField()


Use = shape(
    "Use", used=serializers.IntegerField(), limit=serializers.IntegerField(help_text="0 is unlimited.")
)
Usage = shape("Usage", daily=Use(), monthly=Use())


class AppViewSet(AppApiViewSet):
    tag = "Apps"
    lookup_field = "client_id"
    lookup_value_regex = "[^/]+"
    scopes = dict.fromkeys(
        ["list", "create", "retrieve", "update", "partial_update", "destroy", "usage"], (keys.MANAGE_APPS,)
    ) | {"revoke_portal_links": (keys.MANAGE_APPS, MANAGE_WEBHOOKS)}

    def is_free(self) -> bool:
        return self.action == "usage" and self.caller.tenant_id is not None

    @extend_schema(summary="List apps", parameters=[PageQuery], responses=answers(page_of(AppSerializer)))
    def list(self, request: Request) -> JsonResponse:
        return self.page(accounts.visible_to(self.caller).prefetch_related("grants"), AppSerializer)

    @extend_schema(summary="Add an app", request=AppSerializer, responses=answers(AppSerializer))
    def create(self, request: Request) -> JsonResponse:
        return success(AppSerializer(accounts.create_app(**self.arguments(AppSerializer))).data)

    @extend_schema(summary="Show an app", responses=answers(AppSerializer))
    def retrieve(self, request: Request, client_id: str) -> JsonResponse:
        return success(AppSerializer(_app(self.caller, client_id)).data)

    @extend_schema(
        summary="Change the fields given",
        request=AppSerializer(partial=True),
        responses=answers(AppSerializer),
    )
    def update(self, request: Request, client_id: str) -> JsonResponse:
        app, fields = _app(self.caller, client_id), self.arguments(AppSerializer, partial=True)
        # It never changes, but may be sent back with the rest.
        fields.pop("client_id", None)
        return success(AppSerializer(accounts.update_app(app, **fields)).data)

    partial_update = update

    @extend_schema(summary="Delete an app", responses=answers())
    def destroy(self, request: Request, client_id: str) -> JsonResponse:
        accounts.delete_app(_app(self.caller, client_id))
        return success(None)

    @extend_schema(summary="Show an app's calls; its own key may too", responses=answers(Usage))
    @action(detail=True)
    def usage(self, request: Request, client_id: str) -> JsonResponse:
        return success(quotas.usage_of(_app(self.caller, client_id)))

    @extend_schema(summary="End all of an app's portal links", responses=answers())
    @action(detail=True, methods=["delete"], url_path="portal-links")
    def revoke_portal_links(self, request: Request, client_id: str) -> JsonResponse:
        portal_links.revoke_portal_links(_app(self.caller, client_id))
        return success(None)


class KeyViewSet(AppApiViewSet):
    tag = "Keys"
    scopes = dict.fromkeys(["list", "create", "destroy"], (keys.MANAGE_APPS,))

    @extend_schema(
        summary="List an app's keys", parameters=[PageQuery], responses=answers(page_of(KeySerializer))
    )
    def list(self, request: Request, client_id: str) -> JsonResponse:
        return self.page(_keys(self.caller, client_id), KeySerializer)

    @extend_schema(
        summary="Issue a key, shown once", request=KeySerializer, responses=answers(CreatedKeySerializer)
    )
    def create(self, request: Request, client_id: str) -> JsonResponse:
        issued = keys.create_key(_app(self.caller, client_id), **self.arguments(KeySerializer))
        return success({**KeySerializer(ApiKey.objects.get(pk=issued.id)).data, "key": issued.key})

    @extend_schema(summary="Revoke a key", responses=answers())
    def destroy(self, request: Request, client_id: str, pk: str) -> JsonResponse:
        keys.delete_key(found(_keys(self.caller, client_id), "key", pk=pk))
        return success(None)


def _app(caller: Caller, client_id: str) -> App:
    return found(accounts.visible_to(caller), "app", client_id=client_id)


def _keys(caller: Caller, client_id: str) -> Any:
    return _app(caller, client_id).keys.filter(revoked_at=None)
