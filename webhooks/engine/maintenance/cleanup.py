"""The background work that follows disabling or deleting an endpoint, or ending its order."""

from datetime import timedelta

from webhooks.broker.waking import wake_on_commit
from webhooks.db import clock
from webhooks.db.transactions import engine_transaction
from webhooks.engine import endpoints, transitions
from webhooks.engine.preparing import DISABLED
from webhooks.engine.removal import remove_deliveries
from webhooks.engine.transitions import BATCH
from webhooks.models import Delivery, Endpoint, Queue, QueueEntry

# A publish that began before a delete may commit after it, so the endpoint's row stays to catch that.
TOMBSTONE_LIFE = timedelta(hours=1)


def clean_up() -> bool:
    return _empty_closed_queues() or _clean_endpoints() or _remove_tombstones()


def _empty_closed_queues() -> bool:
    alive = Endpoint.objects.filter(queue__closed_at__isnull=False).exclude(status=Endpoint.Status.DELETED)
    if not alive.exists():
        return False
    with engine_transaction():
        ids = endpoints.lock_free_ones(alive, most=BATCH)
        endpoints.delete(Endpoint.objects.filter(pk__in=ids))
    return bool(ids)


def _clean_endpoints() -> bool:
    with engine_transaction():
        flagged = Endpoint.objects.filter(needs_cleanup=True).select_for_update(skip_locked=True, no_key=True)
        endpoint = flagged.order_by("pk").first()
        if endpoint is None:
            return False
        if endpoint.status != Endpoint.Status.DELETED:
            is_disabled = endpoint.status == Endpoint.Status.DISABLED
            if not (_fail_queued(endpoint) if is_disabled else _release_unordered(endpoint)):
                Endpoint.objects.filter(pk=endpoint.pk).update(needs_cleanup=False)
            return True
    deleted = list(
        Endpoint.objects.filter(needs_cleanup=True, status=Endpoint.Status.DELETED).values_list(
            "pk", flat=True
        )[:100]
    )
    if not _remove_some_deliveries(deleted):
        with engine_transaction():
            deleted = endpoints.lock_free_ones(Endpoint.objects.filter(pk__in=deleted))
            Endpoint.objects.filter(pk__in=deleted).update(needs_cleanup=False)
    return bool(deleted)


def _fail_queued(endpoint: Endpoint) -> int:
    entries = QueueEntry.objects.filter(queue_id=endpoint.queue_id, endpoint=endpoint).order_by("position")
    return sum(
        transitions.fail_unsent(entries.filter(state=state, is_test=False), reason=DISABLED)
        for state in (QueueEntry.State.HELD, QueueEntry.State.WAITING, QueueEntry.State.READY)
    )


def _release_unordered(endpoint: Endpoint) -> int:
    wake_on_commit()
    return 0 if endpoint.queue.ordered else transitions.release_held(endpoint.queue_id)


def _remove_some_deliveries(endpoint_ids: list[int]) -> bool:
    deliveries = Delivery.objects.filter(endpoint_id__in=endpoint_ids).order_by("endpoint_id", "pk")
    ids = list(deliveries.values_list("pk", flat=True)[:BATCH])
    if ids:
        remove_deliveries(ids)
    return bool(ids)


def _remove_tombstones() -> bool:
    cutoff = clock.now() - TOMBSTONE_LIFE
    tombstones = Endpoint.objects.filter(status=Endpoint.Status.DELETED, updated_at__lt=cutoff)
    ids = list(tombstones.values_list("pk", flat=True)[:100])
    if not ids:
        Queue.objects.filter(closed_at__lt=cutoff, endpoints=None).delete()
    elif not _remove_some_deliveries(ids):
        Endpoint.objects.filter(pk__in=ids).delete()
    return bool(ids)
