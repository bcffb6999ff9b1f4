"""What an app's owner is told."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from openplatform.models.accounts import App


class Notice(models.Model):
    DELIVERY_FAILED = "open-platform.webhook.delivery_failed"

    app = models.ForeignKey(App, models.CASCADE, related_name="notices", db_index=False)
    type = models.CharField(max_length=64, default=DELIVERY_FAILED)
    # Plain numbers: a notice outlives what it is about.
    subscription_id = models.BigIntegerField()
    delivery_id = models.BigIntegerField()
    # So that erasing the event finds it, also once its delivery has gone.
    event_id = models.BigIntegerField(null=True)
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
            models.Index(fields=["event_id"], name="notice_event"),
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
