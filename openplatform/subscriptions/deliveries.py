"""Reading and retrying the deliveries of app webhooks."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, QuerySet

from openplatform.events import audiences
from openplatform.models import App, Subscription
from webhooks import validation
from webhooks.access import Caller
from webhooks.engine import transitions
from webhooks.errors import Invalid
from webhooks.models import Delivery, Endpoint, Event

MOST_RETRIED_AT_ONCE = 100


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


def retry(delivery: Delivery) -> None:
    row = Delivery.objects.filter(pk=delivery.pk)
    obstacle = dict(_obstacles(row)).get(delivery.pk, Invalid("id", "the delivery has just been removed"))
    if obstacle or not transitions.retry(row):
        raise obstacle or Invalid("status", "the delivery is already being retried")


def retry_many(among: QuerySet[Delivery], *, ids: Iterable[int]) -> int:
    """Skips those that cannot be retried, and returns how many were."""
    ids = validation.apply(validation.list_of(validation.row_id, MOST_RETRIED_AT_ONCE), ids, "ids")
    if not ids:
        raise Invalid("ids", "must hold at least one id")
    free = [pk for pk, obstacle in _obstacles(among.filter(pk__in=ids)) if not obstacle]
    return len(transitions.retry(Delivery.objects.filter(pk__in=free)))


def _obstacles(deliveries: QuerySet[Delivery]) -> Iterable[tuple[int, Invalid | None]]:
    rows = list(deliveries.values_list("pk", "state", "endpoint__status", "tenant_id", "event__audience"))
    granted = audiences.granted(
        {app_id for *_, app_id, audience in rows if audience.startswith(audiences.SITE)}
    )
    for pk, state, status, app_id, audience in rows:
        if state != Delivery.State.FAILED:
            yield pk, Invalid("status", "only a delivery that has finally failed can be retried")
        elif status != Endpoint.Status.ENABLED:
            yield pk, Invalid("status", f"the subscription is {status}")
        elif audience.startswith(audiences.SITE) and (app_id, audience) not in granted:
            yield pk, Invalid("site_id", "the app no longer has the grant for this event's site")
        else:
            yield pk, None
