"""The background jobs that send again: starting one, running it, and how it stands.

A job does a batch in the transaction that moves its cursor, so a crash neither skips nor repeats anything.
"""

import logging
import time
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Count, F

from openplatform import lookups
from openplatform.events import audiences
from openplatform.models import ReplayJob, Skipped, Subscription
from openplatform.subscriptions import replays, subscriptions
from webhooks import validation
from webhooks.broker.waking import wake_on_commit
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.connections import UNAVAILABLE, release_connection
from webhooks.db.times import aware
from webhooks.db.transactions import engine_transaction
from webhooks.errors import Invalid
from webhooks.models import Delivery, QueueEntry

logger = logging.getLogger("hooklane.replays")

Kind, Stage, Status = ReplayJob.Kind, ReplayJob.Stage, ReplayJob.Status

CHORE = "replays"
SETTLING_PAUSE = 0.05
# Processes' readings of the database's clock may differ a little.
CLOCK_MARGIN = timedelta(milliseconds=100)
SKIPPED_BATCH = 200
_FIRST_STAGES = {
    Kind.RECOVER: Stage.RECOVERING,
    Kind.REPLAY_MISSED: Stage.REPLAYING,
    Kind.CATCH_UP: Stage.STARTING,
}


class Progress(NamedTuple):
    status: str
    scheduled: int
    succeeded: int
    failed: int


def catch_up(subscription: Subscription | int, *, since: datetime | str | None = None) -> ReplayJob:
    """Enables it, then retries what has failed and delivers what it missed, by default since it was made."""
    row = validation.apply(lookups.subscription, subscription, "subscription")
    with transaction.atomic():
        if row.status != Subscription.Status.ENABLED:
            row = subscriptions.update_subscription(row, status=Subscription.Status.ENABLED)
        since = min(row.created_at, clock.now()) if since is None else since
        return start_job(row, Kind.CATCH_UP, since=since, with_tests=False)


def retry_failures(subscription: Subscription, *, since: datetime | None = None) -> ReplayJob:
    """Half of a catch-up: it sends no test, and no event that matches only since an edit."""
    since = since or min(subscription.created_at, clock.now())
    return start_job(subscription, Kind.RECOVER, since=since, with_tests=False)


def has_a_gap(subscription: Subscription, since: datetime) -> bool:
    """Whether it has been disabled since then, within the history that is kept, and has not caught up."""
    if subscription.status != Subscription.Status.ENABLED:
        return True
    if not subscription.enabled_at or subscription.enabled_at < since or _is_pruned(subscription.enabled_at):
        return False
    caught_up = subscription.jobs.filter(
        kind=Kind.CATCH_UP, times_enabled=subscription.times_enabled, since__lte=since
    )
    return not caught_up.exclude(status=Status.FAILED).exists()


def recover(
    subscription: Subscription | int, *, since: datetime | str, until: datetime | str | None = None
) -> ReplayJob:
    """Retries every final failure among the events accepted in that span."""
    row = validation.apply(lookups.subscription, subscription, "subscription")
    return start_job(row, Kind.RECOVER, since=since, until=until)


def replay_missed(
    subscription: Subscription | int, *, since: datetime | str, until: datetime | str | None = None
) -> ReplayJob:
    """Delivers the events of that span that match, and never had a delivery to it."""
    row = validation.apply(lookups.subscription, subscription, "subscription")
    return start_job(row, Kind.REPLAY_MISSED, since=since, until=until)


def start_job(
    subscription: Subscription,
    kind: ReplayJob.Kind,
    *,
    since: datetime | str,
    until: datetime | str | None = None,
    with_tests: bool = True,
) -> ReplayJob:
    now = clock.now()
    since, until = checked_span(since, until, now)
    if subscription.status != Subscription.Status.ENABLED:
        raise Invalid("status", "the subscription is disabled; enable it first")
    job = ReplayJob.objects.create(
        subscription=subscription,
        kind=kind,
        stage=_FIRST_STAGES[kind],
        times_enabled=subscription.times_enabled,
        since=since,
        until=min(until or now, now),
        created_at=now,
        began_before_history=_is_pruned(since),
        with_tests=with_tests,
    )
    wake_on_commit(CHORE)
    return job


def checked_span(since: Any, until: Any, now: datetime) -> tuple[datetime, datetime | None]:
    since = validation.apply(validation.moment, since, "since")
    until = validation.apply(validation.nullable(validation.moment), until, "until")
    if since > (until or now):
        raise Invalid("since", f"must not be after {'until' if until else 'now'}")
    return since, until


def _is_pruned(moment: datetime) -> bool:
    retention = timedelta(days=conf().retention_days)
    return bool(retention) and moment < clock.now() - retention


