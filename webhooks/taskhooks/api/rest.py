"""/api/v1/agents/{agent_id}/tasks"""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request

from webhooks import validation
from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS, WRITE_TASKS
from webhooks.api.bodies import JsonResponse
from webhooks.db.group_commit import GroupCommit
from webhooks.errors import NotFound, Refusal
from webhooks.models import TaskWebhook
from webhooks.taskhooks import deliveries, registrations, renderers, tasks
from webhooks.taskhooks.api import serializers
from webhooks.taskhooks.api.base import TaskApiViewSet, answers, success

_report_in_a_group = GroupCommit(tasks.report_statuses)


class TaskViewSet(TaskApiViewSet):
    tag = "Tasks"
    lookup_field = "task_id"
    scopes = {"create": [WRITE_TASKS], "status": [WRITE_TASKS], "retrieve": [VIEW_WEBHOOKS, WRITE_TASKS]}

    @extend_schema(
        summary="Record a task",
        request=serializers.NewTaskSerializer,
        responses=answers(serializers.TaskSerializer, 201),
    )
    def create(self, request: Request, agent_id: str) -> JsonResponse:
        fields = self.arguments(serializers.NewTaskSerializer)
        fields["client_id"] = validation.apply(validation.client_id, fields["client_id"], "client_id")
        task = tasks.create_task(agent_id=agent_id, **fields)
        return success(serializers.show_task(task), 201)

    @extend_schema(summary="Show a task", responses=answers(serializers.TaskSerializer))
    def retrieve(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        return success(serializers.show_task(self.own_task(task_id)))

    @extend_schema(
        summary="Report a status",
        request=serializers.StatusReportSerializer,
        responses=answers(serializers.TaskSerializer),
    )
    @action(detail=True, methods=["post"])
    def status(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        status = self.body.get("status")
        # The serializer is slow, and is needed only to word a refusal.
        if not status or len(self.body) > 1:
            self.arguments(serializers.StatusReportSerializer)
        outcome = _report_in_a_group(tasks.Report(agent_id, task_id, self.body["status"]))
        if isinstance(outcome, Refusal):
            raise outcome
        return success(serializers.show_task(outcome))


class TaskWebhookViewSet(TaskApiViewSet):
    tag = "Task webhooks"
    lookup_field = "webhook_id"
    scopes = {"list": [VIEW_WEBHOOKS], "create": [MANAGE_WEBHOOKS], "destroy": [MANAGE_WEBHOOKS]}

    def is_essential(self) -> bool:
        """A spent quota must not keep a leaked secret in use, or a webhook firing."""
        if self.action != "create":
            return self.action == "destroy"
        body = self.peek()
        return bool(body.get("secret") or body.get("token")) and self.is_registered(
            self.kwargs["task_id"], url=str(body.get("url")), renderer=renderers.OPENAPI
        )

    @extend_schema(summary="List a task's webhooks", responses=answers(serializers.TaskWebhookListSerializer))
    def list(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        webhooks = registrations.webhooks_of(self.own_task(task_id))
        return success(self.show(serializers.TaskWebhookListSerializer, {"webhooks": webhooks}))

    @extend_schema(
        summary="Register a URL, or set it again",
        request=serializers.SetWebhookSerializer,
        responses=answers(serializers.TaskWebhookSerializer, 201),
    )
    def create(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        task = self.own_task(task_id)
        webhook = registrations.set_webhook(task, **self.arguments(serializers.SetWebhookSerializer))
        return success(self.show(serializers.TaskWebhookSerializer, webhook), 201)

    @extend_schema(summary="Delete a webhook", responses=answers(None, 204))
    def destroy(self, request: Request, agent_id: str, task_id: str, webhook_id: str) -> JsonResponse:
        registrations.delete_webhook(_own_webhook(self, task_id, webhook_id))
        return JsonResponse(None, 204)


class TaskDeliveryViewSet(TaskApiViewSet):
    tag = "Task deliveries"
    lookup_field = "delivery_id"
    scopes = {"list": [VIEW_WEBHOOKS], "redeliver": [MANAGE_WEBHOOKS]}

    def query_parameters(self) -> Collection[str]:
        return ["limit"] if self.action == "list" else []

    @extend_schema(
        summary="List the latest",
        parameters=[serializers.LimitQuery],
        responses=answers(serializers.TaskDeliveryListSerializer),
    )
    def list(self, request: Request, agent_id: str, task_id: str, webhook_id: str) -> JsonResponse:
        webhook = _own_webhook(self, task_id, webhook_id)
        limit = self.validated(serializers.LimitQuery, self.query)["limit"]
        rows = deliveries.log().filter(endpoint=webhook.pk).order_by("-pk")[:limit]
        described = [serializers.describe_delivery(row, webhook) for row in rows]
        return success(serializers.TaskDeliveryListSerializer({"deliveries": described}).data)

    @extend_schema(
        summary="Send the same bytes again",
        request=None,
        responses=answers(serializers.TaskDeliverySerializer, 202),
    )
    @action(detail=True, methods=["post"])
    def redeliver(
        self, request: Request, agent_id: str, task_id: str, webhook_id: str, delivery_id: str
    ) -> JsonResponse:
        self.refuse_fields()
        webhook = _own_webhook(self, task_id, webhook_id)
        delivery = deliveries.find(delivery_id)
        if delivery is None or delivery.endpoint_id != webhook.pk:
            raise NotFound(f"The webhook has no delivery {delivery_id[:100]}")
        clone = serializers.describe_delivery(registrations.redeliver(delivery), webhook)
        return success(serializers.TaskDeliverySerializer(clone).data, 202)


def _own_webhook(view: TaskApiViewSet, task_id: str, webhook_id: str) -> TaskWebhook:
    webhooks = registrations.webhooks_of(view.own_task(task_id))
    with suppress(ValueError, TaskWebhook.DoesNotExist):
        return webhooks.get(uuid=UUID(webhook_id))
    raise NotFound(f"The task has no webhook {webhook_id[:100]}")
