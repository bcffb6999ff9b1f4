"""Events, their deliveries and attempts.

These tables take thousands of rows a second, so they carry no foreign-key constraints and no index that
a query doesn't need. `engine.removal` deletes their rows in the right order.
"""

from typing import Any

from django.db import models
from django.db.models import Q

from webhooks.models.endpoints import Endpoint

UNCHECKED: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}


class Event(models.Model):
    uuid = models.UUIDField("event id", unique=True)
    type = models.CharField(max_length=128)
    # Whom it was published for, such as "app:12", "site:5" or "task:9".
    audience = models.CharField(max_length=32)
    idempotency_key = models.CharField(max_length=255, null=True)
    ordering_key = models.CharField(max_length=256, null=True)
    body = models.BinaryField()
    created_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["audience", "idempotency_key"],
                condition=Q(idempotency_key__isnull=False),
                name="event_idempotency",
            )
        ]
        indexes = [models.Index(fields=["audience", "created_at"], name="event_audience")]

    def __str__(self) -> str:
        return str(self.uuid)


class Delivery(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        RETRYING = "retrying"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    UNFINISHED = (State.PENDING, State.RETRYING)

    event = models.ForeignKey(Event, related_name="deliveries", **UNCHECKED)
    endpoint = models.ForeignKey(Endpoint, related_name="deliveries", **UNCHECKED)
    # Copied from the endpoint and the event, so that the log is filtered and counted without joins.
    profile = models.CharField(max_length=16)
    tenant_id = models.BigIntegerField()
    event_type = models.CharField(max_length=128)

    is_test = models.BooleanField(db_default=False)
    state = models.CharField(max_length=9, choices=State, db_default=State.PENDING)
    attempt_count = models.IntegerField("attempts", db_default=0)
    interruptions = models.IntegerField(db_default=0)
    unsent_reason = models.TextField(db_default="")
    next_attempt_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["event"], name="delivery_event"),
            models.Index(fields=["endpoint", "id"], name="delivery_endpoint"),
            models.Index(fields=["tenant_id", "profile", "id"], name="delivery_tenant"),
            models.Index(fields=["event_type", "id"], name="delivery_type"),
            models.Index(
                fields=["state", "endpoint", "id"], condition=~Q(state="succeeded"), name="delivery_open"
            ),
        ]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @property
    def last_attempt(self) -> "Attempt | None":
        """Reads `attempts.all()`, so prefetch it for a list."""
        return max(self.attempts.all(), key=lambda attempt: attempt.sequence, default=None)


class Attempt(models.Model):
    pk = models.CompositePrimaryKey("delivery", "sequence")
    delivery = models.ForeignKey(Delivery, related_name="attempts", **UNCHECKED)
    sequence = models.IntegerField()
    # A fault on our side uses up no attempt, so the entry after it has the same number.
    number = models.IntegerField()
    url = models.TextField()
    response_status = models.SmallIntegerField(null=True)
    response_body = models.TextField()
    # A `transport.reply.Fault`, or "" where the receiver answered.
    fault = models.CharField(max_length=24)
    error = models.TextField()
    duration_ms = models.IntegerField()
    created_at = models.DateTimeField()

    class Meta:
        ordering = ["sequence"]

    def __str__(self) -> str:
        return f"Attempt {self.number}"
