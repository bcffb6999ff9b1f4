"""Makes a broadcast's deliveries in the background, and no faster than they go out.

An event has five requests in flight at most. If all its queues were told at once, the claim would go on
visiting tens of thousands that cannot send, and live traffic would wait behind them.
"""

import time

from django.db.models import F

from openplatform.events import inputs, routing
from openplatform.models import Broadcast, Subscription
from webhooks.broker.waking import wake_on_commit
from webhooks.db import clock
from webhooks.db.connections import release_connection
from webhooks.db.transactions import engine_transaction
from webhooks.engine import transitions
from webhooks.engine.removal import hold_events
from webhooks.engine.sql import NewDelivery
from webhooks.engine.transitions import Priority
from webhooks.models import Delivery, Event, QueueEntry

CHORE = "broadcasts"
BATCH = 250
# The next batch is made when no more than this many of the last are queued, or after this long.
FEW, PATIENCE = 50, 5.0
PAUSE = 0.05


def start(event_ids: list[int]) -> None:
    Broadcast.objects.bulk_create(Broadcast(event_id=pk, due_at=clock.unix_time()) for pk in event_ids)
    wake_on_commit(CHORE)


def advance_one() -> bool:
    if not Broadcast.objects.exists():
        return False
    with engine_transaction():
        broadcast = Broadcast.objects.select_for_update(skip_locked=True).order_by("due_at").first()
        if broadcast is None:
            return False
        now = clock.unix_time()
        if (wait := broadcast.due_at - now) <= 0:
            if now < broadcast.batch_at + PATIENCE and _queued(broadcast) > FEW:
                Broadcast.objects.filter(pk=broadcast.pk).update(due_at=now + PAUSE)
            else:
                make_a_batch(broadcast)
    if wait > 0:
        release_connection()
        time.sleep(min(wait, PAUSE))
    return True


def make_a_batch(broadcast: Broadcast) -> None:
    """In the transaction that moves its cursor, so a crash neither skips nor repeats anything."""
    event = Event.objects.filter(pk__in=hold_events([broadcast.event_id])).first()
    page = Subscription.with_deleted.filter(pk__gt=broadcast.cursor).order_by("pk")[:BATCH]
    ids = list(page.values_list("pk", flat=True))
    if event and ids:
        # A replay may have been quicker.
        served = Delivery.objects.filter(event=event, endpoint_id__in=ids).values_list(
            "endpoint_id", flat=True
        )
        subscriptions = Subscription.objects.filter(
            pk__in=set(ids) - set(served),
            app__isnull=False,
            status=Subscription.Status.ENABLED,
            created_at__lte=event.created_at,
        )
        router = routing.Router(
            list(map(routing.rule_of, subscriptions.values_list(*routing.RULE_COLUMNS, named=True)))
        )
        routes = router.routes(event.type, inputs.read_body(event.body).data)
        deliveries = [
            NewDelivery(event.pk, event.type, len(event.body), *route, is_wide=True) for route in routes
        ]
        transitions.enqueue(deliveries, priority=Priority.REPLAY)
    stored, now = Broadcast.objects.filter(pk=broadcast.pk), clock.unix_time()
    if event and len(ids) == BATCH:
        stored.update(batch_after=F("cursor"), cursor=ids[-1], batch_at=now, due_at=now)
    else:
        stored.delete()


def _queued(broadcast: Broadcast) -> int:
    return QueueEntry.objects.filter(
        delivery__event_id=broadcast.event_id,
        delivery__endpoint_id__gt=broadcast.batch_after,
        state=QueueEntry.State.READY,
        queue__pulled=False,
    ).count()
