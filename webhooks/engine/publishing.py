"""Stores events together with their deliveries."""

import os
import time
from collections.abc import Sequence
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


def new_event_id() -> UUID:
    """A version 7 UUID. They rise with time, so their index is written at one end."""
    milliseconds, chance = time.time_ns() // 1_000_000, int.from_bytes(os.urandom(10))
    return UUID(
        int=milliseconds << 80 | 0x7 << 76 | (chance >> 68) << 64 | 0b10 << 62 | chance & (1 << 62) - 1
    )


def store(batch: Sequence[Outgoing], *, is_test: bool = False) -> list[list[int] | None]:
    """In the caller's transaction, if there is one.

    Returns each event's delivery ids, or None where its audience had already used its idempotency key.
    """
    # Taking the keys in one order keeps two batches that share some from deadlocking.
    events = sorted((item.event for item in batch), key=_idempotency_order)
    with transaction.atomic(savepoint=False):
        stored = {uuid: pk for pk, uuid in sql.INSERT_EVENTS(events, now=clock.utc_now())}
        event_ids = [stored.get(item.event.uuid.hex) for item in batch]
        deliveries = chain.from_iterable(
            _deliveries(pk, item, is_test) for pk, item in zip(event_ids, batch, strict=True) if pk
        )
        ids = iter(transitions.enqueue(deliveries, priority=Priority.MANUAL if is_test else Priority.LIVE))
    return [
        None if pk is None else list(islice(ids, len(item.routes)))
        for pk, item in zip(event_ids, batch, strict=True)
    ]


def _deliveries(event_id: int, outgoing: Outgoing, is_test: bool) -> list[sql.NewDelivery]:
    event, routes = outgoing
    size, is_wide, key = len(event.body), len(routes) > LANES, order.key_of(event.ordering_key)
    return [sql.NewDelivery(event_id, event.type, size, *route, is_test, is_wide, key) for route in routes]


def _idempotency_order(event: NewEvent) -> tuple[str, str]:
    return ("", "") if event.idempotency_key is None else (event.idempotency_key, event.audience)
