"""Telling the claim which queues to look at, and when. `models.Turn` has the idea."""

import time
from collections.abc import Iterable, Mapping, Sequence

from django.db import transaction
from msgspec import Struct

from webhooks.broker.waking import wake
from webhooks.db import clock
from webhooks.db.statements import Call, Statement, together
from webhooks.engine.sql import Key
from webhooks.engine.tuning import TURN_MARGIN
from webhooks.models import QueueEntry, Turn

# Before and after every position.
START, END = -2 * QueueEntry.OUT_OF_ORDER, 2 * QueueEntry.OUT_OF_ORDER


class Arrival(Struct):
    queue_id: int
    position: int


# A test or a manual retry doesn't wait in line with thousands of endpoints that time out.
_ADD = Statement(
    f"""
    INSERT INTO webhooks_turn (queue_id, position, due_at, tier)
    SELECT r.queue_id, r.position, :now, coalesce((
        SELECT CASE WHEN r.position < 0 THEN least(rank, {Turn.Tier.UNPROVEN}) ELSE rank END
        FROM webhooks_queuehealth WHERE queue_id = r.queue_id
    ), 0) FROM rows
    ON CONFLICT DO NOTHING
    """,
    Arrival,
)

_AFTER_RESULTS = Statement(
    f"""
    UPDATE webhooks_turn SET due_at = :now, awaits_results = false, awaited_event = NULL, tier = (
        SELECT CASE WHEN rank = 0 THEN {Turn.Tier.BACKLOGGED} ELSE rank END
        FROM webhooks_queuehealth WHERE queue_id = ANY(ARRAY[r.id])
    )
    FROM rows WHERE queue_id = ANY(ARRAY[r.id]) AND (queue_id, due_at) > (r.id, :now) AND awaits_results
    RETURNING queue_id
    """,
    Key,
)


class FreeSlots(Struct):
    event_id: int
    queues: int


class TurnKey(Struct):
    queue_id: int
    due_at: float
    position: int


_AWAITING_EVENT = Statement(
    """
    SELECT queue_id, due_at, position FROM webhooks_turn WHERE awaited_event = r.event_id
    ORDER BY tier LIMIT r.queues FOR NO KEY UPDATE SKIP LOCKED
    """,
    FreeSlots,
)

_BRING_FORWARD = Statement(
    """
    UPDATE webhooks_turn AS t SET due_at = least(t.due_at, :now), awaits_results = false, awaited_event = NULL
    FROM rows
    WHERE t.queue_id = ANY(ARRAY[r.queue_id]) AND t.due_at + 0 = r.due_at AND t.position = r.position
    """,
    TurnKey,
)


def add(ready: Iterable[Sequence[int]]) -> bool:
    """For entries that have become ready, each as its queue's id and its position. False for none."""
    firsts: dict[int, int] = {}
    for queue_id, position in ready:
        if position < firsts.get(queue_id, END + 1):
            firsts[queue_id] = position
    _ADD([Arrival(*first) for first in firsts.items()], now=clock.unix_time())
    return bool(firsts)


def announce(firsts: Mapping[int, int], *, after: Sequence[Call] = ()) -> None:
    """Like `add`, in a transaction that may be a caller's long one, and with a wake-up at its commit.

    `after` are the writes that make those entries ready, where they can share its round trip.
    """
    added_at = time.monotonic()
    together(*after, _ADD.given([Arrival(*first) for first in firsts.items()], now=clock.unix_time()))
    if not firsts:
        return

    def after_commit() -> None:
        # Claims have read past its turns by now, and only a sweep would look back.
        if time.monotonic() - added_at > TURN_MARGIN / 2:
            add(firsts.items())
        wake()

    transaction.on_commit(after_commit, robust=True)


def after_results(queue_ids: Iterable[int]) -> bool:
    """Under those queues' locks. Returns whether any was waiting for room."""
    return bool(_AFTER_RESULTS([Key(pk) for pk in queue_ids], now=clock.unix_time()))


def after_free_slots(queues_by_event: Mapping[int, int]) -> bool:
    """Brings forward that many of the queues that wait for each event, and returns whether there were any."""
    waiting = _AWAITING_EVENT([FreeSlots(*item) for item in queues_by_event.items()])
    _BRING_FORWARD([TurnKey(*row) for row in waiting], now=clock.unix_time())
    return bool(waiting)
