"""Reading and retrying the deliveries of app webhooks."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Length

from openplatform import lookups
from openplatform.events import audiences
from openplatform.models import App, Subscription
from webhooks import validation
from webhooks.access import PLATFORM, Caller
from webhooks.engine import transitions
from webhooks.engine.removal import hold_events
from webhooks.engine.sql import NewDelivery
from webhooks.errors import Invalid
from webhooks.models import Delivery, Endpoint, Event

MOST_RETRIED_AT_ONCE = 100
REMOVED = "the delivery has just been removed"


def visible_to(caller: Caller) -> QuerySet[Delivery]:
    """Rows that await removal are left out, and so are those of a site that the app has lost."""
    deliveries = caller.own(Delivery.objects.filter(profile=Subscription.PROFILE), "tenant_id")
    deleted = caller.own(Endpoint.objects.filter(profile=Subscription.PROFILE), "tenant_id").filter(
        needs_cleanup=True, status=Endpoint.Status.DELETED
    )
    if caller.tenant_id is None:
        if deleted_apps := list(
            App.with_deleted.filter(deleted_at__isnull=False).values_list("pk", flat=True)
        ):
            deliveries = deliveries.exclude(tenant_id__in=deleted_apps)
    elif withdrawn := audiences.withdrawn(caller.tenant_id):
        # Not NOT IN, which PostgreSQL runs again for each row once its list outgrows memory.
        hidden = Event.objects.filter(pk=OuterRef("event_id"), audience__in=withdrawn)
        deliveries = deliveries.filter(~Exists(hidden))
    if deleted_ids := list(deleted.values_list("pk", flat=True)):
        deliveries = deliveries.exclude(endpoint_id__in=deleted_ids)
    return deliveries


def retry(delivery: Delivery | int) -> None:
    """Only one that has finally failed."""
    pk = validation.apply(lookups.delivery, delivery, "delivery").pk
    row = Delivery.objects.filter(pk=pk)
    obstacle = dict(_obstacles(row)).get(pk, Invalid("id", REMOVED))
    if obstacle or not transitions.retry(row):
        raise obstacle or Invalid("status", "the delivery is already being retried")


def batch_retry(ids: Iterable[int]) -> int:
    """`retry_many`, among the deliveries of every app."""
    return retry_many(visible_to(PLATFORM), ids=ids)


def retry_many(among: QuerySet[Delivery], *, ids: Iterable[int]) -> int:
    """Skips those that cannot be retried, and returns how many were."""
    ids = validation.apply(validation.list_of(validation.row_id, MOST_RETRIED_AT_ONCE), ids, "ids")
    if not ids:
        raise Invalid("ids", "must hold at least one id")
    free = [pk for pk, obstacle in _obstacles(among.filter(pk__in=ids)) if not obstacle]
    return len(transitions.retry(Delivery.objects.filter(pk__in=free)))


def resend(delivery: Delivery | int) -> int:
    """A finished one gets a new delivery, and one that waits for a retry that attempt now. Returns its id."""
    pk = validation.apply(lookups.delivery, delivery, "delivery").pk
    row = Delivery.objects.filter(pk=pk)
    with transaction.atomic():
        hold_events(list(row.values_list("event_id", flat=True)))
        if obstacle := dict(_obstacles(row, any_state=True)).get(pk, Invalid("id", REMOVED)):
            raise obstacle
        if transitions.send_now(pk):
            return pk
        old = row.select_related("endpoint").annotate(size=Length("event__body")).get()
        if old.state in Delivery.UNFINISHED:
            raise Invalid("status", "the delivery is queued or being sent already")
        route = old.endpoint_id, old.endpoint.queue_id, old.tenant_id, old.profile
        new = NewDelivery(old.event_id, old.event_type, old.size, *route, old.is_test, resend_of=pk)
        return transitions.enqueue([new], priority=transitions.Priority.MANUAL)[0]


def _obstacles(
    deliveries: QuerySet[Delivery], *, any_state: bool = False
) -> Iterable[tuple[int, Invalid | None]]:
    rows = list(deliveries.values_list("pk", "state", "endpoint__status", "tenant_id", "event__audience"))
    granted = audiences.granted({row[3] for row in rows if audiences.needs_a_grant(*row[3:])})
    for pk, state, status, app_id, audience in rows:
        if state != Delivery.State.FAILED and not any_state:
            yield pk, Invalid("status", "only a delivery that has finally failed can be retried")
        elif status != Endpoint.Status.ENABLED:
            yield pk, Invalid("status", f"the subscription is {status}")
        elif audiences.needs_a_grant(app_id, audience) and (app_id, audience) not in granted:
            yield pk, Invalid("site_id", "the app no longer has the grant for this event's site")
        else:
            yield pk, None
