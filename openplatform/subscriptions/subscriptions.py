"""Everything that can be done to a subscription. Every door calls these, and `rules` checks each argument."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from msgspec import UNSET

from openplatform import lookups
from openplatform.events import audiences, catalogue, inputs, own_events, routing, storing
from openplatform.models import App, Subscription
from openplatform.subscriptions import building, rules, secrets
from openplatform.subscriptions.defaults import with_defaults
from webhooks import exact_json
from webhooks.access import Caller
from webhooks.credentials import Undecryptable
from webhooks.db import clock
from webhooks.engine import endpoints
from webhooks.engine.publishing import Outgoing, store
from webhooks.errors import Conflict, Invalid
from webhooks.models import Endpoint, Queue
from webhooks.validation import Omittable, checked, naming


def visible_to(caller: Caller) -> QuerySet[Subscription]:
    return caller.own(Subscription.objects.select_related("app", "queue", "health"), "app_id")


def create_subscription(
    client_id: App | str | int | None = None,
    *,
    all_apps: bool = False,
    name: str,
    url: str | None = None,
    secret: str | None = None,
    external_id: Omittable[str | int | None] = UNSET,
    sign_mode: Omittable[str | None] = UNSET,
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
    subscription = building.new_subscription(given.pop("client_id"), given)
    _check_topics(subscription.events, subscription)
    with _unique_external_id(given):
        try:
            building.insert([subscription])
        except Invalid as refusal:
            refusal.index = None
            raise
        return Subscription.objects.select_related("app", "queue").get(pk=subscription.pk)


def update_subscription(
    subscription: Subscription | int,
    *,
    name: Omittable[str] = UNSET,
    url: Omittable[str | None] = UNSET,
    external_id: Omittable[str | int | None] = UNSET,
    sign_mode: Omittable[str | None] = UNSET,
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
    with _unique_external_id(given):
        subscription = locked(given.pop("subscription"))
        _check_topics(
            [topic for topic in given.get("events", []) if topic not in subscription.events], subscription
        )
        change(subscription, given)
        subscription.refresh_from_db()
    return subscription


def change(subscription: Subscription, given: dict[str, Any]) -> None:
    """Takes checked arguments, in a transaction that has locked the subscription."""
    new_status, before, old_url = given.get("status"), _settings_of(subscription), subscription.url_or_masked
    limits = _apply(subscription, given)
    if subscription.url_or_masked != old_url:
        endpoints.start_afresh(subscription)
    subscription.updated_at = clock.now()
    subscription.save()
    if limits:
        endpoints.change_limits(subscription, **limits)
    is_switched, itself = (
        new_status not in (None, subscription.status),
        Endpoint.objects.filter(pk=subscription.pk),
    )
    disables = is_switched and new_status == Endpoint.Status.DISABLED
    if is_switched:
        (endpoints.disable if disables else endpoints.enable)(itself)
    routing.note_change([subscription.tenant_id])
    if _settings_of(subscription) != before or (is_switched and not disables):
        _tell_the_platform(catalogue.UPDATED, subscription)
    if disables:
        _tell_the_platform(catalogue.DISABLED, subscription, automatic=False)


def would_change(scratch_copy: Subscription, given: Mapping[str, Any]) -> bool:
    before = _settings_of(scratch_copy)
    _apply(scratch_copy, given)
    return _settings_of(scratch_copy) != before or given.get("status") not in (None, scratch_copy.status)


def _apply(subscription: Subscription, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """All but the status. Returns what belongs to its queue, and saves nothing."""
    given = {name: value for name, value in arguments.items() if name != "status"}
    if given.get("url") in (subscription.url_or_masked, subscription.masked_url):
        del given["url"]
    if "secret" in given:
        given |= secrets.keys_for(given.get("sign_mode", subscription.sign_mode), given["secret"])
        given |= {"previous_secret": "", "previous_private_key": "", "previous_until": 0}
    elif "sign_mode" in given:
        given |= secrets.keys_on_turning_to(given["sign_mode"], subscription.credentials)
    return building.assign(subscription, given | building.left_behind(subscription, given))


def _settings_of(subscription: Subscription) -> str:
    """Equal where nothing that can be set differs, the status aside."""
    try:
        credentials: Any = subscription.credentials
    except Undecryptable:
        credentials = subscription.sealed_credentials
    plain = [
        getattr(subscription, name)
        for name in rules.FIELDS
        if name not in ("url", "status", "headers", "auth", "tls")
    ]
    return exact_json.dumps([credentials, subscription.masked_url, plain])


def regenerate_secret(
    subscription: Subscription | int, *, secret: str | None = None, overlap_seconds: int = 0
) -> str:
    """Returns the new secret. For `overlap_seconds`, requests are signed with the old one too."""
    given = checked(rules.ARGUMENTS, locals())
    with transaction.atomic():
        subscription = locked(given["subscription"])
        secrets.rotate(subscription, given["secret"], overlap_seconds)
        subscription.updated_at = clock.now()
        subscription.save(update_fields=["sealed_credentials", "key_id", "updated_at"])
        _tell_the_platform(catalogue.UPDATED, subscription)
    return str(subscription.secret)


def delete_subscription(subscription: Subscription | int) -> None:
    given = checked(rules.ARGUMENTS, locals())
    with transaction.atomic():
        row = locked(given["subscription"])
        endpoints.delete(Endpoint.objects.filter(pk=row.pk))
        Subscription.forget([row.pk])
        endpoints.close(Queue.objects.filter(pk=row.queue_id))
        routing.note_change([row.tenant_id])
        _tell_the_platform(catalogue.DELETED, row)


def send_test(subscription: Subscription | int, *, type: str | None = None) -> int:
    """With a `type`, it sends that type's example. Returns the delivery's id."""
    given = checked(rules.ARGUMENTS, locals())
    row, code = given["subscription"], given["type"] or catalogue.TEST
    data = {"message": "This is a test delivery.", "subscriptionId": row.pk}
    if code != catalogue.TEST:
        data = catalogue.example_of(code, all_apps=row.all_apps)
    sample = inputs.from_python(
        type=code, data=exact_json.dumps(data).encode(), client_id=row.client_id, broadcast=row.all_apps
    )
    event = storing.address(sample, audiences.of_tests(row.tenant_id), {}, clock.utc_now()).outgoing.event
    [stored] = store([Outgoing(event, [routing.rule_of(row).route])], is_test=True)
    assert stored
    return stored.delivery_ids[0]


def _check_topics(topics: list[str], subscription: Subscription) -> None:
    catalogue.check_can_subscribe(topics, catalogue.open_types(topics), all_apps=subscription.all_apps)


def _tell_the_platform(code: str, subscription: Subscription, **data: Any) -> None:
    own_events.raise_all([own_events.about_subscription(code, subscription, **data)])


@contextmanager
def _unique_external_id(given: Mapping[str, Any]) -> Iterator[None]:
    """A transaction."""
    external_id = given.get("external_id")
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        if external_id is None:
            raise
        raise Conflict("external_id", f"another subscription of this app has {external_id!r}") from None


def locked(subscription: Subscription) -> Subscription:
    """A fresh copy. Every caller takes its locks in this order: endpoint, queue, app."""
    list(Endpoint.objects.filter(pk=subscription.pk).select_for_update(no_key=True).values_list("pk"))
    with naming("subscription"):
        return lookups.subscription(subscription)
