"""How the service stands, for the dashboard, the probes and the metrics. Nothing here reads the log."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from itertools import pairwise
from operator import or_

from django.db.models import Count, F, Min, Q, Sum

from webhooks.credentials import Undecryptable, key_ids
from webhooks.db import clock
from webhooks.engine.monitoring import counters, heartbeats
from webhooks.models import Endpoint, Heartbeat, Pause, Queue, QueueEntry, Tally


@dataclass(frozen=True)
class Backlog:
    # Unfinished deliveries, for every `QueueEntry.State`.
    by_state: dict[str, int]
    # How long the delivery that has been due the longest has waited to be sent; 0 where none is due.
    # One that waits to be pulled is not ours to send.
    oldest_due_seconds: float

    @property
    def total(self) -> int:
        return sum(self.by_state.values())


def backlog() -> Backlog:
    now = clock.unix_time()
    is_pushed = ~Q(queue_id__in=Queue.objects.filter(pulled=True).values("pk"))
    # A query for each state, because each state has an index of its own.
    found = {
        state: QueueEntry.objects.filter(state=state).aggregate(
            count=Count("*"), first=Min("due_at", filter=is_pushed)
        )
        for state in QueueEntry.State.values
    }
    # A lease that has run out and a retry that nobody has released are due too.
    first_due = min(
        (row["first"] for state, row in found.items() if row["first"] and state != QueueEntry.State.HELD),
        default=now,
    )
    return Backlog({state: row["count"] for state, row in found.items()}, max(now - first_due, 0))


def paused_since() -> datetime | None:
    return Pause.objects.values_list("created_at", flat=True).first()


def paused() -> bool:
    return paused_since() is not None


def live_workers() -> int:
    return heartbeats.alive(Heartbeat.Role.WORKER).count()


def beat_is_alive() -> bool:
    return heartbeats.alive(Heartbeat.Role.BEAT).exists()


def proxy_is_failing() -> bool:
    return heartbeats.alive(Heartbeat.Role.WORKER).filter(proxy_is_failing=True).exists()


def lacks_a_key() -> bool:
    """Whether WEBHOOK_ENCRYPTION_KEYS lacks one that an endpoint cannot be sent without."""
    # As the gaps between ours, which the index can find.
    gaps = pairwise(["", *sorted(key_ids()), "z"])
    foreign = reduce(or_, (Q(key_id__gt=low, key_id__lt=high) for low, high in gaps))
    # The upgrade could not name a key that was missing then, and it may be back.
    try:
        for endpoint in Endpoint.objects.filter(foreign).order_by("key_id")[:10]:
            _ = endpoint.credentials.whole(), endpoint.url
    except Undecryptable:
        return True
    return False


def totals() -> dict[str, Counter[str]]:
    """The counters of all time, by profile and then by the names in `counters`."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    rows = Tally.objects.filter(minute=Tally.ALL_TIME).values_list("profile", "name", "value")
    for profile, name, value in rows:
        found[profile][name] = value
    return dict(found)


def series(*, first_minute: int, steps: int, step_minutes: int = 1) -> list[Counter[str]]:
    """The counters of all profiles together, for each step. Minutes are those of `counters.minute_of`."""
    found: list[Counter[str]] = [Counter() for _ in range(steps)]
    span = Tally.objects.filter(minute__gte=first_minute, minute__lt=first_minute + steps * step_minutes)
    rows = span.annotate(step=(F("minute") - first_minute) / step_minutes).values_list("step", "name")
    for step, name, total in rows.annotate(total=Sum("value")):
        found[step][name] = int(total)
    return found


def latency_bound_ms(counts: Mapping[str, int], share: float) -> float | None:
    """The bound of the first bucket within which that share of the requests ended; None without requests."""
    requests = sum(counts.get(bucket, 0) for bucket in counters.BUCKETS)
    ended = 0
    for bound, bucket in zip(counters.BUCKET_BOUNDS, counters.BUCKETS, strict=True):
        ended += counts.get(bucket, 0)
        if ended and ended >= share * requests:
            return bound
    return None
