"""The claim of a subscriber that fetches its deliveries. It uses the leases, order and log of a worker's."""

import secrets
from collections.abc import Collection, Mapping
from typing import NamedTuple

from webhooks.broker.waking import wake
from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.db.transactions import engine_transaction
from webhooks.engine import (
    leased_deliveries,
    leases,
    order,
    preparing,
    sent_requests,
    sql,
    transitions,
    tuning,
)
from webhooks.engine.claim import reading
from webhooks.engine.claim.keys import OrderKeys, Place
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.turns import END, START
from webhooks.engine.verdicts import REFUSAL, RETURN, SUCCESS, Result, judge
from webhooks.models import QueueEntry
from webhooks.transport.reply import Reply

# The write is the lock. It also tells that the subscriber is still there.
_LOCK_QUEUE = Statement(
    f"""
    UPDATE webhooks_queuehealth SET pulled_at = :now WHERE queue_id = :queue
    RETURNING (SELECT ordered FROM webhooks_queue WHERE id = :queue AND pulled AND {reading.NOT_PAUSED})
    """
)
_ANY_EXPIRED = Statement(
    """
    SELECT 1 FROM webhooks_queueentry WHERE state = 'leased' AND queue_id = :queue AND due_at < :now
    ORDER BY due_at LIMIT 1
    """,
    replan=True,
)
_ENTRIES = Statement(
    f"SELECT {', '.join(leases.COLUMNS)} FROM webhooks_queueentry WHERE delivery_id = ANY(:ids)", replan=True
)


class Receipt(NamedTuple):
    delivery_id: int
    lease: int


class Pulled(NamedTuple):
    receipt: Receipt
    attempt: int
    headers: dict[str, str]
    body: bytes


def pull(queue_id: int, *, limit: int, seconds: float) -> list[Pulled]:
    """Leases up to `limit` deliveries, and about a round's bytes, for that long."""
    if _ANY_EXPIRED(queue=queue_id, now=clock.unix_time()):
        leases.expire(QueueEntry.objects.filter(queue_id=queue_id))
    lease = secrets.randbits(52)
    with engine_transaction():
        now = clock.unix_time()
        entries = _choose(queue_id, limit, now)
        loaded = leased_deliveries.load(entries, lease) if entries else {}
        pulled, unsent = _prepare(loaded, now)
        requests = {
            pk: sent_requests.for_the_log(loaded[pk].target, headers) for (pk, _), _, headers, _ in pulled
        }
        assignments = [
            sql.LaneAssignment(e.delivery_id, None, e.ordering, e.is_wide, requests.get(e.delivery_id))
            for e in entries
        ]
        leased = transitions.lease(assignments, lease=lease, until=now + seconds, pulled_at=now)
    _record(unsent)
    return [one for one in pulled if one.receipt.delivery_id in leased]


def acknowledge(queue_id: int, receipts: Collection[Receipt]) -> int:
    """Makes successes of those whose lease still holds, and returns how many."""
    now, given = clock.unix_time(), set(receipts)
    results = [
        Result(
            delivery,
            Reply(None, duration_ms=leases.milliseconds(pulled_at, now), request=request),
            SUCCESS,
            now,
        )
        for delivery, pulled_at, request in leases.held(
            row for row in _ENTRIES(ids=[pk for pk, _ in given]) if (row[3], row[0]) in given
        )
        if pulled_at and delivery.entry.queue_id == queue_id and now <= delivery.entry.due_at
    ]
    return _record(results)


def _choose(queue_id: int, limit: int, now: float) -> list[sql.Entry]:
    [(is_ordered,)] = _LOCK_QUEUE(queue=queue_id, now=now)
    if is_ordered is None:
        return []
    keys, ordering = OrderKeys(), order.UNTIL_FINISHED if is_ordered else order.NONE
    if ordering:
        # From here on, a turn means an entry that has committed since, which nothing may overtake.
        reading.TAKE_TURNS([sql.Key(queue_id)])
        for _, _, endpoint_id, order_key, attempt_count in reading.IN_FLIGHT([reading.Since(queue_id, now)]):
            keys.note_in_flight(ordering, (endpoint_id, order_key), attempt_count)
    chosen: list[sql.Entry] = []
    position, size = START, 0
    for depth in tuning.READING_DEPTHS:
        page = reading.Page(
            queue_id, position, END, min(limit * depth, tuning.MOST_ENTRIES_READ), bool(ordering), False
        )
        entries = [sql.Entry(*row) for row in reading.READY_ENTRIES([page], full_events=[])]
        if ordering:
            keys.note_firsts(
                reading.FIRST_POSITIONS(list({sql.OrderKey(e.endpoint_id, e.order_key) for e in entries}))
            )
        places = [(entry, keys.place(ordering, entry)) for entry in entries]
        transitions.hold([entry for entry, place in places if place is Place.BEHIND])
        for entry, place in places:
            if place is Place.FREE:
                chosen.append(entry)
                size += entry.size
                if len(chosen) == limit or size >= tuning.ROUND_BYTES:
                    return chosen
        if len(entries) < page.page_size:
            break
        position = entries[-1].position + 1
    return chosen


def _prepare(loaded: Mapping[int, LeasedDelivery], now: float) -> tuple[list[Pulled], list[Result]]:
    """Also returns the results of those that can't be handed out."""
    refusals = preparing.refusals(loaded.values())
    pulled, results, size = [], [], 0
    for pk, delivery in loaded.items():
        if pk in refusals:
            results.append(Result(delivery, Reply(None, error=refusals[pk]), REFUSAL, now))
        elif size >= tuning.ROUND_BYTES:
            # A template has made them larger than their events.
            results.append(Result(delivery, Reply(None), RETURN, now))
        elif isinstance(request := preparing.request_of(delivery, now), Reply):
            results.append(Result(delivery, request, judge(delivery, request), now))
        else:
            pulled.append(Pulled(Receipt(pk, delivery.lease), delivery.entry.attempt_count + 1, *request))
            size += len(request[1])
    return pulled, results


def _record(results: list[Result]) -> int:
    if not results:
        return 0
    recorded = transitions.record(results)
    # The subscription may have turned to push since.
    if recorded.made_work:
        wake()
    return len(recorded.results)
