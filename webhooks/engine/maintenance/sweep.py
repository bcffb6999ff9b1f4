"""The sweep, which finds all that a dead worker or a lost message left behind, and its schedule."""

from collections import defaultdict

from django_celery_beat.models import IntervalSchedule, PeriodicTask

from webhooks.broker.app import QUEUE
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.engine import leased_deliveries, sql, transitions
from webhooks.engine.verdicts import EXPIRED_LEASE, Result, judge
from webhooks.models import QueueEntry

SWEEP = "hooklane.sweep"


def expire_leases() -> int:
    """Logs a batch of expired leases as interrupted, and returns how many it logged."""
    now = clock.unix_time()
    expired = QueueEntry.objects.filter(state=QueueEntry.State.LEASED, due_at__lt=now).order_by("due_at")
    by_lease = defaultdict(list)
    for lease, *columns in expired.values_list("lease", *sql.Entry.__struct_fields__)[: transitions.BATCH]:
        by_lease[lease].append(sql.Entry(*columns))
    logged = 0
    # A round at a time, because a round's bodies fit in memory.
    for lease, entries in by_lease.items():
        lost = leased_deliveries.load(entries, lease).values()
        results = [Result(one, EXPIRED_LEASE, judge(one, EXPIRED_LEASE), now) for one in lost]
        logged += len(transitions.record_what_can_be(results).results)
    return logged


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
