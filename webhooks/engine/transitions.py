"""Every change of a delivery's state.

enqueue ─▶ ready ─lease─▶ leased ─record─▶ succeeded, failed, waiting or ready again
waiting ─release_due─▶ ready        ready or waiting ─fail_unsent─▶ failed        failed ─retry─▶ ready
"""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import IntEnum

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Length

from webhooks.broker.waking import wake_on_commit
from webhooks.db import clock
from webhooks.db.connections import UNAVAILABLE
from webhooks.db.transactions import engine_transaction
from webhooks.engine import result_effects, sql
from webhooks.engine.removal import hold_events
from webhooks.engine.verdicts import Outcome, Result
from webhooks.models import Delivery, QueueEntry

logger = logging.getLogger("hooklane.transitions")

BATCH = 1000

_PENDING, _RETRYING, _SUCCEEDED, _FAILED = Delivery.State.values
_OUR_FAULTS = (Outcome.INTERRUPTED, Outcome.GAVE_UP)


class Priority(IntEnum):
    """Added to a delivery's position. Only LIVE deliveries are part of an ordered queue's order."""

    MANUAL = -QueueEntry.OUT_OF_ORDER
    LIVE = 0
    REPLAY = QueueEntry.OUT_OF_ORDER


def enqueue(deliveries: Sequence[sql.NewDelivery], *, priority: Priority = Priority.LIVE) -> list[int]:
    """Returns their ids, which rise in the order given."""
    if not deliveries:
        return []
    now = clock.utc_now()
    with transaction.atomic(savepoint=False):
        ids = sorted(pk for (pk,) in sql.INSERT_DELIVERIES(deliveries, now=now))
        entries = [
            sql.Entry(
                pk, new.queue_id, new.endpoint_id, new.event_id, pk + priority, new.size, 0, 0, new.is_test
            )
            for pk, new in zip(ids, deliveries, strict=True)
        ]
        sql.INSERT_ENTRIES(entries, now=now.timestamp())
        wake_on_commit()
    return ids


def lease(assignments: Sequence[sql.LaneAssignment], *, lease: int, until: float) -> set[int]:
    """For the claim, under its lock. Returns the ids of those that were not removed meanwhile."""
    return {pk for (pk,) in sql.LEASE_ENTRIES(assignments, lease=lease, until=until)}


def record(results: Sequence[Result]) -> list[Result]:
    """Writes each result whose lease still holds, and returns those."""
    with engine_transaction():
        ended = [result for result in results if result.verdict.delay is None]
        held = sql.DELETE_ENTRIES_IF_LEASED(
            [sql.Held(r.delivery.entry.delivery_id, r.delivery.lease) for r in ended]
        )
        held += sql.REQUEUE_ENTRIES_IF_LEASED([_requeued(r) for r in results if r.verdict.delay is not None])
        fence = set(held)
        recorded = [r for r in results if (r.delivery.entry.delivery_id, r.delivery.lease) in fence]
        changed = [r for r in recorded if r.verdict.outcome is not Outcome.RETURNED]
        sql.UPDATE_DELIVERIES([_progress(r) for r in changed])
        sql.INSERT_ATTEMPTS([_attempt(r) for r in changed if r.verdict.outcome is not Outcome.REFUSED])
        result_effects.apply(changed)
    result_effects.log(changed)
    return recorded


def record_what_can_be(results: Sequence[Result]) -> list[Result]:
    """Like `record`, but a result that the database refuses doesn't take the others with it."""
    try:
        return record(results)
    except UNAVAILABLE:
        raise
    except Exception:
        if len(results) > 1:
            middle = len(results) // 2
            return record_what_can_be(results[:middle]) + record_what_can_be(results[middle:])
        logger.exception("cannot record", extra={"delivery_id": results[0].delivery.entry.delivery_id})
        return []


def release_due() -> int:
    """Makes a batch of due retries ready, and returns how many."""
    with engine_transaction():
        due = QueueEntry.objects.filter(state=QueueEntry.State.WAITING, due_at__lte=clock.unix_time())
        ids = list(
            due.select_for_update(skip_locked=True).order_by("due_at").values_list("pk", flat=True)[:BATCH]
        )
        return QueueEntry.objects.filter(pk__in=ids).update(state=QueueEntry.State.READY)


def retry(deliveries: QuerySet[Delivery], *, priority: Priority = Priority.MANUAL) -> list[int]:
    """Queues those that have finally failed again, on the same rows, and returns their ids."""
    with transaction.atomic():
        hold_events(list(deliveries.values_list("event_id", flat=True)))
        failed = deliveries.filter(state=_FAILED).select_for_update(of=["self"]).order_by("pk")
        entries = [
            sql.Entry(pk, queue_id, endpoint_id, event_id, pk + priority, *rest)
            for pk, queue_id, endpoint_id, event_id, *rest in failed.values_list(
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
        Delivery.objects.filter(pk__in=ids).update(state=_PENDING, finished_at=None, unsent_reason="")
        sql.INSERT_ENTRIES(entries, now=clock.unix_time())
        wake_on_commit()
    return ids


def fail_unsent(entries: QuerySet[QueueEntry], *, reason: str) -> int:
    """Ends a batch of those that are not in flight, and returns how many."""
    with transaction.atomic():
        idle = entries.filter(is_test=False).select_for_update(skip_locked=True)
        ids = list(idle.values_list("pk", flat=True)[:BATCH])
        QueueEntry.objects.filter(pk__in=ids).delete()
        return Delivery.objects.filter(pk__in=ids).update(
            state=_FAILED, unsent_reason=reason, next_attempt_at=None, finished_at=clock.now()
        )


def _counts_after(result: Result) -> tuple[int, int]:
    """The attempts and the interruptions."""
    entry, outcome = result.delivery.entry, result.verdict.outcome
    if outcome in _OUR_FAULTS:
        return entry.attempt_count, entry.interruptions + 1
    if outcome in (Outcome.REFUSED, Outcome.RETURNED):
        return entry.attempt_count, entry.interruptions
    return entry.attempt_count + 1, entry.interruptions


def _requeued(result: Result) -> sql.Requeued:
    delivery, delay = result.delivery, result.verdict.delay or 0
    state = "waiting" if delay else "ready"
    return sql.Requeued(
        delivery.entry.delivery_id, delivery.lease, state, result.ended_at + delay, *_counts_after(result)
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
    )
