"""Everything that can be done to a subscription. Every door calls these, and `rules` checks each argument."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from msgspec import UNSET

from openplatform import lookups
from openplatform.events import audiences, catalogue, inputs, routing
from openplatform.models import App, Subscription
from openplatform.subscriptions import receivers, rules, secrets
from openplatform.subscriptions.defaults import with_defaults
from webhooks.access import Caller
from webhooks.conf import conf
from webhooks.credentials import Credentials
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.engine.publishing import Outgoing, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.errors import Invalid
from webhooks.models import Endpoint, Queue
from webhooks.validation import Omittable, checked, naming

_UNMASKERS: dict[str, Any] = {
    "headers": rules.unmasked_headers,
    "auth": receivers.unmasked_auth,
    "tls": receivers.unmasked_tls,
}


def visible_to(caller: Caller) -> QuerySet[Subscription]:
    return caller.own(Subscription.objects.select_related("app", "queue", "health"), "app_id")


def create_subscription(
    client_id: App | str | int,
    *,
    name: str,
    url: str | None = None,
    secret: str | None = None,
    sign_mode: Omittable[str] = UNSET,
    events: Omittable[Iterable[str]] = UNSET,
    filter: Omittable[dict[str, Any] | None] = UNSET,
    headers: Omittable[Mapping[str, str] | None] = UNSET,
    status: Omittable[str] = UNSET,
    max_concurrency: Omittable[int] = UNSET,
    rate_limit: Omittable[int | None] = UNSET,
    ordered: Omittable[bool] = UNSET,
    failure_policy: Omittable[str | None] = UNSET,
    body_template: Any = UNSET,
    signature: Omittable[Mapping[str, str] | None] = UNSET,
    auth: Omittable[Mapping[str, str] | None] = UNSET,
    tls: Omittable[Mapping[str, str] | None] = UNSET,
    transport: Omittable[str | None] = UNSET,
    idle_seconds: Omittable[int | None] = UNSET,
) -> Subscription:
    """Without a `secret`, one is made up. The result has it as `secret`."""
    given = checked(rules.ARGUMENTS, with_defaults({k: v for k, v in locals().items() if v is not UNSET}))
    app = given.pop("client_id")
    subscription = Subscription(
        app=app, tenant_id=app.pk, profile=Subscription.PROFILE, queue=Queue(tenant_id=app.pk)
    )
    _assign(subscription, given | secrets.keys_for(given["sign_mode"], given["secret"]))
    with transaction.atomic():
        # This locks the app, so that creations take turns at the limit.
        routing.note_change([app.pk])
        if app.subscriptions.count() >= conf().max_subscriptions:
            raise Invalid(
                "client_id", f"the app has reached its limit of {conf().max_subscriptions:,} subscriptions"
            )
        subscription.queue.save()
        subscription.created_at = subscription.updated_at = clock.now()
        subscription.save()
    return subscription


def update_subscription(
    subscription: Subscription | int,
    *,
    name: Omittable[str] = UNSET,
    url: Omittable[str | None] = UNSET,
    sign_mode: Omittable[str] = UNSET,
    events: Omittable[Iterable[str]] = UNSET,
    filter: Omittable[dict[str, Any] | None] = UNSET,
    headers: Omittable[Mapping[str, str] | None] = UNSET,
    status: Omittable[str] = UNSET,
    max_concurrency: Omittable[int] = UNSET,
    rate_limit: Omittable[int | None] = UNSET,
    ordered: Omittable[bool] = UNSET,
    failure_policy: Omittable[str | None] = UNSET,
    body_template: Any = UNSET,
    signature: Omittable[Mapping[str, str] | None] = UNSET,
    auth: Omittable[Mapping[str, str] | None] = UNSET,
    tls: Omittable[Mapping[str, str] | None] = UNSET,
    transport: Omittable[str | None] = UNSET,
    idle_seconds: Omittable[int | None] = UNSET,
) -> Subscription:
    """Changes only what is given. Returns a fresh copy."""
    given = checked(rules.ARGUMENTS, locals())
    new_status = given.pop("status", None)
    with transaction.atomic():
        subscription = _locked(given.pop("subscription"))
        if given.get("url") in (subscription.url_or_masked, subscription.masked_url):
            del given["url"]
        if "sign_mode" in given:
            given |= secrets.keys_on_turning_to(given["sign_mode"], subscription.credentials)
        given |= _left_behind(subscription, given)
        if "url" in given:
            endpoints.start_afresh(subscription)
        limits = _assign(subscription, given)
        subscription.updated_at = clock.now()
        subscription.save()
        if limits:
            endpoints.change_limits(subscription, **limits)
        if new_status:
            switch = endpoints.enable if new_status == Endpoint.Status.ENABLED else endpoints.disable
            switch(Endpoint.objects.filter(pk=subscription.pk))
        routing.note_change([subscription.app_id])
        subscription.refresh_from_db()
    return subscription


def regenerate_secret(
    subscription: Subscription | int, *, secret: str | None = None, overlap_seconds: int = 0
) -> str:
    """Returns the new secret. For `overlap_seconds`, requests are signed with the old one too."""
    given = checked(rules.ARGUMENTS, locals())
    with transaction.atomic():
        subscription = _locked(given["subscription"])
        secrets.rotate(subscription, given["secret"], overlap_seconds)
        subscription.updated_at = clock.now()
        subscription.save(update_fields=["sealed_credentials", "key_id", "updated_at"])
    return str(subscription.secret)


def delete_subscription(subscription: Subscription | int) -> None:
    row = checked(rules.ARGUMENTS, locals())["subscription"]
    with transaction.atomic():
        endpoints.delete(Endpoint.objects.filter(pk=row.pk))
        endpoints.close(Queue.objects.filter(pk=row.queue_id))
        routing.note_change([row.app_id])


def send_test(subscription: Subscription | int) -> int:
    """Returns the delivery's id."""
    row = checked(rules.ARGUMENTS, locals())["subscription"]
    data = {"message": "This is a test delivery.", "subscriptionId": row.pk}
    given = inputs.from_python(type=catalogue.TEST, data=data, client_id=row.client_id)
    event_id = new_event_id()
    body = inputs.render(given, event_id, clock.utc_now())
    event = NewEvent(event_id, given.type, audiences.of_tests(row.app_id), None, body)
    [delivery_ids] = store([Outgoing(event, [routing.rule_of(row).route])], is_test=True)
    assert delivery_ids
    return delivery_ids[0]


