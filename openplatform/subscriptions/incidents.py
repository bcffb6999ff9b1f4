"""Undoes what a fault on our own side, such as a broken network, did to subscriptions."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Min, Q, QuerySet

from openplatform.models import Subscription
from openplatform.subscriptions import jobs
from webhooks.db import clock
from webhooks.models import Delivery

# An event may be accepted a little before the disabling, and be routed after it.
MARGIN = timedelta(minutes=1)


def auto_disabled(since: datetime, until: datetime | None = None) -> QuerySet[Subscription]:
    return Subscription.objects.filter(auto_disabled_at__range=(since, until or clock.now()))


def restore(*, since: datetime, until: datetime | None = None) -> list[Subscription]:
    """Catches up each subscription that was auto-disabled in the span, or had a final failure in it.

    One that its owner has disabled stays so.
    """
    since, until = jobs.checked_span(since, until, clock.now())
    failed = Delivery.objects.filter(
        Delivery.in_state(Delivery.State.FAILED),
        profile=Subscription.PROFILE,
        is_test=False,
        finished_at__gte=since,
    )
    in_span = failed.filter(finished_at__lte=until or clock.now()).values("endpoint_id")
    hit = Subscription.objects.filter(Q(pk__in=auto_disabled(since, until)) | Q(pk__in=in_span))
    chosen = list(hit.exclude(status=Subscription.Status.DISABLED, auto_disabled_at=None).order_by("pk"))
    # A delivery that failed in the span may be of an event from hours before it.
    oldest_failed = dict(failed.values_list("endpoint_id").annotate(Min("event__created_at")))
    with transaction.atomic():
        for subscription in chosen:
            missed_since = max(since - MARGIN, subscription.created_at)
            jobs.catch_up(
                subscription, since=min(oldest_failed.get(subscription.pk, missed_since), missed_since)
            )
    return chosen
