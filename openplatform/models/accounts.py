"""Apps, and what lets them in."""

import secrets

from django.db import models
from django.db.models import Q
from django.utils import timezone

MAX_SITE_ID = 2**63 - 1
# The engine's tenant for subscriptions that belong to no app.
PLATFORM_ID = 0


def new_version() -> int:
    """Random, not counted: a version that was rolled back must never come up again."""
    return secrets.randbits(62)


class LiveApps(models.Manager["App"]):
    def get_queryset(self) -> models.QuerySet["App"]:
        return super().get_queryset().filter(deleted_at=None)


class App(models.Model):
    """Its primary key is the engine's `tenant_id`, so a client id that is used again inherits nothing."""

    client_id = models.CharField(max_length=128)
    name = models.CharField(max_length=200)
    owner_email = models.EmailField(blank=True)
    quota_qps = models.BigIntegerField("calls a second", default=0, help_text="0 is unlimited.")
    quota_daily = models.BigIntegerField("calls a day", default=0, help_text="0 is unlimited.")
    quota_monthly = models.BigIntegerField("calls a month", default=0, help_text="0 is unlimited.")
    # Changes with the app's subscriptions, which tells every process to read them again.
    routes_version = models.BigIntegerField(default=new_version)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)
    deleted_at = models.DateTimeField(null=True)

    objects = LiveApps()
    with_deleted = models.Manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["client_id"], condition=Q(deleted_at=None), name="app_client_id")
        ]
        indexes = [
            models.Index(fields=["deleted_at"], condition=Q(deleted_at__isnull=False), name="app_deleted")
        ]

    def __str__(self) -> str:
        return self.client_id

    @property
    def quota(self) -> dict[str, int]:
        return {"qps": self.quota_qps, "daily": self.quota_daily, "monthly": self.quota_monthly}

    @property
    def site_ids(self) -> list[int]:
        return sorted(grant.site_id for grant in self.grants.all() if grant.revoked_at is None)


class Platform(models.Model):
    """Has its one row from the first subscription to all apps on, and then does as an app's does."""

    routes_version = models.BigIntegerField(default=new_version)


class SiteGrant(models.Model):
    """Revoked grants are kept, to tell which events the app had a right to when they were published."""

    app = models.ForeignKey(App, models.CASCADE, related_name="grants")
    site_id = models.BigIntegerField()
    granted_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["site_id", "app"], condition=Q(revoked_at=None), name="grant_once"
            )
        ]


class ApiKey(models.Model):
    """A key without an app is a platform key."""

    app = models.ForeignKey(App, models.CASCADE, null=True, blank=True, related_name="keys")
    name = models.CharField(max_length=200, blank=True)
    prefix = models.CharField(max_length=12)
    digest = models.CharField(max_length=64, unique=True)
    scopes = models.JSONField()
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.prefix}…"


class PortalLink(models.Model):
    app = models.ForeignKey(App, models.CASCADE, related_name="portal_links")
    # The one that asked for it, if any did.
    key = models.ForeignKey(ApiKey, models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    read_only = models.BooleanField()
    return_url = models.TextField(blank=True)
    expires_at = models.DateTimeField()
    created_at = models.DateTimeField()


class PortalChange(models.Model):
    """For the admin's history, whose own entries need an operator."""

    app = models.ForeignKey(App, models.CASCADE, related_name="+")
    subscription_id = models.BigIntegerField(null=True, db_index=True)
    delivery_id = models.BigIntegerField(null=True, db_index=True)
    message = models.TextField()
    created_at = models.DateTimeField()


class Usage(models.Model):
    """An app's calls in the latest second, day and month, each counted from 1970 in UTC."""

    app = models.OneToOneField(App, models.CASCADE, primary_key=True, related_name="usage")
    qps_period = models.BigIntegerField()
    qps_used = models.BigIntegerField()
    daily_period = models.BigIntegerField()
    daily_used = models.BigIntegerField()
    monthly_period = models.BigIntegerField()
    monthly_used = models.BigIntegerField()


class AlarmLimit(models.Model):
    """How often something, such as a gate's event, has lately happened for an app. Times are Unix times."""

    app = models.ForeignKey(App, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=40)
    # For each time that it was raised, when that stops counting.
    expiries = models.JSONField(default=list)
    silent_until = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "name"], name="alarm_limit_once")]
