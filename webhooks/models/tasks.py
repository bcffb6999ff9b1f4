import uuid
import zlib
from typing import Self

from django.db import models

from webhooks.credentials import Undecryptable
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

    # Followed by a task's primary key, it is the audience of the task's events.
    AUDIENCE = "task:"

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

    @property
    def audience(self) -> str:
        return f"{self.AUDIENCE}{self.pk}"


class TaskWebhookQuerySet(models.QuerySet["TaskWebhook"]):
    def alive(self) -> Self:
        """A deleted webhook's row stays for a while, for the engine's sake."""
        return self.exclude(status=Endpoint.Status.DELETED)


class TaskWebhook(Endpoint):
    """Its `style` is its renderer."""

    class Renderer(models.TextChoices):
        OPENAPI = "openapi", "openapi"
        A2A = "a2a", "a2a"
        GENERIC = "generic", "generic"

    PROFILE = "task"

    uuid = models.UUIDField("webhook id", unique=True, default=uuid.uuid4)
    task = models.ForeignKey(Task, models.CASCADE, related_name="webhooks")
    # What A2A calls it: an id of the client's choosing, or else the same as `uuid`.
    config_id = models.CharField(max_length=255, blank=True)
    # Finds a URL among thousands that have one mask, without decrypting them all.
    url_bucket = models.SmallIntegerField(default=0)

    objects = TaskWebhookQuerySet.as_manager()  # type: ignore[misc]

    def __str__(self) -> str:
        return str(self.uuid)

    @property
    def has_secret(self) -> bool:
        try:
            return bool(self.credentials.secret)
        except Undecryptable:
            return True

    @staticmethod
    def bucket_of(url: str) -> int:
        """Too few bits to tell the URL by."""
        return zlib.crc32(url.encode()) % 4096