def _locked(subscription: Subscription) -> Subscription:
    """A fresh copy. Every caller takes its locks in this order: endpoint, queue, app."""
    list(Endpoint.objects.filter(pk=subscription.pk).select_for_update(no_key=True).values_list("pk"))
    with naming("subscription"):
        return lookups.subscription(subscription)


def _left_behind(subscription: Subscription, given: Mapping[str, Any]) -> dict[str, Any]:
    """What belongs only to the sign mode or the transport that it is leaving, unless that is given anew."""
    removed: dict[str, Any] = {}
    leaves_custom = given.get("sign_mode", Subscription.SignMode.CUSTOM) != Subscription.SignMode.CUSTOM
    if leaves_custom and given.get("signature") in (None, subscription.signature):
        removed["signature"] = None
    if given.get("transport") == rules.PULL and subscription.masked_url and "url" not in given:
        removed["url"] = ""
    return removed


def _assign(subscription: Subscription, given: dict[str, Any]) -> dict[str, Any]:
    """Each field goes to the model that declares it. Returns those of the queue, and saves nothing."""
    for name, unmasked in _UNMASKERS.items():
        if name in given:
            given[name] = unmasked(given[name], getattr(subscription.credentials, name))
    if "transport" in given and (pulled := given.pop("transport") == rules.PULL) != subscription.queue.pulled:
        given["pulled"] = pulled
    limits = {field.name: given.pop(field.name) for field in Queue._meta.fields if field.name in given}
    for name, value in limits.items():
        setattr(subscription.queue, name, value)
    if credentials := {name: given.pop(name) for name in Credentials.__struct_fields__ if name in given}:
        subscription.change_credentials(**credentials)
    for name, value in given.items():
        setattr(subscription, name, value)
    rules.check_together(subscription)
    return limits
