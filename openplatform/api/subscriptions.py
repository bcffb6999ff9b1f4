"""/api/app-webhooks"""

from typing import Any

from django.db.models import Q, QuerySet
from django_filters import FilterSet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from openplatform.access import accounts
from openplatform.api.base import AppApiViewSet, PageQuery, answers, found, found_event, page_of, success
from openplatform.api.deliveries import DeliveryId, ExplanationSerializer
from openplatform.api.event_types import EventTypeSerializer
from openplatform.api.filters import WordFilter, text_filter
from openplatform.api.subscription_fields import (
    CreatedSubscriptionSerializer,
    NewSubscriptionSerializer,
    SubscriptionSerializer,
)
from openplatform.events import catalogue
from openplatform.events.inputs import EVENT_ID_FORMAT
from openplatform.models import ReplayJob, Subscription
from openplatform.subscriptions import deliveries, jobs, pulls, subscriptions, unsent
from openplatform.subscriptions.rules import STATUSES
from webhooks import exact_json, explanations
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body, Time
from webhooks.api.schema import shape
from webhooks.errors import Invalid, NotOwn


class SubscriptionFilters(FilterSet):
    clientId = text_filter("app__client_id")
    externalId = text_filter("external_id")
    status = WordFilter("status", {status: status for status in STATUSES})
    keyword = text_filter(method="in_name_or_url", max_length=4096)

    def in_name_or_url(self, rows: QuerySet[Subscription], _: str, value: str) -> QuerySet[Subscription]:
        return rows.filter(Q(name__icontains=value) | Q(masked_url__icontains=value))


class NewSecretSerializer(Body):
    secret = serializers.CharField(required=False)
    overlapSeconds = serializers.IntegerField(required=False)


class TestSerializer(Body):
    type = serializers.CharField(required=False, help_text="Sends that type's example.")


class CatchUpSerializer(Body):
    since = Time(required=False, allow_null=True)


class SpanSerializer(Body):
    since = Time()
    until = Time(required=False, allow_null=True)


class JobSerializer(Body):
    jobId = serializers.IntegerField(source="pk")
    kind = serializers.ChoiceField(ReplayJob.Kind.values)
    status = serializers.ChoiceField(ReplayJob.Status.values, source="progress.status")
    scheduled = serializers.IntegerField(source="progress.scheduled")
    succeeded = serializers.IntegerField(source="progress.succeeded")
    failed = serializers.IntegerField(source="progress.failed")
    error = serializers.CharField(allow_blank=True, help_text="Why it failed.")
    since = Time()
    until = Time()
    beganBeforeHistory = serializers.BooleanField()
    createdAt = Time()


class PullSerializer(Body):
    limit = serializers.IntegerField(required=False, min_value=1, max_value=pulls.MOST_AT_ONCE)
    ackSeconds = serializers.IntegerField(required=False, min_value=1, max_value=pulls.LONGEST_ACK_SECONDS)


class AckSerializer(Body):
    receipts = serializers.ListField(child=serializers.CharField(), max_length=pulls.MOST_AT_ONCE)


PulledDelivery = shape(
    "PulledDelivery",
    id=serializers.IntegerField(),
    receipt=serializers.CharField(),
    attempt=serializers.IntegerField(),
    headers=serializers.DictField(child=serializers.CharField()),
    body=serializers.CharField(help_text="The text that is signed."),
)
Pulled = shape("Pulled", deliveries=PulledDelivery(many=True))
Acknowledged = shape("Acknowledged", acknowledged=serializers.IntegerField())
Secret = shape(
    "Secret",
    id=serializers.IntegerField(),
    secret=serializers.CharField(),
    publicKey=serializers.CharField(required=False, help_text="In the ed25519 mode."),
)
Fate = shape(
    "EventFate", deliveryId=serializers.IntegerField(allow_null=True), explanation=ExplanationSerializer()
)
JobId = shape("JobId", jobId=serializers.IntegerField())


