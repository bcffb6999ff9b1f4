"""/api/v1/agents/{agent_id}/tasks"""

from contextlib import suppress
from uuid import UUID

from rest_framework.decorators import action
from rest_framework.request import Request

from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS, WRITE_TASKS
from webhooks.api.bodies import JsonResponse
from webhooks.db.group_commit import GroupCommit
from webhooks.errors import NotFound, Refusal
from webhooks.models import TaskWebhook
from webhooks.taskhooks import deliveries, registrations, renderers, tasks
from webhooks.taskhooks.api import serializers
from webhooks.taskhooks.api.base import TaskApiViewSet, success

_report_in_a_group = GroupCommit(tasks.report_statuses)


class TaskViewSet(TaskApiViewSet):
    lookup_field = "task_id"
    scopes = {"create": [WRITE_TASKS], "status": [WRITE_TASKS], "retrieve": [VIEW_WEBHOOKS, WRITE_TASKS]}

    def create(self, request: Request, agent_id: str) -> JsonResponse:
        task = tasks.create_task(agent_id=agent_id, **self.validated(serializers.NewTaskSerializer))
        return success(serializers.show_task(task), 201)

    def retrieve(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        return success(serializers.show_task(self.own_task(task_id)))

    @action(detail=True, methods=["post"])
    def status(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        status = self.body.get("status")
        # The serializer is slow, and is needed only to word a refusal.
        if not status or len(self.body) > 1:
            self.validated(serializers.StatusReportSerializer)
        outcome = _report_in_a_group(tasks.Report(agent_id, task_id, self.body["status"]))
        if isinstance(outcome, Refusal):
            raise outcome
        return success(serializers.show_task(outcome))


class TaskWebhookViewSet(TaskApiViewSet):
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

    def list(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        webhooks = registrations.webhooks_of(self.own_task(task_id))
        return success(serializers.TaskWebhookListSerializer({"webhooks": webhooks}).data)

    def create(self, request: Request, agent_id: str, task_id: str) -> JsonResponse:
        task = self.own_task(task_id)
        webhook = registrations.set_webhook(task, **self.validated(serializers.SetWebhookSerializer))
        return success(serializers.TaskWebhookSerializer(webhook).data, 201)

    def destroy(self, request: Request, agent_id: str, task_id: str, webhook_id: str) -> JsonResponse:
        registrations.delete_webhook(_own_webhook(self, task_id, webhook_id))
        return JsonResponse(None, 204)


class TaskDeliveryViewSet(TaskApiViewSet):
    lookup_field = "delivery_id"
    scopes = {"list": [VIEW_WEBHOOKS], "redeliver": [MANAGE_WEBHOOKS]}

    def list(self, request: Request, agent_id: str, task_id: str, webhook_id: str) -> JsonResponse:
        webhook = _own_webhook(self, task_id, webhook_id)
        limit = self.validated(serializers.LimitQuery, request.query_params)["limit"]
        rows = deliveries.log().filter(endpoint=webhook.pk).order_by("-pk")[:limit]
        described = [serializers.describe_delivery(row, webhook) for row in rows]
        return success(serializers.TaskDeliveryListSerializer({"deliveries": described}).data)

    @action(detail=True, methods=["post"])
    def redeliver(
        self, request: Request, agent_id: str, task_id: str, webhook_id: str, delivery_id: str
    ) -> JsonResponse:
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
