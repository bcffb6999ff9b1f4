"""`recover` and `replay-missed`. A job does a batch in the transaction that moves its cursor, so a crash
neither skips nor repeats anything."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Q
from django.db.models.functions import Length

from openplatform.events import audiences, inputs, routing
from openplatform.models import ReplayJob, Subscription
from webhooks import validation
from webhooks.broker.waking import wake_on_commit
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.connections import UNAVAILABLE
from webhooks.db.transactions import engine_transaction
from webhooks.engine import transitions
from webhooks.engine.removal import hold_events
from webhooks.engine.sql import NewDelivery
from webhooks.engine.transitions import Priority
from webhooks.errors import Invalid
from webhooks.models import Delivery, Event

logger = logging.getLogger("hooklane.replays")

CHORE = "replays"
BATCH = 500
# Bodies are read only for a subscription with a filter, and this many at a time.
BODIES_AT_ONCE = 20


def start_job(
    subscription: Subscription,
    kind: ReplayJob.Kind,
    *,
    since: datetime | str,
    until: datetime | str | None = None,
) -> ReplayJob:
    now = clock.now()
    since, until = checked_span(since, until, now)
    if subscription.status != Subscription.Status.ENABLED:
        raise Invalid("status", "the subscription is disabled; enable it first")
    retention = timedelta(days=conf().retention_days)
    job = ReplayJob.objects.create(
        subscription=subscription,
        kind=kind,
        since=since,
        until=min(until or now, now),
        created_at=now,
        began_before_history=bool(retention) and since < now - retention,
    )
    wake_on_commit(CHORE)
    return job


def checked_span(since: Any, until: Any, now: datetime) -> tuple[datetime, datetime | None]:
    since = validation.apply(validation.moment, since, "since")
    until = validation.apply(validation.nullable(validation.moment), until, "until")
    if since > (until or now):
        raise Invalid("since", f"must not be after {'until' if until else 'now'}")
    return since, until


def advance_a_job() -> bool:
    job = None
    try:
        with engine_transaction():
            if job := _take_a_job():
                _advance(job)
    except Exception as error:
        if job is None:
            raise
        _note_error(job, error)
    return job is not None


def _take_a_job() -> ReplayJob | None:
    """Locking the subscription too keeps two of its jobs from both finding the same event missed."""
    running = ReplayJob.objects.filter(status=ReplayJob.Status.RUNNING).select_related("subscription")
    free = running.select_for_update(skip_locked=True, no_key=True, of=["self", "subscription"])
    return free.order_by("updated_at").first()


def _advance(job: ReplayJob) -> None:
    if job.subscription.status != Subscription.Status.ENABLED:
        job.status = ReplayJob.Status.CANCELED
    elif not (_recover(job) if job.kind == ReplayJob.Kind.RECOVER else _replay_missed(job)):
        job.status = ReplayJob.Status.COMPLETED
    job.save()


def _note_error(job: ReplayJob, error: Exception) -> None:
    stored = ReplayJob.objects.filter(pk=job.pk)
    # It goes to the back, as it may have waited for rows that no other job needs.
    stored.update(updated_at=clock.now())
    if isinstance(error, UNAVAILABLE):
        raise error
    logger.error("a replay job failed", exc_info=error, extra={"job_id": job.pk})
    cause = f"An internal error ({type(error).__name__}) stopped it; the worker's log has the details"
    stored.update(status=ReplayJob.Status.FAILED, error=cause)


def _recover(job: ReplayJob) -> bool:
    failed = Delivery.objects.filter(endpoint_id=job.subscription_id, state=Delivery.State.FAILED)
    batch = dict(failed.filter(pk__gt=job.cursor).order_by("pk").values_list("pk", "event_id")[:BATCH])
    if not batch:
        return False
    in_span = Event.objects.filter(pk__in=batch.values(), created_at__range=(job.since, job.until))
    events = set(
        in_span.exclude(audience__in=audiences.withdrawn(job.subscription.app_id)).values_list(
            "pk", flat=True
        )
    )
    # What failed after the job began may be what an earlier job has just retried.
    chosen = Delivery.objects.filter(
        pk__in=[pk for pk in batch if batch[pk] in events], finished_at__lte=job.created_at
    )
    job.scheduled += len(transitions.retry(chosen, priority=Priority.REPLAY))
    job.cursor = max(batch)
    return True


def _replay_missed(job: ReplayJob) -> bool:
    """Takes the audiences one by one, as only then does an index give each batch without a sort."""
    subscription = job.subscription
    job.cursor_audience = job.cursor_audience or audiences.of_app(subscription.app_id)
    events = audiences.events_for(subscription.app_id).filter(
        audience=job.cursor_audience, created_at__range=(job.cursor_time or job.since, job.until)
    )
    if job.cursor_time:
        events = events.filter(Q(created_at__gt=job.cursor_time) | Q(pk__gt=job.cursor))
    batch = list(
        events.order_by("created_at", "pk").values_list("pk", "type", Length("body"), "created_at")[:BATCH]
    )
    if not batch:
        later = [one for one in audiences.held_by(subscription.app_id) if one > job.cursor_audience]
        job.cursor_audience, job.cursor_time = min(later, default=""), None
        return bool(later)
    # Adding 0 keeps the planner off the endpoint's index, which holds the subscription's whole history.
    deliveries = Delivery.objects.filter(event_id__in=[pk for pk, *_ in batch]).alias(to=F("endpoint_id") + 0)
    had_one = set(deliveries.filter(to=subscription.pk).values_list("event_id", flat=True))
    wanted = _matching(subscription, {pk: code for pk, code, *_ in batch if pk not in had_one})
    wanted = hold_events(wanted)
    route = routing.rule_of(subscription).route
    missed = [NewDelivery(pk, code, size, *route) for pk, code, size, _ in batch if pk in wanted]
    job.scheduled += len(transitions.enqueue(missed, priority=Priority.REPLAY))
    job.cursor, *_, job.cursor_time = batch[-1]
    return True


def _matching(subscription: Subscription, types: dict[int, str]) -> set[int]:
    router = routing.Router([routing.rule_of(subscription)])
    if not subscription.filter:
        return {pk for pk, code in types.items() if router.routes(code, b"")}
    bodies = Event.objects.filter(pk__in=types).values_list("pk", "body").iterator(BODIES_AT_ONCE)
    return {pk for pk, body in bodies if router.routes(types[pk], inputs.read_body(body).data)}
