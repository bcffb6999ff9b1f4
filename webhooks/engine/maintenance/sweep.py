"""The sweep, which finds all that a dead worker or a lost message left behind, and its schedule."""

from django_celery_beat.models import IntervalSchedule, PeriodicTask

from webhooks.broker.app import QUEUE
from webhooks.conf import conf
from webhooks.engine import leases
from webhooks.models import QueueEntry

SWEEP = "hooklane.sweep"


def expire_leases() -> int:
    return leases.expire(QueueEntry.objects.all())


def schedule_sweep() -> None:
    """Gives django-celery-beat its one entry."""
    seconds = conf().sweep_interval
    if seconds % 1 and seconds < 60:
        every = {"every": round(seconds * 1e6), "period": IntervalSchedule.MICROSECONDS}
    else:
        every = {"every": round(seconds), "period": IntervalSchedule.SECONDS}
    interval = IntervalSchedule.objects.filter(**every).first() or IntervalSchedule.objects.create(**every)
    PeriodicTask.objects.update_or_create(
        name=SWEEP,
        defaults={
            "task": SWEEP,
            "interval": interval,
            "queue": QUEUE,
            "enabled": True,
            # Both would be read on another host's clock. Workers skip the sweeps that have piled up.
            "expire_seconds": None,
            "last_run_at": None,
        },
    )
