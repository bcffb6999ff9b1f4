"""/api/apps, and each app's keys."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from openplatform.access import accounts, keys
from openplatform.api.base import MAX_ID, AppApiViewSet, PageQuery, answers, found, page_of, success
from openplatform.models import App
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import ClientId, StrictSerializer, Text, Time


class QuotaSerializer(StrictSerializer):
    qps = serializers.IntegerField(
        source="quota_qps", min_value=0, max_value=accounts.MAX_QUOTA, required=False
    )
    daily = serializers.IntegerField(
        source="quota_daily", min_value=0, max_value=accounts.MAX_QUOTA, required=False
    )
    monthly = serializers.IntegerField(
        source="quota_monthly", min_value=0, max_value=accounts.MAX_QUOTA, required=False
    )


class AppSerializer(StrictSerializer):
    clientId = ClientId(source="client_id", required=False)
    name = Text(max_length=200)
    ownerEmail = serializers.EmailField(
        source="owner_email", max_length=254, required=False, allow_blank=True, allow_null=True
    )
    quota = QuotaSerializer(source="*", required=False)
    siteIds = serializers.ListField(
        source="site_ids", child=serializers.IntegerField(min_value=1, max_value=MAX_ID), required=False
    )
    createdAt = Time(source="created_at", read_only=True)
    updatedAt = Time(source="updated_at", read_only=True)

    def validate_ownerEmail(self, value: str | None) -> str:
        return value or ""


class KeySerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    name = Text(max_length=200, required=False, allow_blank=True)
    prefix = Text(read_only=True)
    scopes = serializers.ListField(child=Text(), max_length=200, required=False)
    expiresAt = Time(source="expires_at", required=False, allow_null=True)
    createdAt = Time(source="created_at", read_only=True)


class CreatedKeySerializer(KeySerializer):
    key = Text()


class AppViewSet(AppApiViewSet):
    tag = "Apps"
    lookup_field = "client_id"
    lookup_value_regex = "[^/]+"
    scopes = dict.fromkeys(
        ["list", "create", "retrieve", "update", "partial_update", "destroy"], (keys.MANAGE_APPS,)
    )

    @extend_schema(summary="List apps", parameters=[PageQuery], responses=answers(page_of(AppSerializer)))
    def list(self, request: Request) -> JsonResponse:
        return self.page(App.objects.prefetch_related("grants"), AppSerializer)

    @extend_schema(summary="Add an app", request=AppSerializer, responses=answers(AppSerializer))
    def create(self, request: Request) -> JsonResponse:
        return success(AppSerializer(accounts.create_app(**self.validated(AppSerializer))).data)

    @extend_schema(summary="Show an app", responses=answers(AppSerializer))
    def retrieve(self, request: Request, client_id: str) -> JsonResponse:
        return success(AppSerializer(_app(client_id)).data)

    @extend_schema(
        summary="Change the fields given",
        request=AppSerializer(partial=True),
        responses=answers(AppSerializer),
    )
    def update(self, request: Request, client_id: str) -> JsonResponse:
        app = accounts.update_app(_app(client_id), **self.validated(AppSerializer, partial=True))
        return success(AppSerializer(app).data)

    partial_update = update

    @extend_schema(summary="Delete an app", responses=answers())
    def destroy(self, request: Request, client_id: str) -> JsonResponse:
        accounts.delete_app(_app(client_id))
        return success(None)


class KeyViewSet(AppApiViewSet):
    tag = "Keys"
    scopes = dict.fromkeys(["list", "create", "destroy"], (keys.MANAGE_APPS,))

    @extend_schema(
        summary="List an app's keys", parameters=[PageQuery], responses=answers(page_of(KeySerializer))
    )
    def list(self, request: Request, client_id: str) -> JsonResponse:
        return self.page(_keys(client_id), KeySerializer)

    @extend_schema(
        summary="Issue a key, shown once", request=KeySerializer, responses=answers(CreatedKeySerializer)
    )
    def create(self, request: Request, client_id: str) -> JsonResponse:
        row, key = keys.create_key(app=_app(client_id), **self.validated(KeySerializer))
        return success({**KeySerializer(row).data, "key": key})

    @extend_schema(summary="Revoke a key", responses=answers())
    def destroy(self, request: Request, client_id: str, pk: str) -> JsonResponse:
        keys.revoke_key(found(_keys(client_id), "key", pk=pk))
        return success(None)


def _app(client_id: str) -> App:
    return found(App.objects.all(), "app", client_id=client_id)


def _keys(client_id: str) -> Any:
    return _app(client_id).keys.filter(revoked_at=None)
