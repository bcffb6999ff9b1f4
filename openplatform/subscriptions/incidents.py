"""Undoes what a fault on our own side, such as a broken network, did to subscriptions."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Min, Q, QuerySet

from openplatform.models import Subscription
from openplatform.subscriptions import jobs, replays
from webhooks.db import clock
from webhooks.models import Delivery

# An event may be accepted a little before the disabling, and be routed after it.
MARGIN = timedelta(minutes=1)
EVER = datetime(2000, 1, 1, tzinfo=UTC)
MOST_FORECAST = 100


class Forecast(NamedTuple):
    subscriptions: int
    # Those of the first MOST_FORECAST, as each takes several queries.
    events: int
    is_exact: bool


def auto_disabled(since: datetime, until: datetime | None = None) -> QuerySet[Subscription]:
    return Subscription.objects.filter(auto_disabled_at__range=(since, until or clock.now()))


def restore(*, since: datetime | None = None, until: datetime | None = None) -> list[Subscription]:
    """Makes up for the span, by default all that is kept, to each subscription that it hit.

    One that was never disabled has missed only its failures, though an edit may have made old events match.
    """
    hit = _hit(since, until)
    with transaction.atomic():
        for subscription, start in hit.items():
            if jobs.has_a_gap(subscription, start):
                jobs.catch_up(subscription, since=start)
            else:
                jobs.retry_failures(subscription, since=start)
    return list(hit)


def forecast() -> Forecast:
    """Of `restore` without a span."""
    hit = _hit(None, None)
    counts = [
        replays.count_to_send(one, start, failed=True, missed=jobs.has_a_gap(one, start))
        for one, start in list(hit.items())[:MOST_FORECAST]
    ]
    return Forecast(len(hit), sum(count for count, _ in counts), all(is_exact for _, is_exact in counts))


def _hit(since: datetime | None, until: datetime | None) -> dict[Subscription, datetime]:
    """Those that were auto-disabled in the span or had a final failure in it, and from when to send again.

    One that its owner has disabled stays so.
    """
    since, until = jobs.checked_span(since or EVER, until, clock.now())
    failed = Delivery.objects.filter(
        Delivery.in_state(Delivery.State.FAILED),
        profile=Subscription.PROFILE,
        is_test=False,
        finished_at__gte=since,
    )
    in_span = failed.filter(finished_at__lte=until or clock.now()).values("endpoint_id")
    hit = Subscription.objects.filter(Q(pk__in=auto_disabled(since, until)) | Q(pk__in=in_span))
    # A delivery that failed in the span may be of an event from hours before it.
    oldest_failed = dict(failed.values_list("endpoint_id").annotate(Min("event__created_at")))
    starts = {}
    for one in hit.exclude(status=Subscription.Status.DISABLED, auto_disabled_at=None).order_by("pk"):
        missed_since = max(since - MARGIN, one.created_at)
        starts[one] = min(oldest_failed.get(one.pk, missed_since), missed_since)
    return starts
