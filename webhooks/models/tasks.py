import uuid

from django.db import models

from webhooks.models.endpoints import Endpoint


class Task(models.Model):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        INPUT_REQUIRED = "input_required"
        AUTH_REQUIRED = "auth_required"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELED = "canceled"
        TIMEOUT = "timeout"
        REJECTED = "rejected"

    FINAL = (Status.COMPLETED, Status.FAILED, Status.CANCELED, Status.TIMEOUT, Status.REJECTED)

    task_id = models.CharField(max_length=255)
    agent_id = models.CharField(max_length=255)
    context_id = models.CharField(max_length=255)
    tenant_id = models.BigIntegerField(db_index=True)
    client_id = models.CharField(max_length=128)
    status = models.CharField(max_length=14, choices=Status, default=Status.QUEUED)
    created_at = models.DateTimeField()
    changed_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task_id", "agent_id"], name="task_identity")]

    def __str__(self) -> str:
        return self.task_id

    @property
    def final(self) -> bool:
        return self.status in self.FINAL


class TaskWebhook(Endpoint):
    uuid = models.UUIDField("webhook id", unique=True, default=uuid.uuid4)
    task = models.ForeignKey(Task, models.CASCADE, related_name="webhooks")

    def __str__(self) -> str:
        return str(self.uuid)
