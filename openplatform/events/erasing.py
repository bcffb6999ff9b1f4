"""Erasing an event."""

from typing import Any

from openplatform import lookups
from openplatform.models import Broadcast, Notice
from webhooks import validation
from webhooks.db.transactions import engine_transaction
from webhooks.engine.removal import hold_events, remove_events


def delete_event(event_id: Any) -> None:
    """With its deliveries, their replies and their notices. What is unsent is never sent."""
    event = validation.apply(lookups.event, event_id, "event_id")
    with engine_transaction():
        Broadcast.objects.filter(event=event).delete()
        hold_events([event.pk])
        remove_events([event.pk])
        # Last, as a result that was being recorded has left its notice by now.
        Notice.objects.filter(event_id=event.pk).delete()
