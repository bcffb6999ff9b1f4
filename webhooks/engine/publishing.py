"""Stores events together with their deliveries."""

import os
import time
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain, islice
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from webhooks.db import clock
from webhooks.engine import order, sql, transitions
from webhooks.engine.sql import NewEvent
from webhooks.engine.transitions import Priority
from webhooks.engine.tuning import LANES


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
    # Their times keep the batch's order, for replays and lists, as their ids may not.
    now = clock.utc_now()
    for place, item in enumerate(reversed(batch)):
        item.event.created_at = now - timedelta(microseconds=place)
    # Taking the keys in one order keeps two batches that share some from deadlocking.
    firsts = {item.event.uuid: item.event for item in reversed(batch)}
    events = sorted(
        (item.event for item in batch if firsts[item.event.uuid] is item.event), key=_idempotency_order
    )
    with transaction.atomic(savepoint=False):
        stored = {uuid: pk for pk, uuid in sql.INSERT_EVENTS(events)}
        event_ids = [stored.pop(item.event.uuid.hex, None) for item in batch]
        deliveries = chain.from_iterable(
            _deliveries(pk, item, is_test) for pk, item in zip(event_ids, batch, strict=True) if pk
        )
        ids = iter(transitions.enqueue(deliveries, priority=Priority.MANUAL if is_test else Priority.LIVE))
    return [
        None if pk is None else Stored(pk, list(islice(ids, len(item.routes))))
        for pk, item in zip(event_ids, batch, strict=True)
    ]


def _deliveries(event_id: int, outgoing: Outgoing, is_test: bool) -> list[sql.NewDelivery]:
    event, routes, grows = outgoing
    size, is_wide, key = len(event.body), grows or len(routes) > LANES, order.key_of(event.ordering_key)
    return [sql.NewDelivery(event_id, event.type, size, *route, is_test, is_wide, key) for route in routes]


def _idempotency_order(event: NewEvent) -> tuple[str, str]:
    if event.idempotency_key is None:
        return "", event.own_id or ""
    return event.idempotency_key, event.audience
