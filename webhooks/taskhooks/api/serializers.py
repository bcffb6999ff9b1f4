"""The shapes of the REST API's requests and responses. The functions that they go to check the values."""

from typing import Any

from rest_framework import serializers

from webhooks.api.fields import Body, EndpointUrl, Time
from webhooks.models import Task, TaskWebhook
from webhooks.taskhooks import deliveries
from webhooks.taskhooks.renderers import timestamp

DEFAULT_LIMIT, MAX_LIMIT = 50, 200


def optional_text(help_text: str) -> serializers.CharField:
    return serializers.CharField(required=False, allow_null=True, allow_blank=True, help_text=help_text)


class NewTaskSerializer(Body):
    client_id = serializers.CharField(help_text="The app that owns the task.")
    task_id = optional_text("By default a new UUID.")
    context_id = optional_text("By default the task's id.")


class StatusReportSerializer(Body):
    status = serializers.CharField(help_text=f"One of {', '.join(Task.Status.values)}.")


class TaskSerializer(Body):
    """Describes what `show_task` builds."""

    task_id = serializers.CharField()
    agent_id = serializers.CharField()
    context_id = serializers.CharField()
    client_id = serializers.CharField()
    status = serializers.ChoiceField(Task.Status.values)
    final = serializers.BooleanField()
    created_at = Time()
    updated_at = Time(help_text="The `timestamp` of its latest transition.")


def show_task(task: Task) -> dict[str, Any]:
    """Building a serializer would cost a status report more than its SQL does."""
    return {
        "task_id": task.task_id,
        "agent_id": task.agent_id,
        "context_id": task.context_id,
        "client_id": task.client_id,
        "status": task.status,
        "final": task.final,
        "created_at": timestamp(task.created_at),
        "updated_at": timestamp(task.changed_at),
    }


class SetWebhookSerializer(Body):
    url = serializers.CharField(help_text="Where transitions are posted.")
    token = optional_text("Sent as a bearer token. Absent or empty keeps the old one.")
    secret = optional_text("The signing key, of 16 to 256 characters. Absent or empty keeps the old one.")


class TaskWebhookSerializer(Body):
    webhook_id = serializers.UUIDField(source="uuid")
    task_id = serializers.CharField(source="task.task_id")
    url = EndpointUrl()
    renderer = serializers.ChoiceField(TaskWebhook.Renderer.values, source="style")
    has_secret = serializers.BooleanField()
    created_at = Time()


class TaskWebhookListSerializer(Body):
    webhooks = TaskWebhookSerializer(many=True)


class LimitQuery(Body):
    limit = serializers.IntegerField(default=DEFAULT_LIMIT, help_text=f"Clamped to 1 to {MAX_LIMIT}.")

    def validate_limit(self, limit: int) -> int:
        return min(max(limit, 1), MAX_LIMIT)


class TaskDeliverySerializer(Body):
    """Shows what `describe_delivery` gathers."""

    delivery_id = serializers.UUIDField()
    webhook_id = serializers.UUIDField()
    task_id = serializers.CharField()
    renderer = serializers.ChoiceField(TaskWebhook.Renderer.values)
    status = serializers.ChoiceField(deliveries.STATUSES)
    attempt_num = serializers.IntegerField()
    last_response_status = serializers.IntegerField(allow_null=True)
    last_error = serializers.CharField(allow_blank=True)
    next_attempt_at = Time(help_text="When its retry is due, or else when its latest attempt was.")
    last_attempted_at = Time(allow_null=True)
    created_at = Time()
    completed_at = Time(allow_null=True)


class TaskDeliveryListSerializer(Body):
    deliveries = TaskDeliverySerializer(many=True)


def describe_delivery(row: Any, webhook: TaskWebhook) -> dict[str, Any]:
    """`row` comes from `deliveries.log`."""
    return {
        "delivery_id": deliveries.public_id(row.event_uuid, row.pk),
        "webhook_id": webhook.uuid,
        "task_id": webhook.task.task_id,
        "renderer": webhook.style,
        "status": row.task_status,
        "attempt_num": row.attempt_count,
        "last_response_status": row.last_response_status,
        "last_error": row.unsent_reason or _last_error(row),
        "next_attempt_at": row.next_attempt_at or row.last_attempted_at or row.created_at,
        "last_attempted_at": row.last_attempted_at,
        "created_at": row.created_at,
        "completed_at": row.finished_at,
    }


def _last_error(row: Any) -> str:
    if not row.last_error:
        return ""
    if row.last_fault:
        return f"{row.last_fault}: {row.last_error}"
    # What follows the status says where a redirect led.
    _, separator, detail = row.last_error.partition("; ")
    return f"http_status: {row.last_response_status}{separator}{detail}"
