from django.db import models
from django.db.models import Q
from django.utils import timezone

from webhooks.credentials import Credentials, seal, unseal


class Queue(models.Model):
    """What the claim schedules: the limits and the health that its endpoints share.

    A subscription has one to itself. Task webhooks share one for their app and origin.
    """

    class Health(models.IntegerChoices):
        """In the order in which the claim serves them."""

        HEALTHY = 0
        UNPROVEN = 1
        TIMING_OUT = 2

    tenant_id = models.BigIntegerField(db_index=True)
    shared_origin = models.CharField(max_length=300, blank=True)

    max_concurrency = models.IntegerField(default=100)
    rate_limit = models.IntegerField(null=True, blank=True)
    ordered = models.BooleanField(default=False)
    first_attempts_in_order = models.BooleanField(default=False)

    base_window = models.IntegerField(default=2)
    current_window = models.IntegerField(default=2)
    health = models.SmallIntegerField(choices=Health, default=Health.UNPROVEN)
    latency_ms = models.IntegerField(default=0)
    # Unix times: only the claim reads them, many times a second.
    answered_at = models.FloatField(default=0)
    next_start_at = models.FloatField(default=0)

    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant_id", "shared_origin"], condition=~Q(shared_origin=""), name="queue_shared"
            )
        ]
        indexes = [
            models.Index(fields=["closed_at"], condition=Q(closed_at__isnull=False), name="queue_closed")
        ]


class Endpoint(models.Model):
    """A URL that gets deliveries. Subscriptions and task webhooks extend it."""

    class Status(models.TextChoices):
        ENABLED = "enabled"
        DISABLED = "disabled"
        DELETED = "deleted"

    profile = models.CharField(max_length=16)
    tenant_id = models.BigIntegerField()
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="endpoints")
    url = models.TextField("URL")
    # The profile's own word for how it builds this endpoint's requests: a sign mode or a renderer.
    style = models.CharField(max_length=16)
    sealed_credentials = models.TextField(blank=True)
    status = models.CharField(max_length=8, choices=Status, default=Status.ENABLED)
    needs_cleanup = models.BooleanField(default=False)
    consecutive_failures = models.IntegerField(default=0)
    last_delivery_at = models.DateTimeField(null=True)
    auto_disabled_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=Q(needs_cleanup=True), name="endpoint_cleanup"),
            models.Index(fields=["updated_at"], condition=Q(status="deleted"), name="endpoint_deleted"),
        ]

    def __str__(self) -> str:
        return f"Endpoint {self.pk}"

    @property
    def credentials(self) -> Credentials:
        return unseal(self.sealed_credentials)

    @credentials.setter
    def credentials(self, credentials: Credentials) -> None:
        self.sealed_credentials = seal(credentials)
