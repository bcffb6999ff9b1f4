"""Every change of a delivery's state.

enqueue ─▶ ready ─lease─▶ leased ─record─▶ succeeded, failed, waiting or ready again
waiting ─release_due─▶ ready        ready ─hold─▶ held ─let go─▶ ready
ready, waiting or held ─fail_unsent─▶ failed ─retry─▶ ready
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Length

from webhooks.db import clock
from webhooks.db.connections import UNAVAILABLE
from webhooks.db.ids import take_ids
from webhooks.db.statements import Call, together
from webhooks.db.transactions import engine_transaction
from webhooks.engine import order, result_effects, sql, turns
from webhooks.engine.removal import hold_events, remove_entries
from webhooks.engine.tuning import CHAIN_LENGTH, CHAIN_SECONDS
from webhooks.engine.verdicts import Outcome, Result
from webhooks.models import Delivery, QueueEntry

logger = logging.getLogger("hooklane.transitions")

BATCH = 1000
# A publish may make a million deliveries, and neither side should hold them all at once.
ENQUEUE_BATCH = 2000

_PENDING, _RETRYING, _SUCCEEDED, _FAILED = Delivery.State.values
_OUR_FAULTS = (Outcome.INTERRUPTED, Outcome.GAVE_UP)


class Priority(IntEnum):
    """Added to a delivery's position. Only LIVE deliveries are part of an ordered queue's order."""

    MANUAL = -QueueEntry.OUT_OF_ORDER
    LIVE = 0
    REPLAY = QueueEntry.OUT_OF_ORDER


class Recorded(NamedTuple):
    results: list[Result]
    # Whether a claim might now find more than before.
    made_work: bool


def enqueue(deliveries: Sequence[sql.NewDelivery], *, priority: Priority) -> list[int]:
    """In the caller's transaction. Returns their ids, which rise in the order given."""
    [ids] = take_ids({Delivery: len(deliveries)})
    enqueue_as(ids, deliveries, priority=priority)
    return ids


def enqueue_as(
    ids: Sequence[int],
    deliveries: Iterable[sql.NewDelivery],
    *,
    priority: Priority,
    after: Sequence[Call] = (),
) -> None:
    """With ids that the caller has taken. One batch of live deliveries is one write, `after` included."""
    now, rest, writes = clock.utc_now(), iter(deliveries), [*after]
    firsts: dict[int, int] = {}
    since, offset = now.timestamp(), priority.value
    for start in range(0, len(ids), ENQUEUE_BATCH):
        batch, entries = list(islice(rest, ENQUEUE_BATCH)), []
        for pk, new in zip(ids[start : start + ENQUEUE_BATCH], batch, strict=True):
            new.id = pk
            entries.append(
                sql.Entry(
                    *(pk, new.queue_id, new.endpoint_id, new.event_id, pk + offset, new.size, 0, 0),
                    *(new.is_test, new.is_wide, new.order_key, order.NONE, since),
                )
            )
        writes.append(sql.INSERT_DELIVERIES.given(batch, now=now))
        if priority is not Priority.LIVE or len(ids) > ENQUEUE_BATCH:
            together(*writes)
            writes = []
        if priority is not Priority.LIVE:
            _mark_wide(entries)
        writes.append(sql.INSERT_ENTRIES.given(entries))
        firsts = _first_positions(entries) | firsts
    turns.announce(firsts, after=writes)


def lease(
    assignments: Sequence[sql.LaneAssignment], *, lease: int, until: float, pulled_at: float | None = None
) -> set[int]:
    """For the claim, under their queues' locks. Returns the ids of those that have not changed meanwhile."""
    return {pk for (pk,) in sql.LEASE_ENTRIES(assignments, lease=lease, until=until, pulled_at=pulled_at)}


def hold(entries: Sequence[sql.Entry]) -> None:
    """For the claim, under their queues' locks."""
    sql.HOLD_ENTRIES([sql.Hold(entry.delivery_id, entry.ordering) for entry in entries])


