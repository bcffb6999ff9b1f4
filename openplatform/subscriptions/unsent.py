"""Why an event has no delivery to a subscription. No record of that is kept, so it is worked out from how
the subscription is set now, and says so where that has changed since."""

from django.db.models import Q, QuerySet

from openplatform.events import audiences, catalogue, inputs, routing
from openplatform.models import Broadcast, SiteGrant, Subscription
from openplatform.subscriptions import subscriptions
from webhooks.access import Caller
from webhooks.explanations import Explanation
from webhooks.models import Event, Task

# The reasons for which catching up would send it.
CURED_BY_CATCHING_UP = ("missed", "disabled")


def left_out(caller: Caller, event: Event) -> QuerySet[Subscription]:
    """Those that have no delivery of it, among the apps that it may have been for."""
    theirs = subscriptions.visible_to(caller)
    if event.audience != audiences.EVERYONE:
        theirs = theirs.filter(Q(app_id__in=_app_ids(event)) | Q(app=None))
    if event.audience.startswith((audiences.TEST, Task.AUDIENCE)):
        return theirs.none()
    return theirs.exclude(pk__in=event.deliveries.values("endpoint_id"))


def why_to_nobody(event: Event) -> Explanation:
    if Broadcast.objects.filter(event=event).exists():
        return Explanation("queued", "The broadcast has not reached a subscription yet.")
    if event.audience.startswith(audiences.SITE) and not _app_ids(event):
        return Explanation("no_grant", "It went to nobody: no app has had a grant for this site.")
    return Explanation(
        "no_match",
        "It has no delivery: no enabled subscription matched it, or those that did have been deleted.",
    )


def why_not_to(subscription: Subscription, event: Event) -> Explanation:
    if not audiences.events_for(subscription.tenant_id).filter(pk=event.pk).exists():
        if event.audience.startswith(audiences.SITE):
            return Explanation("no_grant", "Its app lacked the grant for this site then, or lacks it now.")
        return Explanation(
            "other_recipient", "The event was for another app, or another subscription's test."
        )
    obstacle = _obstacle_today(subscription, event)
    if subscription.created_at > event.created_at:
        return Explanation("created_later", "It was created after the event.")
    if not obstacle and Broadcast.objects.filter(event=event, cursor__lt=subscription.pk).exists():
        return Explanation("queued", "The broadcast is going out, and has not reached it yet.")
    if obstacle and subscription.updated_at <= event.created_at:
        return obstacle
    outlook = f"Today: {obstacle.text}" if obstacle else "Catching up would send it."
    changed = "It has been changed since the event, so the reason then is not known."
    return Explanation(obstacle.reason if obstacle else "missed", f"{changed} {outlook}")


def _obstacle_today(subscription: Subscription, event: Event) -> Explanation | None:
    if not catalogue.covers(subscription.events, event.type):
        return Explanation("other_type", f"It does not subscribe to {event.type}.")
    router = routing.Router([routing.rule_of(subscription)])
    if subscription.filter and not router.routes(event.type, inputs.read_body(event.body).data):
        return Explanation("filtered", "The payload does not pass its filter.")
    if subscription.status != Subscription.Status.ENABLED:
        return Explanation("disabled", "It is disabled. Catching up would enable it, and send this.")
    return None


def _app_ids(event: Event) -> list[int]:
    kind, number = audiences.parts_of(event.audience)
    if kind == audiences.SITE:
        return list(SiteGrant.objects.filter(site_id=number).values_list("app_id", flat=True))
    return [number] if kind == audiences.APP else []
