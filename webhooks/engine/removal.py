"""Deletes rows of the log, children first."""

from collections.abc import Sequence

from django.db import transaction

from webhooks.models import Attempt, Delivery, Event, QueueEntry


def remove_deliveries(ids: Sequence[int]) -> None:
    with transaction.atomic():
        # The entries go first: without them the fence lets no further attempt be written.
        QueueEntry.objects.filter(pk__in=ids).delete()
        Attempt.objects.filter(delivery_id__in=ids).delete()
        Delivery.objects.filter(pk__in=ids).only("pk").delete()


def remove_events(ids: Sequence[int]) -> None:
    with transaction.atomic():
        remove_deliveries(list(Delivery.objects.filter(event_id__in=ids).values_list("pk", flat=True)))
        Event.objects.filter(pk__in=ids).only("pk").delete()
