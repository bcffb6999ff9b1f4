"""/api/app-webhooks"""

from typing import Any

from django.db.models import Q, QuerySet
from django_filters import FilterSet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from openplatform.api.base import AppApiViewSet, PageQuery, answers, found, page_of, success
from openplatform.api.deliveries import DeliveryId
from openplatform.api.event_types import EventTypeSerializer
from openplatform.api.filters import WordFilter, text_filter
from openplatform.models import App, EventType, ReplayJob, Subscription
from openplatform.subscriptions import replays, subscriptions
from openplatform.subscriptions.subscriptions import MASK, STATUSES
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Choice, ClientId, EndpointUrl, StrictSerializer, Text, Time
from webhooks.api.schema import shape
from webhooks.errors import Forbidden, Invalid


class Flag(serializers.BooleanField):
    def to_internal_value(self, data: Any) -> bool:
        if not isinstance(data, bool):
            raise serializers.ValidationError("must be true or false")
        return data


class Headers(serializers.DictField):
    child = Text(allow_blank=True, trim_whitespace=False)

    def get_attribute(self, instance: Subscription) -> dict[str, str]:
        return subscriptions.masked_headers(instance)


class SubscriptionSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    clientId = Text(source="app.client_id", read_only=True)
    name = Text(max_length=200)
    url = EndpointUrl()
    signMode = Choice(Subscription.SignMode.values, source="style", required=False)
    events = serializers.ListField(child=Text(), max_length=500, required=False)
    filter = serializers.DictField(required=False, allow_null=True)
    headers = Headers(required=False)
    status = Choice(STATUSES, required=False)
    maxConcurrency = serializers.IntegerField(source="queue.max_concurrency", required=False)
    rateLimit = serializers.IntegerField(source="queue.rate_limit", required=False, allow_null=True)
    ordered = Flag(source="queue.ordered", required=False)
    hasSecret = serializers.BooleanField(default=True, read_only=True)
    secretMasked = Text(default=MASK, read_only=True)
    lastDeliveryAt = Time(source="last_delivery_at", read_only=True, allow_null=True)
    consecutiveFailures = serializers.IntegerField(source="consecutive_failures", read_only=True)
    autoDisabledAt = Time(source="auto_disabled_at", read_only=True, allow_null=True)
    createdAt = Time(source="created_at", read_only=True)
    updatedAt = Time(source="updated_at", read_only=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        limits = attrs.pop("queue", {})
        return attrs | limits


class NewSubscriptionSerializer(SubscriptionSerializer):
    clientId = ClientId(source="client_id", required=False)
    secret = Text(required=False, trim_whitespace=False)


class CreatedSubscriptionSerializer(SubscriptionSerializer):
    secret = Text()


class SubscriptionFilters(FilterSet):
    clientId = text_filter("app__client_id")
    status = WordFilter("status", {status: status for status in STATUSES})
    keyword = text_filter(method="in_name_or_url", max_length=4096)

    def in_name_or_url(self, rows: QuerySet[Subscription], _: str, value: str) -> QuerySet[Subscription]:
        return rows.filter(Q(name__icontains=value) | Q(masked_url__icontains=value))


class NewSecretSerializer(StrictSerializer):
    secret = Text(required=False, trim_whitespace=False)
    overlapSeconds = serializers.IntegerField(source="overlap_seconds", required=False)


class SpanSerializer(StrictSerializer):
    since = Time()
    until = Time(required=False, allow_null=True)


class JobSerializer(serializers.Serializer[ReplayJob]):
    jobId = serializers.IntegerField(source="pk")
    kind = serializers.ChoiceField(ReplayJob.Kind.values)
    status = serializers.ChoiceField(ReplayJob.Status.values)
    scheduled = serializers.IntegerField()
    error = Text(allow_blank=True, help_text="Why it failed.")
    since = Time()
    until = Time()
    beganBeforeHistory = serializers.BooleanField(source="began_before_history")
    createdAt = Time(source="created_at")


Secret = shape("Secret", id=serializers.IntegerField(), secret=Text())
JobId = shape("JobId", jobId=serializers.IntegerField())


class SubscriptionViewSet(AppApiViewSet):
    tag = "Subscriptions"
    queryset = Subscription.objects.none()
    filter_backends = (DjangoFilterBackend,)
    filterset_class = SubscriptionFilters
    scopes = {
        "events": [],
        **dict.fromkeys(["list", "retrieve", "job"], (VIEW_WEBHOOKS,)),
        **dict.fromkeys(
            [
                "create",
                "update",
                "partial_update",
                "destroy",
                "regenerate_secret",
                "test",
                "recover",
                "replay_missed",
            ],
            (MANAGE_WEBHOOKS,),
        ),
    }

    def is_essential(self) -> bool:
        """An app that is out of quota can still stop deliveries, and replace a secret that has leaked."""
        return self.action == "regenerate_secret" or (self._disables() and not self._changes_more())

    def error_body(self, status: int, message: str, error: Exception) -> Any:
        if status == 429 and self._disables():
            message += ". Disabling needs no quota if it changes nothing else"
        return super().error_body(status, message, error)

    @extend_schema(
        summary="List subscriptions",
        parameters=[PageQuery],
        responses=answers(page_of(SubscriptionSerializer)),
    )
    def list(self, request: Request) -> JsonResponse:
        return self.page(self._rows(), SubscriptionSerializer)

    @extend_schema(
        summary="Subscribe, and get the secret once",
        request=NewSubscriptionSerializer,
        responses=answers(CreatedSubscriptionSerializer),
    )
    def create(self, request: Request) -> JsonResponse:
        fields = self.validated(NewSubscriptionSerializer)
        subscription, secret = subscriptions.create_subscription(
            self._app(fields.pop("client_id", None)), **fields
        )
        return success({**self.show(SubscriptionSerializer, subscription), "secret": secret})

    @extend_schema(summary="Show a subscription", responses=answers(SubscriptionSerializer))
    def retrieve(self, request: Request, pk: str) -> JsonResponse:
        return success(self.show(SubscriptionSerializer, self._one(pk)))

    @extend_schema(
        summary="Change the fields given",
        request=SubscriptionSerializer(partial=True),
        responses=answers(SubscriptionSerializer),
    )
    def update(self, request: Request, pk: str) -> JsonResponse:
        subscription = self._one(pk)
        if "secret" in self.body:
            raise Invalid("secret", "change it with POST /api/app-webhooks/{id}/regenerate-secret")
        fields = self.validated(SubscriptionSerializer, partial=True)
        return success(
            self.show(SubscriptionSerializer, subscriptions.update_subscription(subscription, **fields))
        )

    partial_update = update

    @extend_schema(summary="Delete a subscription", responses=answers())
    def destroy(self, request: Request, pk: str) -> JsonResponse:
        subscriptions.delete_subscription(self._one(pk))
        return success(None)

    @extend_schema(summary="List the event types", responses=answers(EventTypeSerializer, many=True))
    @action(detail=False)
    def events(self, request: Request) -> JsonResponse:
        return success(EventTypeSerializer(EventType.objects.order_by("code"), many=True).data)

    @extend_schema(summary="Replace the secret", request=NewSecretSerializer, responses=answers(Secret))
    @action(detail=True, methods=["post"], url_path="regenerate-secret")
    def regenerate_secret(self, request: Request, pk: str) -> JsonResponse:
        secret = subscriptions.regenerate_secret(self._one(pk), **self.validated(NewSecretSerializer))
        return success({"id": int(pk), "secret": secret})

    @extend_schema(summary="Send a test delivery", request=None, responses=answers(DeliveryId))
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> JsonResponse:
        self.refuse_fields()
        return success({"deliveryId": subscriptions.send_test(self._one(pk))})

    @extend_schema(
        summary="Retry the final failures of a span", request=SpanSerializer, responses=answers(JobId)
    )
    @action(detail=True, methods=["post"])
    def recover(self, request: Request, pk: str) -> JsonResponse:
        return self._start_job(pk, ReplayJob.Kind.RECOVER)

    @extend_schema(
        summary="Deliver the events missed in a span", request=SpanSerializer, responses=answers(JobId)
    )
    @action(detail=True, methods=["post"], url_path="replay-missed")
    def replay_missed(self, request: Request, pk: str) -> JsonResponse:
        return self._start_job(pk, ReplayJob.Kind.REPLAY_MISSED)

    @extend_schema(summary="Show a job", responses=answers(JobSerializer))
    @action(detail=True, url_path="jobs/(?P<job_id>[0-9]{1,18})")
    def job(self, request: Request, pk: str, job_id: str) -> JsonResponse:
        return success(JobSerializer(found(self._one(pk).jobs.all(), "job", pk=job_id)).data)

    def _disables(self) -> bool:
        is_update = self.action in ("update", "partial_update")
        return is_update and self.peek().get("status") == Subscription.Status.DISABLED

    def _changes_more(self) -> bool:
        """A form sends back all that it read, which changes nothing."""
        shown = SubscriptionSerializer(
            self._rows().filter(pk=self.kwargs["pk"]).first(), context={"caller": self.caller}
        )
        read_only = {name for name, field in shown.fields.items() if field.read_only}
        others = self.peek().keys() - read_only - {"status"}
        return any(not shown.instance or shown.data.get(name) != self.peek()[name] for name in others)

    def _start_job(self, pk: str, kind: ReplayJob.Kind) -> JsonResponse:
        return success({"jobId": replays.start_job(self._one(pk), kind, **self.validated(SpanSerializer)).pk})

    def _rows(self) -> QuerySet[Subscription]:
        return self.own(Subscription.objects.select_related("app", "queue", "health"), "app_id")

    def _one(self, pk: str) -> Subscription:
        return found(self._rows(), "subscription", pk=pk)

    def _app(self, client_id: str | None) -> App:
        if self.caller.client_id and client_id not in (None, self.caller.client_id):
            raise Forbidden(f"clientId: this key belongs to {self.caller.client_id}")
        client_id = client_id or self.caller.client_id
        if client_id is None:
            raise Invalid("client_id", "is required with a platform key")
        app = App.objects.filter(client_id=client_id).first()
        if app is None:
            raise Invalid("client_id", f"there is no app {client_id[:128]!r}")
        return app
