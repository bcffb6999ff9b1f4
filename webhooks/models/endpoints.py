"""What users set is apart from what workers write, so that a caller's transaction holds up no worker."""

from datetime import datetime
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from webhooks.credentials import Credentials, Undecryptable, key_ids, reseal, unseal
from webhooks.models.fields import ExactJsonField
from webhooks.transport.urls import MASK, mask_url


def whole_url(masked_url: str, credentials: Credentials) -> str:
    if MASK in masked_url and not credentials.url:
        raise Undecryptable("URL")
    return credentials.url if MASK in masked_url else masked_url


class Queue(models.Model):
    """What the claim schedules, with the limits that its endpoints share.

    A subscription has one to itself. Task webhooks share one for their app and origin.
    """

    tenant_id = models.BigIntegerField(db_index=True)
    shared_origin = models.CharField(max_length=300, blank=True)

    max_concurrency = models.IntegerField(default=100)
    rate_limit = models.IntegerField(null=True, blank=True)
    ordered = models.BooleanField(default=False)
    first_attempts_in_order = models.BooleanField(default=False)
    # Its subscriber fetches the deliveries, so workers leave it alone.
    pulled = models.BooleanField(default=False, db_default=False)
    base_window = models.IntegerField(default=2)

    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant_id", "shared_origin"], condition=~Q(shared_origin=""), name="queue_shared"
            )
        ]
        indexes = [
            models.Index(fields=["closed_at"], condition=Q(closed_at__isnull=False), name="queue_closed"),
            models.Index(fields=["id"], condition=Q(pulled=True), name="queue_pulled"),
        ]

    def save(self, **options: Any) -> None:
        is_new = self.pk is None
        super().save(**options)
        if is_new:
            QueueHealth.objects.create(queue=self, current_window=self.base_window)


class QueueHealth(models.Model):
    """How a queue's receiver has been answering. Its row is also the lock that workers take on the queue."""

    class Rank(models.IntegerChoices):
        HEALTHY = 0
        UNPROVEN = 1
        TIMING_OUT = 2

    queue = models.OneToOneField(
        Queue, models.CASCADE, primary_key=True, related_name="health", db_constraint=False
    )
    current_window = models.IntegerField()
    rank = models.SmallIntegerField(choices=Rank, default=Rank.UNPROVEN)
    latency_ms = models.IntegerField(default=0)
    # Waves of requests that have timed out since the last answer.
    timeouts = models.IntegerField(db_default=0)
    # The URL that asked for `held_until`, as `Target.url_digest`. With 0, several did.
    held_url = models.BigIntegerField(db_default=0)

    # Unix times: only the claim reads them, many times a second.
    answered_at = models.FloatField(default=0)
    timed_out_at = models.FloatField(db_default=0)
    next_start_at = models.FloatField(default=0)
    pulled_at = models.FloatField(db_default=0)
    # The end of a Retry-After.
    held_until = models.FloatField(db_default=0)
    # No lease ends sooner, which spares the claim the index entries of those that are over.
    leases_from = models.FloatField(db_default=0)


class Endpoint(models.Model):
    """A URL that gets deliveries. Subscriptions and task webhooks extend it."""

    class Status(models.TextChoices):
        ENABLED = "enabled"
        DISABLED = "disabled"
        DELETED = "deleted"

    profile = models.CharField(max_length=16)
    tenant_id = models.BigIntegerField()
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="endpoints")
    # Where it has a mask, the whole URL is among the credentials.
    masked_url = models.TextField("URL")
    # The profile's own word for how it builds this endpoint's requests: a sign mode or a renderer.
    style = models.CharField(max_length=16)
    # The rest of what the profile needs for that.
    options: Any = ExactJsonField(default=dict)
    sealed_credentials = models.TextField(blank=True)
    # The key that it cannot be sent without, as `key_ids` names them.
    key_id = models.CharField(max_length=8, default="")
    status = models.CharField(max_length=8, choices=Status, default=Status.ENABLED)
    # Failures from before it was last enabled don't count.
    times_enabled = models.IntegerField(default=0)
    enabled_at = models.DateTimeField(null=True)
    disabled_at = models.DateTimeField(null=True)
    needs_cleanup = models.BooleanField(default=False)
    auto_disabled_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=Q(needs_cleanup=True), name="endpoint_cleanup"),
            models.Index(fields=["updated_at"], condition=Q(status="deleted"), name="endpoint_deleted"),
            models.Index(fields=["key_id"], name="endpoint_key"),
        ]

    def __str__(self) -> str:
        return f"Endpoint {self.pk}"

    @property
    def credentials(self) -> Credentials:
        return unseal(self.sealed_credentials)

    @property
    def url(self) -> str:
        """Whole, and so a credential. Raises Undecryptable."""
        return whole_url(self.masked_url, self.credentials) if MASK in self.masked_url else self.masked_url

    @property
    def url_or_masked(self) -> str:
        """For whoever may change it, also while its key is missing."""
        try:
            return self.url
        except Undecryptable:
            return self.masked_url

    def change_credentials(self, **changes: Any) -> None:
        """Takes fields of `Credentials`, the URL among them. It doesn't save."""
        masked_url = mask_url(changes["url"]) if "url" in changes else self.masked_url
        if "url" in changes and MASK not in masked_url:
            changes["url"] = ""
        self.sealed_credentials, self.masked_url = reseal(self.sealed_credentials, **changes), masked_url
        kept = self.credentials
        if not kept.lost and (kept.url or MASK not in self.masked_url):
            self.key_id = key_ids()[0] if self.sealed_credentials else ""

    @property
    def consecutive_failures(self) -> int:
        health = getattr(self, "health", None)
        return health.failures if health and health.times_enabled == self.times_enabled else 0

    @property
    def failing_since(self) -> float | None:
        """As a Unix time. What failed before it was last enabled doesn't count."""
        health = getattr(self, "health", None)
        if not health or health.failing_since <= 0:
            return None
        return max(health.failing_since, self.enabled_at.timestamp() if self.enabled_at else 0)

    @property
    def last_delivery_at(self) -> datetime | None:
        health = getattr(self, "health", None)
        return health and health.last_delivery_at


class EndpointHealth(models.Model):
    """An endpoint has one from its first request on."""

    endpoint = models.OneToOneField(
        Endpoint, models.CASCADE, primary_key=True, related_name="health", db_constraint=False
    )
    # Final failures in a row, since the endpoint's `times_enabled` was this.
    failures = models.IntegerField()
    times_enabled = models.IntegerField()
    last_delivery_at = models.DateTimeField(null=True)
    # The Unix time of its first failed attempt since its last success, where that is above 0.
    failing_since = models.FloatField(db_default=0)


class EndpointHour(models.Model):
    """An endpoint's attempts in one hour, so that its chart needn't read its log."""

    pk = models.CompositePrimaryKey("endpoint", "hour")
    endpoint = models.ForeignKey(
        Endpoint, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False
    )
    # Since 1970.
    hour = models.IntegerField(db_index=True)
    succeeded = models.BigIntegerField()
    retried = models.BigIntegerField()
    failed = models.BigIntegerField()
