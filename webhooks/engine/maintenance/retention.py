"""Prunes finished events with their deliveries and attempts, and the counters of each minute."""

from datetime import datetime

from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.db.times import aware
from webhooks.engine import transitions
from webhooks.engine.maintenance.age_scan import AgeScan, cutoff, resting
from webhooks.engine.monitoring import counters
from webhooks.engine.removal import remove_events
from webhooks.models import EndpointHour, Event, QueueEntry, Tally

# These keep a transaction short where events are large or have many subscribers.
BATCH_DELIVERIES = 2500
BATCH_BYTES = 16 * 2**20
BATCH_MINUTES = 60
KEPT_HOURS = 8 * 24
UNPULLED = "Not sent: nobody pulled it within the retention period"

_SIZES = Statement("SELECT id, length(body) FROM webhooks_event WHERE id = ANY(:ids) ORDER BY id")
_EVENT_AT_LIMIT = Statement("""
    SELECT event_id FROM webhooks_delivery WHERE event_id >= :first AND event_id <= :last
    ORDER BY event_id LIMIT 1 OFFSET :deliveries
""")
_STILL_NEEDED = Statement("""
    SELECT DISTINCT event_id FROM webhooks_delivery
    WHERE event_id = ANY(:ids) AND (finished_at IS NULL OR finished_at >= :before)
""")


def prune_events(ids: list[int], before: datetime) -> int:
    last = _end_of_batch(ids)
    ids = [pk for pk in ids if pk <= last]
    finished = _finished(ids, before)
    if unfinished := set(ids) - set(finished):
        _fail_unpulled(unfinished, before)
    # Whatever queues an old event again holds it (`removal.hold_events`), so look again under the lock.
    locked = Event.objects.filter(pk__in=finished, created_at__lt=before).select_for_update(skip_locked=True)
    remove_events(_finished(list(locked.values_list("pk", flat=True)), before))
    return last


@resting
def prune_counters() -> bool:
    before = cutoff()
    if before is None:
        return False
    old = Tally.objects.filter(minute__gt=Tally.ALL_TIME, minute__lt=counters.minute_of(before))
    first = old.order_by("minute").values_list("minute", flat=True).first()
    return first is not None and bool(old.filter(minute__lt=first + BATCH_MINUTES).delete()[0])


@resting
def prune_endpoint_hours() -> bool:
    old = EndpointHour.objects.filter(hour__lt=clock.unix_time() // 3600 - KEPT_HOURS)
    first = old.order_by("hour").values_list("hour", flat=True).first()
    return first is not None and bool(EndpointHour.objects.filter(hour=first).delete()[0])


def _fail_unpulled(event_ids: set[int], before: datetime) -> None:
    """They then stay for another period, as failures that can be sent again."""
    unpulled = QueueEntry.objects.filter(
        delivery__event_id__in=event_ids,
        queue__pulled=True,
        state__in=[QueueEntry.State.READY, QueueEntry.State.HELD],
        due_at__lt=aware(before).timestamp(),
    )
    while transitions.fail_unsent(unpulled, reason=UNPULLED) == transitions.BATCH:
        pass


def _end_of_batch(ids: list[int]) -> int:
    at_limit = _EVENT_AT_LIMIT(first=ids[0], last=ids[-1], deliveries=BATCH_DELIVERIES)
    last, total = ids[0], 0
    for pk, size in _SIZES(ids=[pk for pk in ids if not at_limit or pk <= at_limit[0][0]]):
        if total > BATCH_BYTES:
            break
        last, total = pk, total + size
    return last


def _finished(ids: list[int], before: datetime) -> list[int]:
    needed = {pk for (pk,) in _STILL_NEEDED(ids=ids, before=before)}
    return [pk for pk in ids if pk not in needed]


EVENTS = AgeScan(Event, prune_events)
