"""Undoes what a fault on our own side, such as a broken network, did to subscriptions."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Min, QuerySet

from openplatform.events import routing
from openplatform.models import ReplayJob, Subscription
from openplatform.subscriptions import replays
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.models import Delivery, Endpoint

# An event may be accepted a little before the disabling, and be routed after it.
MARGIN = timedelta(minutes=1)


def auto_disabled(since: datetime, until: datetime | None = None) -> QuerySet[Subscription]:
    return Subscription.objects.filter(auto_disabled_at__range=(since, until or clock.now()))


def restore(*, since: datetime, until: datetime | None = None) -> list[Subscription]:
    """Enables those that were auto-disabled in the span, and queues what they failed or missed since."""
    since, until = replays.checked_span(since, until, clock.now())
    chosen = auto_disabled(since, until)
    # A delivery that failed in the span may be of an event from hours before it.
    failed = Delivery.objects.filter(
        endpoint__in=chosen.values("pk"), state=Delivery.State.FAILED, finished_at__gte=since
    )
    oldest_failed = dict(failed.values_list("endpoint_id").annotate(Min("event__created_at")))
    with transaction.atomic():
        subscriptions = list(chosen)
        endpoints.enable(Endpoint.objects.filter(pk__in=chosen.values("pk")))
        routing.note_change({subscription.app_id for subscription in subscriptions})
        for subscription in subscriptions:
            assert subscription.auto_disabled_at
            missed_since = max(subscription.auto_disabled_at - MARGIN, subscription.created_at)
            failed_since = min(oldest_failed.get(subscription.pk, since), since)
            subscription.status = Subscription.Status.ENABLED
            replays.start_job(subscription, ReplayJob.Kind.RECOVER, since=failed_since)
            replays.start_job(subscription, ReplayJob.Kind.REPLAY_MISSED, since=missed_since)
    return subscriptions
