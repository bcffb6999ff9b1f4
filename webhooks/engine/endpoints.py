"""Switching endpoints, and all delivery, on and off. Each call is quick; `cleanup` does the slow part."""

from django.db.models import QuerySet
from django.utils import timezone

from webhooks.broker.waking import wake_on_commit
from webhooks.models import Endpoint, Pause, Queue

CLEANUP = "cleanup"


def enable(endpoints: QuerySet[Endpoint]) -> None:
    endpoints.filter(status=Endpoint.Status.DISABLED).update(
        status=Endpoint.Status.ENABLED,
        consecutive_failures=0,
        auto_disabled_at=None,
        needs_cleanup=False,
        updated_at=timezone.now(),
    )


def disable(endpoints: QuerySet[Endpoint], *, automatically: bool = False) -> None:
    now = timezone.now()
    endpoints.filter(status=Endpoint.Status.ENABLED).update(
        status=Endpoint.Status.DISABLED,
        auto_disabled_at=now if automatically else None,
        needs_cleanup=True,
        updated_at=now,
    )
    wake_on_commit(CLEANUP)


def delete(endpoints: QuerySet[Endpoint]) -> None:
    endpoints.exclude(status=Endpoint.Status.DELETED).update(
        status=Endpoint.Status.DELETED, sealed_credentials="", needs_cleanup=True, updated_at=timezone.now()
    )
    wake_on_commit(CLEANUP)


def close(queues: QuerySet[Queue]) -> None:
    """Stops their deliveries at once, and deletes their endpoints in the background."""
    queues.filter(closed_at=None).update(closed_at=timezone.now())
    wake_on_commit(CLEANUP)


def pause_delivery() -> None:
    Pause.objects.get_or_create(pk=1)


def resume_delivery() -> None:
    Pause.objects.all().delete()
    wake_on_commit()
