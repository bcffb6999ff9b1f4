"""A job's batches: failures to retry, and events that never had a delivery."""

from collections import Counter
from datetime import datetime

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Length

from openplatform.events import audiences, catalogue, inputs, routing
from openplatform.models import PLATFORM_ID, EventType, ReplayJob, Subscription
from webhooks.db.statements import Statement
from webhooks.engine import transitions
from webhooks.engine.preparing import DISABLED
from webhooks.engine.removal import hold_events
from webhooks.engine.sql import Key, NewDelivery
from webhooks.engine.transitions import Priority
from webhooks.models import Delivery, Event

BATCH = 500
# Bodies are read only for a subscription with a filter, and this many at a time.
BODIES_AT_ONCE = 20

# The order keeps the planner off the endpoint's index, which holds the subscription's whole history.
_SENT = Statement(
    """
    SELECT event_id FROM (
        SELECT event_id, endpoint_id FROM webhooks_delivery WHERE event_id = r.id AND endpoint_id >= :endpoint
        ORDER BY endpoint_id LIMIT 1
    ) AS nearest WHERE endpoint_id = :endpoint
    """,
    Key,
)


def recover_a_batch(job: ReplayJob) -> bool:
    """Returns whether there may be more."""
    failed = Delivery.objects.filter(
        Delivery.in_state(Delivery.State.FAILED), endpoint_id=job.subscription_id
    )
    batch = dict(failed.filter(pk__gt=job.cursor).order_by("pk").values_list("pk", "event_id")[:BATCH])
    if not batch:
        return False
    in_span = Event.objects.filter(pk__in=batch.values(), created_at__range=(job.since, job.until))
    events = set(
        in_span.exclude(audience__in=audiences.withdrawn(job.subscription.tenant_id)).values_list(
            "pk", flat=True
        )
    )
    chosen = _failures(job.subscription, with_tests=job.with_tests).filter(
        # Not what an earlier job has retried, and has failed again since this one began.
        Q(job_id=None) | Q(finished_at__lte=job.created_at) | Q(unsent_reason=DISABLED),
        pk__in=[pk for pk in batch if batch[pk] in events],
    )
    retried = Delivery.objects.filter(pk__in=transitions.retry(chosen, priority=Priority.REPLAY))
    for earlier, count in Counter(retried.exclude(job_id=None).values_list("job_id", flat=True)).items():
        ReplayJob.objects.filter(pk=earlier or 0).update(handed_on=F("handed_on") + count)
    job.scheduled += retried.update(job_id=job.pk)
    job.cursor = max(batch)
    return True


def replay_a_batch(job: ReplayJob) -> bool:
    """Returns whether there may be more."""
    app_id = job.subscription.tenant_id
    events = audiences.events_for(app_id).filter(created_at__range=(job.cursor_time or job.since, job.until))
    # An app's are taken one by one, as only then does an index give each batch without a sort.
    ahead = (
        []
        if app_id == PLATFORM_ID
        else [one for one in audiences.held_by(app_id) if one >= job.cursor_audience]
    )
    if ahead:
        if job.cursor_audience != ahead[0]:
            job.cursor_audience, job.cursor_time = ahead[0], None
            events = audiences.events_for(app_id).filter(created_at__range=(job.since, job.until))
        events = events.filter(audience=ahead[0])
    elif app_id != PLATFORM_ID:
        return False
    if job.cursor_time:
        events = events.filter(Q(created_at__gt=job.cursor_time) | Q(pk__gt=job.cursor))
    batch = list(events.order_by("created_at", "pk").values_list("pk", "created_at")[:BATCH])
    deliver_missed(job, Event.objects.filter(pk__in=[pk for pk, _ in batch]))
    if len(batch) == BATCH:
        job.cursor, job.cursor_time = batch[-1]
        return True
    if ahead[1:]:
        job.cursor_audience, job.cursor_time = ahead[1], None
    return bool(ahead[1:])


def deliver_missed(job: ReplayJob, events: QuerySet[Event]) -> None:
    subscription = job.subscription
    rows = list(events.order_by("created_at", "pk").values_list("pk", "type", Length("body")))
    types = {pk: code for pk, code, _ in rows}
    wanted = _matching(subscription, {pk: types[pk] for pk in _never_sent(subscription, set(types))})
    # Whoever else makes a delivery of a stored event holds it too, so look again under the lock.
    wanted = _never_sent(subscription, hold_events(wanted))
    route = routing.rule_of(subscription).route
    missed = [NewDelivery(pk, code, size, *route, job_id=job.pk) for pk, code, size in rows if pk in wanted]
    job.scheduled += len(transitions.enqueue(missed, priority=Priority.REPLAY))


def would_send(subscription: Subscription, kind: str) -> tuple[int, bool]:
    """`count_to_send` for a job of this kind, from the subscription's creation on."""
    return count_to_send(
        subscription,
        subscription.created_at,
        failed=kind != ReplayJob.Kind.REPLAY_MISSED,
        missed=kind != ReplayJob.Kind.RECOVER,
        with_tests=kind == ReplayJob.Kind.RECOVER,
    )


def count_to_send(
    subscription: Subscription, since: datetime, *, failed: bool, missed: bool, with_tests: bool = False
) -> tuple[int, bool]:
    """Also returns whether that is exact: a filter is tried only on so many."""
    count = 0
    if failed:
        failures = _failures(subscription, with_tests=with_tests).filter(event__created_at__gte=since)
        count = failures.exclude(event__audience__in=audiences.withdrawn(subscription.tenant_id)).count()
    if not missed:
        return count, True
    codes = [
        code
        for code in EventType.objects.values_list("code", flat=True)
        if catalogue.covers(subscription.events, code)
    ]
    sent = Delivery.objects.filter(event_id=OuterRef("pk"), endpoint_id=subscription.pk)
    unsent = audiences.events_for(subscription.tenant_id).filter(
        ~Exists(sent), created_at__gte=since, type__in=codes
    )
    total = unsent.count()
    if subscription.filter and total <= BATCH:
        return count + len(_matching(subscription, dict(unsent.values_list("pk", "type")))), True
    return count + total, not subscription.filter


def _failures(subscription: Subscription, *, with_tests: bool) -> QuerySet[Delivery]:
    """Not those whose event has been resent."""
    its = Delivery.objects.filter(endpoint_id=subscription.pk)
    resent = its.filter(
        Q(pk__gt=OuterRef("pk")) | ~Q(state=Delivery.State.FAILED), event_id=OuterRef("event_id")
    )
    failures = its.filter(~Exists(resent), Delivery.in_state(Delivery.State.FAILED))
    return failures if with_tests else failures.filter(is_test=False)


def _never_sent(subscription: Subscription, event_ids: set[int]) -> set[int]:
    return event_ids - {pk for (pk,) in _SENT([Key(pk) for pk in event_ids], endpoint=subscription.pk)}


def _matching(subscription: Subscription, types: dict[int, str]) -> set[int]:
    router = routing.Router([routing.rule_of(subscription)])
    if not subscription.filter:
        return {pk for pk, code in types.items() if router.routes(code, b"")}
    bodies = Event.objects.filter(pk__in=types).values_list("pk", "body").iterator(BODIES_AT_ONCE)
    return {pk for pk, body in bodies if router.routes(types[pk], inputs.read_body(body).data)}
