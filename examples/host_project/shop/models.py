from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.dispatch import receiver

from openplatform.models import App, Notice
from openplatform.signals import delivery_failed


class Member(AbstractUser):
    company = models.CharField(max_length=200, blank=True)


class Order(models.Model):
    app = models.ForeignKey(App, models.CASCADE, related_name="orders")
    reference = models.CharField(max_length=40)
    is_shipped = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "reference"], name="order_reference")]


class Ticket(models.Model):
    """For the shop's support desk."""

    notice_id = models.BigIntegerField(unique=True)
    text = models.TextField()


@receiver(delivery_failed)
def open_ticket(notice: Notice, **_: Any) -> None:
    # The signal can come twice for one notice.
    Ticket.objects.get_or_create(notice_id=notice.pk, defaults={"text": f"{notice.app}: {notice.detail}"})
