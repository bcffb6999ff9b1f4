"""The state of the service itself."""

from django.db import models
from django.utils import timezone


class Pause(models.Model):
    """While a row exists, nothing is claimed."""

    created_at = models.DateTimeField(default=timezone.now)


class Heartbeat(models.Model):
    class Role(models.TextChoices):
        WORKER = "worker"
        BEAT = "beat"
        PROBE = "probe"

    name = models.CharField(primary_key=True, max_length=300)
    role = models.CharField(max_length=6, choices=Role)
    seen_at = models.DateTimeField()
    proxy_is_failing = models.BooleanField(db_default=False)


class Bookmark(models.Model):
    """How far an `AgeScan` has come."""

    name = models.CharField(primary_key=True, max_length=100)
    position = models.BigIntegerField(default=0)
    lap_began_at = models.DateTimeField(default=timezone.now)


class Tally(models.Model):
    """One of `engine.monitoring.counters`, written in the transaction that records what it counts."""

    ALL_TIME = 0

    pk = models.CompositePrimaryKey("minute", "profile", "name")
    # Minutes since 1970, or ALL_TIME.
    minute = models.IntegerField()
    profile = models.CharField(max_length=16)
    name = models.CharField(max_length=32)
    value = models.BigIntegerField()


class Dashboard(Pause):
    """Gives the admin's dashboard its page, its history and its permissions: changing it pauses delivery."""

    class Meta:
        proxy = True
        default_permissions = ("view", "change")
        verbose_name_plural = "dashboard"

    def __str__(self) -> str:
        return "All delivery"


class Submission(models.Model):
    """A form that has been acted on. See `pages.once`."""

    digest = models.CharField(primary_key=True, max_length=64)
    answer = models.TextField()
    created_at = models.DateTimeField(db_index=True)
