"""Everything that can be done to a subscription. The API and the admin both call these."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db import transaction

from openplatform.events import audiences, catalogue, inputs, routing
from openplatform.events.filters import checked_filter
from openplatform.models import App, Subscription
from webhooks.broker.waking import wake_on_commit
from webhooks.conf import conf
from webhooks.credentials import Credentials, Undecryptable
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.engine.publishing import Outgoing, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.errors import Invalid, NotFound
from webhooks.models import Endpoint, Queue
from webhooks.transport import signing
from webhooks.transport.headers import clean_headers
from webhooks.validation import checked_secret, checked_url, naming

MASK = "••••••••"
MAX_CONCURRENCY = 10_000
MAX_RATE_LIMIT = 100_000
MAX_OVERLAP_SECONDS = 30 * 24 * 3600
STATUSES = [Subscription.Status.ENABLED.value, Subscription.Status.DISABLED.value]

_CHOICES = {"status": ("status", STATUSES), "style": ("sign_mode", Subscription.SignMode.values)}
_QUEUE_FIELDS = ("max_concurrency", "rate_limit", "ordered")


def create_subscription(
    app: App,
    *,
    name: str,
    url: str,
    secret: str | None = None,
    headers: Mapping[str, str] | None = None,
    style: str = Subscription.SignMode.HMAC,
    **fields: Any,
) -> tuple[Subscription, str]:
    """Returns it with its secret. `style` is the sign mode, and `fields` are `events`, `filter`, `status`,
    `max_concurrency`, `rate_limit` and `ordered`."""
    fields = _checked({"name": name, "url": url, "style": style, **fields})
    secret = signing.generate_secret() if secret is None else checked_secret(secret)
    _check_secret_suits(style, secret)
    credentials = {"url": fields.pop("url"), "secret": secret, "headers": _checked_headers(headers or {}, {})}
    with transaction.atomic():
        # This locks the app, so that creations take turns at the limit.
        routing.note_change([app.pk])
        if app.subscriptions.count() >= conf().max_subscriptions:
            raise Invalid(
                "client_id", f"the app has reached its limit of {conf().max_subscriptions:,} subscriptions"
            )
        queue = Queue.objects.create(tenant_id=app.pk, **_take_queue_fields(fields))
        subscription = Subscription(
            app=app, tenant_id=app.pk, profile=Subscription.PROFILE, queue=queue, **fields
        )
        subscription.created_at = subscription.updated_at = clock.now()
        subscription.change_credentials(**credentials)
        subscription.save()
    return subscription, secret


def update_subscription(subscription: Subscription, **fields: Any) -> Subscription:
    """Changes only the fields given."""
    fields = _checked(fields)
    status, headers, limits = (
        fields.pop("status", None),
        fields.pop("headers", None),
        _take_queue_fields(fields),
    )
    with transaction.atomic():
        subscription = _locked(subscription)
        if headers is not None:
            subscription.change_credentials(
                headers=_checked_headers(headers, subscription.credentials.headers)
            )
        if (url := fields.pop("url", None)) and url != subscription.url_or_masked:
            subscription.change_credentials(url=url)
        if "style" in fields:
            for secret in subscription.credentials.signing_secrets(clock.unix_time()):
                _check_secret_suits(fields["style"], secret, field="sign_mode", prefix="the current secret: ")
        for name, value in fields.items():
            setattr(subscription, name, value)
        subscription.updated_at = clock.now()
        subscription.save()
        if limits:
            Queue.objects.filter(pk=subscription.queue_id).update(**limits)
            wake_on_commit()
        if status:
            switch = endpoints.enable if status == Endpoint.Status.ENABLED else endpoints.disable
            switch(Endpoint.objects.filter(pk=subscription.pk))
        routing.note_change([subscription.app_id])
        subscription.refresh_from_db()
    return subscription


def regenerate_secret(
    subscription: Subscription, *, secret: str | None = None, overlap_seconds: int = 0
) -> str:
    secret = signing.generate_secret() if secret is None else checked_secret(secret)
    if not 0 <= overlap_seconds <= MAX_OVERLAP_SECONDS:
        raise Invalid("overlap_seconds", f"must be from 0 to {MAX_OVERLAP_SECONDS:,} (30 days)")
    with transaction.atomic():
        subscription = _locked(subscription)
        _check_secret_suits(subscription.style, secret)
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


def delete_subscription(subscription: Subscription) -> None:
    with transaction.atomic():
        endpoints.delete(Endpoint.objects.filter(pk=subscription.pk))
        endpoints.close(Queue.objects.filter(pk=subscription.queue_id))
        routing.note_change([subscription.app_id])


def send_test(subscription: Subscription) -> int:
    """Returns the delivery's id."""
    data = {"message": "This is a test delivery.", "subscriptionId": subscription.pk}
    given = inputs.from_python(type=catalogue.TEST, data=data, client_id=subscription.app.client_id)
    event_id = new_event_id()
    body = inputs.render(given, event_id, clock.utc_now())
    event = NewEvent(event_id, given.type, audiences.of_tests(subscription.app_id), None, body)
    [delivery_ids] = store([Outgoing(event, [routing.rule_of(subscription).route])], is_test=True)
    assert delivery_ids
    return delivery_ids[0]


def masked_headers(subscription: Subscription) -> dict[str, str]:
    # A list must still open when a key is missing from WEBHOOK_ENCRYPTION_KEYS.
    with suppress(Undecryptable):
        return dict.fromkeys(subscription.credentials.headers, MASK)
    return {}


def _locked(subscription: Subscription) -> Subscription:
    """A fresh copy. Every caller takes its locks in this order: endpoint, queue, app."""
    list(Endpoint.objects.filter(pk=subscription.pk).select_for_update(no_key=True).values_list("pk"))
    try:
        return Subscription.objects.get(pk=subscription.pk)
    except Subscription.DoesNotExist:
        raise NotFound(f"There is no subscription {subscription.pk}") from None


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    checks: dict[str, Any] = {
        "events": catalogue.checked_topics,
        "filter": checked_filter,
        "url": checked_url,
    }
    for name, (label, choices) in _CHOICES.items():
        if name in fields and fields[name] not in choices:
            raise Invalid(label, f"must be one of {', '.join(choices)}")
    if not 1 <= fields.get("max_concurrency", 1) <= MAX_CONCURRENCY:
        raise Invalid("max_concurrency", f"must be from 1 to {MAX_CONCURRENCY:,}")
    if fields.get("rate_limit") is not None and not 1 <= fields["rate_limit"] <= MAX_RATE_LIMIT:
        raise Invalid("rate_limit", f"must be from 1 to {MAX_RATE_LIMIT:,} a second, or null for none")
    return fields | {name: check(fields[name]) for name, check in checks.items() if name in fields}


def _take_queue_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields.pop(name) for name in _QUEUE_FIELDS if name in fields}


def _checked_headers(headers: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    kept = {name.lower(): value for name, value in stored.items()}
    for name, value in headers.items():
        if value == MASK and name.strip().lower() not in kept:
            raise Invalid("headers", f"{name[:100]} has no stored value for the mask to keep")
    unmasked = {
        name: kept[name.strip().lower()] if value == MASK else value for name, value in headers.items()
    }
    with naming("headers"):
        return clean_headers(unmasked, reserved_prefixes=[f"{conf().app_header_prefix}-", "X-Zenith-"])


def _check_secret_suits(style: str, secret: str, *, field: str = "secret", prefix: str = "") -> None:
    if style == Subscription.SignMode.STANDARD:
        with naming(field, prefix=prefix):
            signing.standard_key(secret)
