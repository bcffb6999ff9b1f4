"""Events, their deliveries and attempts.

These tables take thousands of rows a second, so they carry no foreign-key constraints and no index that
a query doesn't need. `engine.removal` deletes their rows in the right order.
"""

import re
from typing import Any
from uuid import UUID, uuid5

from django.db import models
from django.db.models import Q

from webhooks.models.endpoints import Endpoint

UNCHECKED: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}

_UUID = re.compile("[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_OWN_IDS = UUID("5b0d6a0e-6f0c-4c6e-9a53-7c1e0b8f4d21")


class Event(models.Model):
    # Generated, or else `uuid_for` the publisher's own id, which then needs no index.
    uuid = models.UUIDField("event id", unique=True)
    own_id = models.CharField(max_length=128, null=True)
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
        # The last two cover the list's filters, as counting must not read bodies.
        indexes = [
            models.Index(fields=["audience", "created_at"], name="event_audience"),
            models.Index(fields=["created_at", "id", "audience"], name="event_time"),
            models.Index(fields=["type", "created_at", "id", "audience"], name="event_type"),
        ]

    def __str__(self) -> str:
        return self.public_id

    @property
    def public_id(self) -> str:
        return self.own_id or str(self.uuid)

    @staticmethod
    def uuid_for(public_id: str) -> UUID:
        return UUID(public_id) if _UUID.fullmatch(public_id) else uuid5(_OWN_IDS, public_id)


class Delivery(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        RETRYING = "retrying"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    UNFINISHED = (State.PENDING, State.RETRYING)
    TROUBLES = (State.RETRYING, State.FAILED)

    event = models.ForeignKey(Event, related_name="deliveries", **UNCHECKED)
    endpoint = models.ForeignKey(Endpoint, related_name="deliveries", **UNCHECKED)
    # Copied from the endpoint and the event, so that the log is filtered and counted without joins.
    profile = models.CharField(max_length=16)
    tenant_id = models.BigIntegerField()
    event_type = models.CharField(max_length=128)

    is_test = models.BooleanField(db_default=False)
    # Plain numbers: the delivery that this one repeats, and the job that queued it last.
    resend_of = models.BigIntegerField(null=True)
    job_id = models.BigIntegerField(null=True)
    state = models.CharField(max_length=9, choices=State, db_default=State.PENDING)
    # The state again, where it is one of TROUBLES, to be indexed in its place: a first attempt that succeeds
    # then changes no index, which makes that update several times cheaper. Filter with `in_state`.
    trouble = models.CharField(max_length=9, null=True)
    attempt_count = models.IntegerField("attempts", db_default=0)
    interruptions = models.IntegerField(db_default=0)
    unsent_reason = models.TextField(db_default="")
    next_attempt_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["event", "endpoint"], name="delivery_event"),
            models.Index(fields=["created_at"], name="delivery_time"),
            models.Index(fields=["job_id"], condition=Q(job_id__isnull=False), name="delivery_job"),
            models.Index(fields=["endpoint", "id"], name="delivery_endpoint"),
            models.Index(fields=["tenant_id", "profile", "id"], name="delivery_tenant"),
            models.Index(fields=["event_type", "id"], name="delivery_type"),
            models.Index(
                fields=["trouble", "endpoint", "id"],
                condition=Q(trouble__isnull=False),
                name="delivery_trouble",
            ),
        ]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @classmethod
    def in_state(cls, state: str) -> Q:
        """The condition that an index serves."""
        if state in cls.TROUBLES:
            return Q(trouble=state)
        return Q(state=state, entry__isnull=False) if state == cls.State.PENDING else Q(state=state)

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
    # A `SentRequest`, where one was made. The body follows from that and the event.
    request = models.TextField(null=True)
    # JSON, unless it succeeded.
    response_headers = models.TextField(null=True)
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
