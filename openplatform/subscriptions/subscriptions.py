"""Everything that can be done to a subscription. Every door calls these, and `rules` checks each argument."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from msgspec import UNSET

from openplatform import lookups
from openplatform.events import audiences, catalogue, inputs, routing
from openplatform.models import App, Subscription
from openplatform.subscriptions import rules
from webhooks.access import Caller
from webhooks.conf import conf
from webhooks.credentials import Credentials, Undecryptable
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.engine.publishing import Outgoing, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.errors import Invalid
from webhooks.models import Endpoint, Queue
from webhooks.validation import Omittable, checked, naming

# Where a field's model has no default of its own.
DEFAULTS: dict[str, Any] = {"sign_mode": Subscription.SignMode.HMAC.value}


def visible_to(caller: Caller) -> QuerySet[Subscription]:
    return caller.own(Subscription.objects.select_related("app", "queue", "health"), "app_id")


def create_subscription(
    client_id: App | str | int,
    *,
    name: str,
    url: str,
    secret: str | None = None,
    sign_mode: Omittable[str] = UNSET,
    events: Omittable[Iterable[str]] = UNSET,
    filter: Omittable[dict[str, Any] | None] = UNSET,
    headers: Omittable[Mapping[str, str] | None] = UNSET,
    status: Omittable[str] = UNSET,
    max_concurrency: Omittable[int] = UNSET,
    rate_limit: Omittable[int | None] = UNSET,
    ordered: Omittable[bool] = UNSET,
) -> Subscription:
    """Without a `secret`, one is made up. The result has it as `secret`."""
    given = DEFAULTS | checked(rules.ARGUMENTS, locals())
    rules.check_secret_suits(given["sign_mode"], given["secret"])
    app = given.pop("client_id")
    subscription = Subscription(app=app, tenant_id=app.pk, profile=Subscription.PROFILE)
    limits = _assign(subscription, given)
    with transaction.atomic():
        # This locks the app, so that creations take turns at the limit.
        routing.note_change([app.pk])
        if app.subscriptions.count() >= conf().max_subscriptions:
            raise Invalid(
                "client_id", f"the app has reached its limit of {conf().max_subscriptions:,} subscriptions"
            )
        subscription.queue = Queue.objects.create(tenant_id=app.pk, **limits)
        subscription.created_at = subscription.updated_at = clock.now()
        subscription.save()
    return subscription


def update_subscription(
    subscription: Subscription | int,
    *,
    name: Omittable[str] = UNSET,
    url: Omittable[str] = UNSET,
    sign_mode: Omittable[str] = UNSET,
    events: Omittable[Iterable[str]] = UNSET,
    filter: Omittable[dict[str, Any] | None] = UNSET,
    headers: Omittable[Mapping[str, str] | None] = UNSET,
    status: Omittable[str] = UNSET,
    max_concurrency: Omittable[int] = UNSET,
    rate_limit: Omittable[int | None] = UNSET,
    ordered: Omittable[bool] = UNSET,
) -> Subscription:
    """Changes only what is given. Returns a fresh copy."""
    given = checked(rules.ARGUMENTS, locals())
    new_status = given.pop("status", None)
    with transaction.atomic():
        subscription = _locked(given.pop("subscription"))
        if given.get("url") in (subscription.url_or_masked, subscription.masked_url):
            del given["url"]
        if "sign_mode" in given:
            for secret in subscription.credentials.signing_secrets(clock.unix_time()):
                rules.check_secret_suits(
                    given["sign_mode"], secret, field="sign_mode", prefix="the current secret: "
                )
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
    secret = str(given["secret"])
    with transaction.atomic():
        subscription = _locked(given["subscription"])
        rules.check_secret_suits(subscription.sign_mode, secret)
        try:
            old = subscription.credentials
        except Undecryptable:
            if overlap_seconds:
                raise Invalid(
                    "overlap_seconds", "the old secret cannot be decrypted, so leave this out"
                ) from None
            old = Credentials()
        # A call that is repeated with the same secret must not cut short the overlap that it began.
        previous = old.signing_secrets(clock.unix_time())[0] if secret == old.secret else old.secret
        overlaps = overlap_seconds and previous != secret
        subscription.change_credentials(
            secret=secret,
            previous_secret=previous if overlaps else "",
            previous_until=clock.unix_time() + overlap_seconds if overlaps else 0,
        )
        subscription.updated_at = clock.now()
        subscription.save(update_fields=["sealed_credentials", "key_id", "updated_at"])
    return secret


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


def _assign(subscription: Subscription, given: dict[str, Any]) -> dict[str, Any]:
    """Each field goes to the model that declares it. Returns those of the queue, and saves nothing."""
    if "headers" in given:
        given["headers"] = rules.unmasked_headers(given["headers"], subscription.credentials.headers)
    limits = {field.name: given.pop(field.name) for field in Queue._meta.fields if field.name in given}
    if credentials := {name: given.pop(name) for name in Credentials.__struct_fields__ if name in given}:
        subscription.change_credentials(**credentials)
    for name, value in given.items():
        setattr(subscription, name, value)
    return limits
