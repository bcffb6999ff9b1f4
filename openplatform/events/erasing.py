"""Erasing an event."""

from typing import Any

from openplatform import lookups
from openplatform.models import Broadcast, Notice
from webhooks import validation
from webhooks.db.transactions import engine_transaction
from webhooks.engine.removal import hold_events, remove_events
from webhooks.models import Delivery


def delete_event(event_id: Any) -> None:
    """With its deliveries, their replies and their notices. What is unsent is never sent."""
    event = validation.apply(lookups.event, event_id, "event_id")
    with engine_transaction():
        Broadcast.objects.filter(event=event).delete()
        hold_events([event.pk])
        deliveries = list(Delivery.objects.filter(event=event).values_list("pk", flat=True))
        remove_events([event.pk])
        # Last, as a result that was being recorded has left its notice by now.
        for start in range(0, len(deliveries), 10_000):
            Notice.objects.filter(delivery_id__in=deliveries[start : start + 10_000]).delete()