def record(results: Sequence[Result]) -> Recorded:
    """Writes each result whose lease still holds."""
    with engine_transaction():
        ended = [r.delivery for r in results if r.verdict.delay is None]
        fence = set(sql.DELETE_ENTRIES_IF_LEASED([sql.Lease(d.entry.delivery_id, d.lease) for d in ended]))
        fence.update(
            sql.REQUEUE_ENTRIES_IF_LEASED([_requeued(r) for r in results if r.verdict.delay is not None])
        )
        recorded = [r for r in results if (r.delivery.entry.delivery_id, r.delivery.lease) in fence]
        changed = [r for r in recorded if r.verdict.outcome is not Outcome.RETURNED]
        attempts = [_attempt(r) for r in changed if r.verdict.outcome is not Outcome.REFUSED]
        together(
            sql.UPDATE_DELIVERIES.given([_progress(r) for r in changed]), sql.INSERT_ATTEMPTS.given(attempts)
        )
        # It locks their queues, so a claim either sees these results or has left its turn to be found.
        result_effects.update_queues(recorded)
        made_work = _make_way(recorded)
        result_effects.apply(changed)
    result_effects.log(changed)
    return Recorded(recorded, made_work)


def record_what_can_be(results: Sequence[Result]) -> Recorded:
    """Like `record`, but a result that the database refuses doesn't take the others with it."""
    try:
        return record(results)
    except UNAVAILABLE:
        raise
    except Exception:
        if len(results) > 1:
            middle = len(results) // 2
            first, second = record_what_can_be(results[:middle]), record_what_can_be(results[middle:])
            return Recorded(first.results + second.results, made_work=True)
        logger.exception("cannot record", extra={"delivery_id": results[0].delivery.entry.delivery_id})
        return Recorded([], made_work=False)


def release_due() -> int:
    """Makes a batch of due retries ready, and returns how many."""
    due = QueueEntry.objects.filter(state=QueueEntry.State.WAITING, due_at__lte=clock.unix_time())
    return _make_ready(due.order_by("due_at"))


def release_held(queue_id: int) -> int:
    """For a queue that is no longer ordered: makes a batch ready, and returns how many."""
    held = QueueEntry.objects.filter(state=QueueEntry.State.HELD, queue_id=queue_id)
    return _make_ready(held.order_by("position"))


def retry(deliveries: QuerySet[Delivery], *, priority: Priority = Priority.MANUAL) -> list[int]:
    """Queues those that have finally failed again, on the same rows, and returns their ids."""
    with transaction.atomic():
        hold_events(list(deliveries.values_list("event_id", flat=True)))
        failed = deliveries.filter(state=_FAILED).select_for_update(of=["self"]).order_by("pk")
        now = clock.unix_time()
        entries = [
            sql.Entry(pk, queue, endpoint, event, pk + priority, size, tries, faults, test, due_at=now)
            for pk, queue, endpoint, event, size, tries, faults, test in failed.values_list(
                "pk",
                "endpoint__queue_id",
                "endpoint_id",
                "event_id",
                Length("event__body"),
                "attempt_count",
                "interruptions",
                "is_test",
            )
        ]
        ids = [entry.delivery_id for entry in entries]
        Delivery.objects.filter(pk__in=ids).update(
            state=_PENDING, trouble=None, finished_at=None, unsent_reason=""
        )
        _mark_wide(entries)
        sql.INSERT_ENTRIES(entries)
        turns.announce(_first_positions(entries))
    return ids


def send_now(delivery_id: int) -> bool:
    """Brings forward a retry that waits, and returns whether there was one."""
    with transaction.atomic():
        waiting = QueueEntry.objects.filter(pk=delivery_id, state=QueueEntry.State.WAITING)
        if (entry := waiting.select_for_update().first()) is None:
            return False
        # One that holds back later ones has to keep its place before them.
        position = entry.position if entry.ordering else delivery_id + Priority.MANUAL
        waiting.update(state=QueueEntry.State.READY, position=position, due_at=clock.unix_time())
        Delivery.objects.filter(pk=delivery_id).update(next_attempt_at=clock.now())
        turns.announce({entry.queue_id: position})
    return True


def fail_unsent(entries: QuerySet[QueueEntry], *, reason: str) -> int:
    """Ends a batch of those that are not in flight, and returns how many."""
    with transaction.atomic():
        idle = entries.select_for_update(skip_locked=True, of=["self"])
        ids = list(idle.values_list("pk", flat=True)[:BATCH])
        remove_entries(ids)
        return Delivery.objects.filter(pk__in=ids).update(
            state=_FAILED,
            trouble=_FAILED,
            unsent_reason=reason,
            next_attempt_at=None,
            finished_at=clock.now(),
        )


