"""Stores events together with their deliveries."""

import os
import time
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain, islice
from typing import NamedTuple
from uuid import UUID

from webhooks.db import clock
from webhooks.db.ids import take_ids
from webhooks.db.transactions import atomic
from webhooks.engine import order, sql, transitions
from webhooks.engine.sql import NewEvent
from webhooks.engine.transitions import Priority
from webhooks.engine.tuning import LANES
from webhooks.models import Delivery, Event


class Route(NamedTuple):
    endpoint_id: int
    queue_id: int
    tenant_id: int
    profile: str


class Outgoing(NamedTuple):
    event: NewEvent
    routes: Sequence[Route]
    # More deliveries are to follow, as for a broadcast.
    grows: bool = False


class Stored(NamedTuple):
    event_id: int
    delivery_ids: list[int]


def new_event_id() -> UUID:
    """A version 7 UUID. They rise with time, so their index is written at one end."""
    milliseconds, chance = time.time_ns() // 1_000_000, int.from_bytes(os.urandom(10))
    return UUID(
        int=milliseconds << 80 | 0x7 << 76 | (chance >> 68) << 64 | 0b10 << 62 | chance & (1 << 62) - 1
    )


def store(batch: Sequence[Outgoing], *, is_test: bool = False) -> list[Stored | None]:
    """In the caller's transaction, if there is one.

    Returns None for an event whose id or its idempotency key had been used.
    """
    if not batch:
        return []
    may_repeat = any(item.event.own_id or item.event.idempotency_key is not None for item in batch)
    count = sum(len(item.routes) for item in batch)
    with atomic(is_one_write=not (may_repeat or is_test) and count <= transitions.ENQUEUE_BATCH):
        event_ids, delivery_ids = take_ids({Event: len(batch), Delivery: count})
        # Their times keep the batch's order, for replays and lists.
        first_at = clock.utc_now() - timedelta(microseconds=len(batch) - 1)
        for place, (item, pk) in enumerate(zip(batch, event_ids, strict=True)):
            item.event.id, item.event.created_at = pk, first_at + timedelta(microseconds=place)
        new = _insert_the_new(batch) if may_repeat else batch
        transitions.enqueue_as(
            delivery_ids[: sum(len(item.routes) for item in new)],
            chain.from_iterable(_deliveries(item, is_test) for item in new),
            priority=Priority.MANUAL if is_test else Priority.LIVE,
            after=[] if may_repeat else [sql.INSERT_EVENTS.given([item.event for item in batch])],
        )
    ids = iter(delivery_ids)
    stored = {item.event.id: Stored(item.event.id, list(islice(ids, len(item.routes)))) for item in new}
    return [stored.get(pk) for pk in event_ids]


def _insert_the_new(batch: Sequence[Outgoing]) -> list[Outgoing]:
    firsts = {item.event.uuid: item.event for item in reversed(batch)}
    events = (item.event for item in batch if firsts[item.event.uuid] is item.event)
    # Taking the keys in one order keeps two batches that share some from deadlocking.
    inserted = {pk for (pk,) in sql.INSERT_EVENTS_IF_NEW(sorted(events, key=_idempotency_order))}
    return [item for item in batch if item.event.id in inserted]


def _deliveries(outgoing: Outgoing, is_test: bool) -> list[sql.NewDelivery]:
    event, routes, grows = outgoing
    size, is_wide, key = len(event.body), grows or len(routes) > LANES, order.key_of(event.ordering_key)
    return [sql.NewDelivery(event.id, event.type, size, *route, is_test, is_wide, key) for route in routes]


def _idempotency_order(event: NewEvent) -> tuple[str, str]:
    if event.idempotency_key is None:
        return "", event.own_id or ""
    return event.idempotency_key, event.audience
