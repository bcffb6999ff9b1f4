"""The catalogue, and what follows up on a publish. The events themselves are the engine's."""

from typing import Any

from django.db import models

from webhooks.models import Event
from webhooks.models.fields import ExactJsonField


class EventType(models.Model):
    code = models.CharField(max_length=128, unique=True)
    label = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    schema = models.JSONField(null=True, blank=True)
    # 0 without a schema. Otherwise it changes with the schema, which tells every process to read it again.
    schema_version = models.BigIntegerField(default=0)
    example: Any = ExactJsonField(null=True, blank=True)
    archived = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.code


class Skipped(models.Model):
    """Events that were routed past a disabled subscription. It is committed with them, so that a catch-up
    which could not see them yet still gets them."""

    tenant_id = models.BigIntegerField()
    event_ids = models.JSONField()


class Broadcast(models.Model):
    """An event for every app, while its deliveries are being made."""

    event = models.OneToOneField(
        Event, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+"
    )
    # Subscriptions by id: the last batch came after the first of these, and ended with the second.
    batch_after = models.BigIntegerField(default=0)
    cursor = models.BigIntegerField(default=0)
    # Unix times.
    batch_at = models.FloatField(default=0)
    due_at = models.FloatField(db_index=True)