def _make_ready(entries: QuerySet[QueueEntry]) -> int:
    with engine_transaction():
        free = entries.select_for_update(skip_locked=True).values_list("pk", "queue_id", "position")
        batch = list(free[:BATCH])
        QueueEntry.objects.filter(pk__in=[pk for pk, *_ in batch]).update(state=QueueEntry.State.READY)
        turns.add(place for _, *place in batch)
    return len(batch)


def _first_positions(entries: Sequence[sql.Entry]) -> dict[int, int]:
    """By queue. Their positions rise."""
    return {entry.queue_id: entry.position for entry in reversed(entries)}


def _mark_wide(entries: Sequence[sql.Entry]) -> None:
    """For new entries of events that may have other deliveries, which then have to be counted too."""
    unsure = {entry.event_id for entry in entries if not entry.is_wide}
    wide = {pk for (pk,) in sql.WIDE_EVENTS([sql.Key(pk) for pk in unsure])}
    sql.MARK_WIDE([sql.Key(pk) for pk in wide])
    for entry in entries:
        entry.is_wide |= entry.event_id in wide


def _make_way(results: Sequence[Result]) -> bool:
    """Gives turns to all that these were holding up, and returns whether there was any."""
    ready, let_go, queue_ids = [], [], set()
    takers: Counter[int] = Counter()
    for result in results:
        entry, delay = result.delivery.entry, result.verdict.delay
        queue_ids.add(entry.queue_id)
        if delay == 0:
            ready.append((entry.queue_id, entry.position))
        if entry.ordering and (delay is None or not _requeued(result).ordering):
            let_go.append((entry.endpoint_id, entry.order_key))
        if entry.is_wide and result.frees_slot:
            # As many as a chain of such requests would hold, and one to spare.
            takers[entry.event_id] += 1 + min(
                CHAIN_LENGTH, math.ceil(CHAIN_SECONDS * 1000 / (result.reply.duration_ms + 1))
            )
    ready += order.release_next(let_go)
    return any([turns.after_results(queue_ids), turns.after_free_slots(takers), turns.add(ready)])


def _counts_after(result: Result) -> tuple[int, int]:
    """The attempts and the interruptions."""
    entry, outcome = result.delivery.entry, result.verdict.outcome
    if outcome in _OUR_FAULTS:
        return entry.attempt_count, entry.interruptions + 1
    if outcome in (Outcome.REFUSED, Outcome.RETURNED):
        return entry.attempt_count, entry.interruptions
    return entry.attempt_count + 1, entry.interruptions


def _requeued(result: Result) -> sql.Requeued:
    entry, delay = result.delivery.entry, result.verdict.delay or 0
    attempts, interruptions = _counts_after(result)
    return sql.Requeued(
        entry.delivery_id,
        result.delivery.lease,
        "waiting" if delay else "ready",
        result.ended_at + delay,
        attempts,
        interruptions,
        order.still_binding(entry.ordering, attempts),
    )


def _progress(result: Result) -> sql.Progress:
    pk, verdict = result.delivery.entry.delivery_id, result.verdict
    attempts, interruptions = _counts_after(result)
    when = datetime.fromtimestamp(result.ended_at + (verdict.delay or 0), UTC)
    if verdict.delay is not None:
        return sql.Progress(pk, _RETRYING if attempts else _PENDING, attempts, interruptions, "", when, None)
    state = _SUCCEEDED if verdict.outcome is Outcome.SUCCEEDED else _FAILED
    unsent_reason = result.reply.error if verdict.outcome is Outcome.REFUSED else ""
    return sql.Progress(pk, state, attempts, interruptions, unsent_reason, None, when)


def _attempt(result: Result) -> sql.NewAttempt:
    entry, reply = result.delivery.entry, result.reply
    return sql.NewAttempt(
        entry.delivery_id,
        entry.attempt_count + entry.interruptions + 1,
        entry.attempt_count + 1,
        result.delivery.target.logged_url,
        reply.status,
        reply.body,
        reply.fault or "",
        reply.error,
        reply.duration_ms,
        datetime.fromtimestamp(result.ended_at - reply.duration_ms / 1000, UTC),
        reply.request,
        reply.headers,
    )
