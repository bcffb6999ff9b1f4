"""Subscriptions, and the jobs that send them things again."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from openplatform.models.accounts import App
from webhooks.credentials import MASK, Credentials, Undecryptable
from webhooks.db import clock
from webhooks.history import forget_in_history
from webhooks.models import Endpoint
from webhooks.models.fields import ExactJsonField
from webhooks.transport.signing import public_key_of
from webhooks.transport.urls import mask_url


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
    # Whether it retries failed tests too.
    with_tests = models.BooleanField(default=True, db_default=True)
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