class SubscriptionViewSet(AppApiViewSet):
    tag = "Subscriptions"
    queryset = Subscription.objects.none()
    filter_backends = (DjangoFilterBackend,)
    filterset_class = SubscriptionFilters
    scopes = {
        "events": [],
        **dict.fromkeys(["list", "retrieve", "job", "event"], (VIEW_WEBHOOKS,)),
        **dict.fromkeys(
            [
                "create",
                "update",
                "partial_update",
                "destroy",
                "regenerate_secret",
                "test",
                "recover",
                "catch_up",
                "replay_missed",
                "pull",
                "ack",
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
        return self.page(subscriptions.visible_to(self.caller), SubscriptionSerializer)

    @extend_schema(
        summary="Subscribe, and get the secret once",
        request=NewSubscriptionSerializer,
        responses=answers(CreatedSubscriptionSerializer),
    )
    def create(self, request: Request) -> JsonResponse:
        fields = self.arguments(NewSubscriptionSerializer)
        app = fields.pop("client_id", None)
        if fields.get("all_apps") is not True:
            app = accounts.app_meant_by(self.caller, app)
        elif self.caller.tenant_id is not None:
            raise NotOwn("all_apps", "needs a platform key")
        return success(
            self.show(CreatedSubscriptionSerializer, subscriptions.create_subscription(app, **fields))
        )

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
        fields = self.arguments(SubscriptionSerializer, partial=True)
        return success(
            self.show(SubscriptionSerializer, subscriptions.update_subscription(subscription, **fields))
        )

    partial_update = update

    @extend_schema(summary="Delete a subscription", responses=answers())
    def destroy(self, request: Request, pk: str) -> JsonResponse:
        subscriptions.delete_subscription(self._one(pk))
        return success(None)

    @extend_schema(
        summary="List the types that can be subscribed to", responses=answers(EventTypeSerializer, many=True)
    )
    @action(detail=False)
    def events(self, request: Request) -> JsonResponse:
        return success(
            EventTypeSerializer(
                catalogue.visible_to(self.caller).filter(archived=False).order_by("code"), many=True
            ).data
        )

    @extend_schema(summary="Replace the secret", request=NewSecretSerializer, responses=answers(Secret))
    @action(detail=True, methods=["post"], url_path="regenerate-secret")
    def regenerate_secret(self, request: Request, pk: str) -> JsonResponse:
        secret = subscriptions.regenerate_secret(self._one(pk), **self.arguments(NewSecretSerializer))
        public_key = self._one(pk).public_key
        return success({"id": int(pk), "secret": secret} | ({"publicKey": public_key} if public_key else {}))

    @extend_schema(summary="Fetch deliveries", request=PullSerializer, responses=answers(Pulled))
    @action(detail=True, methods=["post"])
    def pull(self, request: Request, pk: str) -> JsonResponse:
        pulled = pulls.pull(self._id(pk), **self.arguments(PullSerializer))
        return success({"deliveries": [one._asdict() for one in pulled]})

    @extend_schema(
        summary="Make successes of what was fetched", request=AckSerializer, responses=answers(Acknowledged)
    )
    @action(detail=True, methods=["post"])
    def ack(self, request: Request, pk: str) -> JsonResponse:
        return success({"acknowledged": pulls.acknowledge(self._id(pk), **self.arguments(AckSerializer))})

    @extend_schema(summary="Send a test delivery", request=TestSerializer, responses=answers(DeliveryId))
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> JsonResponse:
        return success(
            {"deliveryId": subscriptions.send_test(self._one(pk), **self.arguments(TestSerializer))}
        )

    @extend_schema(
        summary="Enable it, and send all that it has missed",
        request=CatchUpSerializer,
        responses=answers(JobId),
    )
    @action(detail=True, methods=["post"], url_path="catch-up")
    def catch_up(self, request: Request, pk: str) -> JsonResponse:
        return success({"jobId": jobs.catch_up(self._one(pk), **self.arguments(CatchUpSerializer)).pk})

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
        job: Any = found(self._one(pk).jobs.all(), "job", pk=job_id)
        job.progress = jobs.progress_of(job)
        return success(JobSerializer(job).data)

    @extend_schema(summary="Say what became of an event, or why it wasn't sent", responses=answers(Fate))
    @action(detail=True, url_path=f"events/(?P<event_id>{EVENT_ID_FORMAT})")
    def event(self, request: Request, pk: str, event_id: str) -> JsonResponse:
        subscription, event = self._one(pk), found_event(self.caller, event_id)
        sent = deliveries.visible_to(self.caller).filter(event=event, endpoint_id=subscription.pk).last()
        why = explanations.of_delivery(sent) if sent else unsent.why_not_to(subscription, event)
        return success(Fate({"deliveryId": sent and sent.pk, "explanation": why}).data)

    def _disables(self) -> bool:
        is_update = self.action in ("update", "partial_update")
        return is_update and self.peek().get("status") == Subscription.Status.DISABLED

    def _changes_more(self) -> bool:
        """A form sends back all that it read, which changes nothing."""
        shown = SubscriptionSerializer(
            subscriptions.visible_to(self.caller).filter(pk=self.kwargs["pk"]).first(),
            context={"caller": self.caller},
        )
        read_only = {name for name, field in shown.fields.items() if field.read_only}
        others = self.peek().keys() - read_only - {"status"}
        return not all(
            shown.instance and exact_json.same(shown.data.get(name), self.peek()[name]) for name in others
        )

    def _start_job(self, pk: str, kind: ReplayJob.Kind) -> JsonResponse:
        return success({"jobId": jobs.start_job(self._one(pk), kind, **self.arguments(SpanSerializer)).pk})

    def _one(self, pk: str) -> Subscription:
        return found(subscriptions.visible_to(self.caller), "subscription", pk=pk)

    def _id(self, pk: str) -> int:
        """Cheaper, for calls that come many times a second."""
        ids: Any = subscriptions.visible_to(self.caller).values_list("pk", flat=True)
        return int(found(ids, "subscription", pk=pk))
