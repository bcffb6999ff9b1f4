"""Ends leases that no lane will report on: those that have run out, and those that were pulled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.db.models import QuerySet

from webhooks.db import clock
from webhooks.engine import leased_deliveries, sql, transitions
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.verdicts import EXPIRED_LEASE, Result, judge
from webhooks.models import QueueEntry
from webhooks.transport.reply import Fault, Reply

COLUMNS = ("lease", "pulled_at", "pulled_request", *sql.Entry.__struct_fields__)
UNACKNOWLEDGED = "It was pulled, but not acknowledged in time"


def expire(among: QuerySet[QueueEntry]) -> int:
    """Logs a batch of those that have run out, and returns how many it logged."""
    now = clock.unix_time()
    expired = among.filter(state=QueueEntry.State.LEASED, due_at__lt=now).order_by("due_at")
    results = []
    for delivery, pulled_at, request in held(expired.values_list(*COLUMNS)[: transitions.BATCH]):
        reply, ended_at = EXPIRED_LEASE, now
        if pulled_at:
            ended_at = delivery.entry.due_at
            reply = Reply(
                None,
                "",
                Fault.UNACKNOWLEDGED,
                UNACKNOWLEDGED,
                duration_ms=milliseconds(pulled_at, ended_at),
                request=request,
            )
        results.append(Result(delivery, reply, judge(delivery, reply), ended_at))
    return len(transitions.record_what_can_be(results).results) if results else 0


def held(rows: Iterable[Sequence[Any]]) -> Iterator[tuple[LeasedDelivery, float | None, str | None]]:
    """Takes entries' `COLUMNS`. Gives each delivery, without its body, and any pull's time and request."""
    by_lease, requests = defaultdict(list), {}
    for lease, pulled_at, request, *columns in rows:
        requests[columns[0]] = request
        by_lease[lease, pulled_at].append(sql.Entry(*columns))
    for (lease, pulled_at), entries in by_lease.items():
        for delivery in leased_deliveries.load(entries, lease, with_bodies=False).values():
            yield delivery, pulled_at, requests[delivery.entry.delivery_id]


def milliseconds(start: float, end: float) -> int:
    return max(round((end - start) * 1000), 0)