def progress_of(job: ReplayJob | int) -> Progress:
    """It is running until all that it has queued has ended."""
    row = validation.apply(lookups.job, job, "job")
    counts = Counter(dict(Delivery.objects.filter(job_id=row.pk).values_list("state").annotate(n=Count("*"))))
    is_sending = row.status == Status.COMPLETED and any(counts[state] for state in Delivery.UNFINISHED)
    return Progress(
        Status.RUNNING.value if is_sending else row.status,
        max(row.scheduled, counts.total() + row.handed_on),
        counts[Delivery.State.SUCCEEDED],
        counts[Delivery.State.FAILED] + row.handed_on,
    )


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
    if job and job.stage == Stage.SETTLING:
        release_connection()
        time.sleep(SETTLING_PAUSE)
    return job is not None


def hand_on_skipped_events() -> bool:
    """To each catch-up of the time. One that begins later sees the events for itself.

    They wait for one that is still queueing, or they would overtake its older events.
    """
    if not Skipped.objects.exists():
        return False
    with engine_transaction():
        queueing = ReplayJob.objects.filter(kind=Kind.CATCH_UP, status=Status.RUNNING)
        ready = Skipped.objects.exclude(tenant_id__in=queueing.values("subscription__tenant_id"))
        batch = list(ready.select_for_update(skip_locked=True).order_by("pk")[:SKIPPED_BATCH])
        by_app: dict[int, list[int]] = defaultdict(list)
        for skipped in batch:
            by_app[skipped.tenant_id] += skipped.event_ids
        catching_up = ReplayJob.objects.filter(
            kind=Kind.CATCH_UP,
            subscription__tenant_id__in=by_app,
            subscription__status=Subscription.Status.ENABLED,
            subscription__times_enabled=F("times_enabled"),
        ).exclude(status=Status.RUNNING)
        for job in (
            catching_up.select_related("subscription")
            .select_for_update(no_key=True, of=["self"])
            .order_by("-pk")
        ):
            app_id = job.subscription.tenant_id
            for start in range(0, len(by_app[app_id]), replays.BATCH):
                ids = by_app[app_id][start : start + replays.BATCH]
                replays.deliver_missed(
                    job, audiences.events_for(app_id).filter(pk__in=ids, created_at__gte=job.since)
                )
            job.save(update_fields=["scheduled"])
        Skipped.objects.filter(pk__in=[skipped.pk for skipped in batch]).delete()
    return len(batch) == SKIPPED_BATCH


def _take_a_job() -> ReplayJob | None:
    """Locking the subscription too makes its jobs take turns."""
    running = ReplayJob.objects.filter(status=Status.RUNNING).select_related("subscription")
    free = running.select_for_update(skip_locked=True, no_key=True, of=["self", "subscription"])
    return free.order_by("updated_at").first()


def _advance(job: ReplayJob) -> None:
    if job.subscription.status != Subscription.Status.ENABLED:
        job.status = Status.CANCELED
    elif job.stage == Stage.STARTING:
        # Until the enabling was committed, events still went past the subscription.
        job.until, job.stage = clock.now() + CLOCK_MARGIN, Stage.SETTLING
    elif job.stage == Stage.SETTLING:
        if _has_settled(job):
            job.stage = Stage.RECOVERING
    elif job.stage == Stage.REPLAYING:
        if not replays.replay_a_batch(job):
            job.status = Status.COMPLETED
    elif not replays.recover_a_batch(job):
        if job.kind == Kind.CATCH_UP:
            job.stage, job.cursor = Stage.REPLAYING, 0
        else:
            job.status = Status.COMPLETED
    job.save()


def _has_settled(job: ReplayJob) -> bool:
    """What a worker took up before the enabling may yet end as a failure."""
    earlier = QueueEntry.objects.filter(
        state=QueueEntry.State.LEASED,
        queue_id=job.subscription.queue_id,
        due_at__range=(clock.unix_time(), aware(job.until).timestamp() + conf().lease),
        pulled_at=None,
    )
    return not earlier.exists()


def _note_error(job: ReplayJob, error: Exception) -> None:
    stored = ReplayJob.objects.filter(pk=job.pk)
    # It goes to the back, as it may have waited for rows that no other job needs.
    stored.update(updated_at=clock.now())
    if isinstance(error, UNAVAILABLE):
        raise error
    logger.error("a replay job failed", exc_info=error, extra={"job_id": job.pk})
    cause = f"An internal error ({type(error).__name__}) stopped it; the worker's log has the details"
    stored.update(status=Status.FAILED, error=cause)
