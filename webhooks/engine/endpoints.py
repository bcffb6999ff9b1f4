"""Switching endpoints, and all delivery, on and off. Each call is quick; `cleanup` does the slow part."""

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Least

from webhooks.broker.waking import wake_on_commit
from webhooks.db import clock
from webhooks.engine import turns
from webhooks.models import Endpoint, Pause, Queue, QueueHealth

CLEANUP = "cleanup"


def lock_free_ones(endpoints: QuerySet[Endpoint], *, most: int | None = None) -> list[int]:
    """For the engine, which never waits for a caller's transaction. Returns their ids."""
    free = endpoints.select_for_update(no_key=True, skip_locked=True, of=["self"])
    return list(free.values_list("pk", flat=True)[:most])


def enable(endpoints: QuerySet[Endpoint]) -> None:
    endpoints.filter(status=Endpoint.Status.DISABLED).update(
        status=Endpoint.Status.ENABLED,
        times_enabled=F("times_enabled") + 1,
        enabled_at=clock.now(),
        auto_disabled_at=None,
        updated_at=clock.now(),
    )


def disable(endpoints: QuerySet[Endpoint], *, automatically: bool = False) -> None:
    now = clock.now()
    endpoints.filter(status=Endpoint.Status.ENABLED).update(
        status=Endpoint.Status.DISABLED,
        disabled_at=now,
        auto_disabled_at=now if automatically else None,
        needs_cleanup=True,
        updated_at=now,
    )
    wake_on_commit(CLEANUP)


def delete(endpoints: QuerySet[Endpoint]) -> None:
    endpoints.exclude(status=Endpoint.Status.DELETED).update(
        status=Endpoint.Status.DELETED,
        masked_url="",
        options={},
        sealed_credentials="",
        key_id="",
        needs_cleanup=True,
        updated_at=clock.now(),
    )
    wake_on_commit(CLEANUP)


def close(queues: QuerySet[Queue]) -> None:
    """Stops their deliveries at once, and deletes their endpoints in the background."""
    queues.filter(closed_at=None).update(closed_at=clock.now())
    wake_on_commit(CLEANUP)


def change_limits(endpoint: Endpoint, **limits: int | bool | None) -> None:
    """Takes fields of its `Queue`, and applies them to what is queued already."""
    Queue.objects.filter(pk=endpoint.queue_id).update(**limits)
    if limits.get("ordered") is False:
        Endpoint.objects.filter(pk=endpoint.pk).update(needs_cleanup=True)
        wake_on_commit(CLEANUP)
    # What waits to be pulled has no turn.
    turns.announce({endpoint.queue_id: turns.START if limits.get("pulled") is False else turns.END})


def start_afresh(endpoint: Endpoint) -> None:
    """For a new URL, which owes nothing to the old one's timeouts or Retry-After."""

    def forget() -> None:
        health = QueueHealth.objects.filter(queue_id=endpoint.queue_id)
        health.update(rank=Least("rank", QueueHealth.Rank.UNPROVEN.value), timeouts=0, held_until=0)
        turns.announce({endpoint.queue_id: turns.END})

    # Afterwards, as workers need that row, and the caller's transaction may be long.
    transaction.on_commit(forget, robust=True)


def pause_delivery() -> None:
    Pause.objects.get_or_create(pk=1)


def resume_delivery() -> None:
    Pause.objects.all().delete()
    wake_on_commit()
