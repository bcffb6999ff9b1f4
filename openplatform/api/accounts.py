"""/api/apps, and each app's keys."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request

from openplatform.access import accounts, keys
from openplatform.api.base import MAX_ID, AppApiViewSet, found, success
from openplatform.models import App
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import StrictSerializer, Text, Time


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
    clientId = Text(source="client_id", required=False)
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


class AppViewSet(AppApiViewSet):
    lookup_field = "client_id"
    lookup_value_regex = "[^/]+"
    scopes = dict.fromkeys(
        ["list", "create", "retrieve", "update", "partial_update", "destroy"], (keys.MANAGE_APPS,)
    )

    def list(self, request: Request) -> JsonResponse:
        return self.page(App.objects.prefetch_related("grants"), self.query(), AppSerializer)

    def create(self, request: Request) -> JsonResponse:
        return success(AppSerializer(accounts.create_app(**self.validated(AppSerializer))).data)

    def retrieve(self, request: Request, client_id: str) -> JsonResponse:
        return success(AppSerializer(_app(client_id)).data)

    def update(self, request: Request, client_id: str) -> JsonResponse:
        app = accounts.update_app(_app(client_id), **self.validated(AppSerializer, partial=True))
        return success(AppSerializer(app).data)

    def partial_update(self, request: Request, client_id: str) -> JsonResponse:
        return self.update(request, client_id)

    def destroy(self, request: Request, client_id: str) -> JsonResponse:
        accounts.delete_app(_app(client_id))
        return success(None)


class KeyViewSet(AppApiViewSet):
    scopes = dict.fromkeys(["list", "create", "destroy"], (keys.MANAGE_APPS,))

    def list(self, request: Request, client_id: str) -> JsonResponse:
        return self.page(_keys(client_id), self.query(), KeySerializer)

    def create(self, request: Request, client_id: str) -> JsonResponse:
        row, key = keys.create_key(app=_app(client_id), **self.validated(KeySerializer))
        return success({**KeySerializer(row).data, "key": key})

    def destroy(self, request: Request, client_id: str, pk: str) -> JsonResponse:
        keys.revoke_key(found(_keys(client_id), "key", pk=pk))
        return success(None)


def _app(client_id: str) -> App:
    return found(App.objects.all(), "app", client_id=client_id)


def _keys(client_id: str) -> Any:
    return _app(client_id).keys.filter(revoked_at=None)
