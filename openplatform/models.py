import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from webhooks.credentials import MASK, Credentials, Undecryptable
from webhooks.db import clock
from webhooks.history import forget_in_history
from webhooks.models import Endpoint, Event
from webhooks.models.fields import ExactJsonField
from webhooks.transport.signing import public_key_of
from webhooks.transport.urls import mask_url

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


def masked_auth(auth: Mapping[str, str]) -> dict[str, str]:
    # Without a password, the user name is an API key.
    hidden = ("client_secret", "password" if auth.get("password") else "username")
    return {
        name: MASK if name in hidden else mask_url(value) if name == "token_url" else value
        for name, value in auth.items()
    }


def _option(name: str, default: Any = None) -> Any:
    """A field that is kept among the endpoint's options, unless it has its default."""

    def store(row: Endpoint, value: Any) -> None:
        others = {key: kept for key, kept in row.options.items() if key != name}
        row.options = others if value in (None, default) else others | {name: value}

    return property(lambda row: row.options.get(name, default), store)


class LiveSubscriptions(models.Manager["Subscription"]):
    def get_queryset(self) -> models.QuerySet["Subscription"]:
        return super().get_queryset().exclude(status=Endpoint.Status.DELETED).filter(app__deleted_at=None)


class Subscription(Endpoint):
    """Each field of the API can be read under its name in snake_case, wherever it is stored."""

    PROFILE = "app"

    class SignMode(models.TextChoices):
        HMAC = "hmacSha256", "hmacSha256"
        STANDARD = "standard", "standard"
        ED25519 = "ed25519", "ed25519"
        CUSTOM = "custom", "custom"
        NONE = "none", "none"

    class FailurePolicy(models.TextChoices):
        STRICT = "strict", "strict"
        TOLERANT = "tolerant", "tolerant"

    class Transport(models.TextChoices):
        PUSH = "push", "push"
        PULL = "pull", "pull"

    # Without one, it is the platform's own, for the events of all apps.
    app = models.ForeignKey(App, models.PROTECT, null=True, related_name="subscriptions")
    external_id = models.CharField(max_length=255, null=True, blank=True)
    name = models.CharField(max_length=200)
    events = models.JSONField(default=list, blank=True)
    filter = ExactJsonField(default=dict, blank=True)
    # It is deleted once nobody has pulled for so long.
    idle_seconds = models.IntegerField(null=True, blank=True)

    body_template = _option("body_template")
    signature = _option("signature")
    failure_policy = _option("failure_policy", FailurePolicy.STRICT.value)

    client_id = property(lambda row: row.app and row.app.client_id)
    all_apps = property(lambda row: row.app_id is None)
    secret = property(attrgetter("credentials.secret"))
    max_concurrency = property(attrgetter("queue.max_concurrency"))
    rate_limit = property(attrgetter("queue.rate_limit"))
    ordered = property(attrgetter("queue.ordered"))

    objects = LiveSubscriptions()  # type: ignore[misc]
    with_deleted = models.Manager()

    class Meta:
        db_table = "app_webhook_subscriptions"
        constraints = [
            models.UniqueConstraint(fields=["external_id", "app"], name="subscription_external_id"),
            models.UniqueConstraint(
                fields=["external_id"], condition=Q(app=None), name="subscription_platforms_id"
            ),
        ]
        indexes = [
            models.Index(
                fields=["idle_seconds"],
                condition=Q(idle_seconds__isnull=False),
                name="subscription_temporary",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def forget(cls, ids: list[int]) -> None:
        """For deleted ones, whose rows the engine keeps for a while."""
        cls.with_deleted.filter(pk__in=ids).update(name="", external_id=None, events=[], filter={})
        forget_in_history(cls, ids)

    @property
    def sign_mode(self) -> str:
        return self.style

    @sign_mode.setter
    def sign_mode(self, value: str) -> None:
        self.style = value

    @property
    def transport(self) -> str:
        return (self.Transport.PULL if self.queue.pulled else self.Transport.PUSH).value

    @property
    def headers(self) -> dict[str, str]:
        """With their values masked."""
        return dict.fromkeys(self._readable().headers, MASK)

    @property
    def auth(self) -> dict[str, str] | None:
        return masked_auth(self._readable().auth) or None

    @property
    def tls(self) -> dict[str, str] | None:
        return dict.fromkeys(self._readable().tls, MASK) or None

    @property
    def public_key(self) -> str | None:
        private = self.style == self.SignMode.ED25519 and self._readable().private_key
        return public_key_of(private) if private else None

    @property
    def overlap_ends_at(self) -> datetime | None:
        until = self._readable().previous_until
        return datetime.fromtimestamp(until, UTC) if until > clock.unix_time() else None

    def _readable(self) -> Credentials:
        # A list must still open when a key is missing from WEBHOOK_ENCRYPTION_KEYS.
        with suppress(Undecryptable):
            return self.credentials
        return Credentials()


class ReplayJob(models.Model):
    """Its `status` is that of its queueing. `jobs.progress_of` adds how its deliveries stand."""

    class Kind(models.TextChoices):
        RECOVER = "recover"
        REPLAY_MISSED = "replay-missed"
        CATCH_UP = "catch-up"

    class Stage(models.TextChoices):
        STARTING = "starting"
        SETTLING = "settling"
        RECOVERING = "recovering"
        REPLAYING = "replaying"

    class Status(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        CANCELED = "canceled"
        FAILED = "failed"

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=13, choices=Kind)
    status = models.CharField(max_length=9, choices=Status, default=Status.RUNNING)
    # A catch-up passes through all. The other kinds have one each.
    stage = models.CharField(max_length=10, choices=Stage, blank=True)
    # The subscription's, when a catch-up enabled it.
    times_enabled = models.IntegerField(default=0)
    since = models.DateTimeField()
    until = models.DateTimeField()
    began_before_history = models.BooleanField()
    # The last delivery (recover) or event (replay-missed) that it has dealt with.
    cursor = models.BigIntegerField(default=0)
    cursor_time = models.DateTimeField(null=True)
    cursor_audience = models.CharField(max_length=32, blank=True)
    scheduled = models.BigIntegerField(default=0)
    # Of those, the failures that a later job has taken over.
    handed_on = models.BigIntegerField(default=0)
    # Why it failed.
    error = models.TextField(db_default="", default="")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        indexes = [models.Index(fields=["updated_at"], condition=Q(status="running"), name="job_running")]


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


class Notice(models.Model):
    DELIVERY_FAILED = "open-platform.webhook.delivery_failed"

    app = models.ForeignKey(App, models.CASCADE, related_name="notices", db_index=False)
    type = models.CharField(max_length=64, default=DELIVERY_FAILED)
    # Plain numbers: a notice outlives what it is about.
    subscription_id = models.BigIntegerField()
    delivery_id = models.BigIntegerField()
    detail = models.TextField()
    auto_disabled = models.BooleanField(default=False)
    # The event's, so that the notice is hidden from an app that has lost the site.
    audience = models.CharField(max_length=32, db_default="")
    created_at = models.DateTimeField(default=timezone.now)

    # Unix time from which a worker may send the signal; null once it is sent.
    signal_due_at = models.FloatField(null=True)
    mail_pending = models.BooleanField(db_default=False)
    # Set as a mail is written, to tell its notices from those that come while it is being sent.
    in_digest = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            models.Index(fields=["app", "id"], name="notice_app"),
            models.Index(fields=["delivery_id"], name="notice_delivery"),
            models.Index(fields=["id"], condition=Q(signal_due_at__isnull=False), name="notice_unsignalled"),
            models.Index(fields=["app"], condition=Q(mail_pending=True), name="notice_unmailed"),
        ]

    def __str__(self) -> str:
        return f"Notice {self.pk}"


class Mailbox(models.Model):
    """When an app's owner may next be mailed. Times are Unix times."""

    app = models.OneToOneField(App, models.CASCADE, primary_key=True, related_name="mailbox")
    # A worker is sending, or waits to try again.
    held_until = models.FloatField(default=0)
    # Until then, only an auto-disable is mailed.
    quiet_until = models.FloatField(default=0)
    failures = models.IntegerField(default=0)
