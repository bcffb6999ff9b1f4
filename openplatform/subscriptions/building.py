"""Puts checked arguments onto a subscription, and stores new ones, singly or by the thousand."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Count

from openplatform.events import catalogue, own_events, routing
from openplatform.models import PLATFORM_ID, App, Subscription
from openplatform.subscriptions import receivers, rules, secrets
from webhooks.conf import conf
from webhooks.credentials import Credentials
from webhooks.db import clock
from webhooks.errors import Invalid
from webhooks.models import Endpoint, Queue, QueueHealth

# In one statement, as the oldest builds of SQLite allow.
MOST_PARAMETERS = 999

_UNMASKERS: dict[str, Any] = {
    "headers": rules.unmasked_headers,
    "auth": receivers.unmasked_auth,
    "tls": receivers.unmasked_tls,
}


def new_subscription(app: App | None, given: dict[str, Any]) -> Subscription:
    """Not stored yet."""
    if given.pop("all_apps", False) != (app is None):
        raise Invalid("client_id", "give either {} or {}", mentions=["client_id", "all_apps"])
    tenant_id = app.pk if app else PLATFORM_ID
    subscription = Subscription(
        app=app, tenant_id=tenant_id, profile=Subscription.PROFILE, queue=Queue(tenant_id=tenant_id)
    )
    assign(subscription, given | secrets.keys_for(given["sign_mode"], given["secret"]))
    return subscription


def insert(new: Sequence[Subscription]) -> None:
    """Inside a transaction. A refusal has the subscription's place as its `index`."""
    _check_limit(new)
    queues, now = Queue.objects.bulk_create(one.queue for one in new), clock.now()
    QueueHealth.objects.bulk_create(
        QueueHealth(queue=queue, current_window=queue.base_window) for queue in queues
    )
    for one in new:
        one.queue_id, one.created_at, one.updated_at = one.queue.pk, now, now
    columns = [field.attname for field in Endpoint._meta.fields]
    parents = Endpoint.objects.bulk_create(
        Endpoint(**{name: getattr(one, name) for name in columns}) for one in new
    )
    for one, parent in zip(new, parents, strict=True):
        one.pk = one.id = parent.pk
    _insert_own_columns(new)
    own_events.raise_all(own_events.about_subscription(catalogue.CREATED, one) for one in new)


def _insert_own_columns(new: Sequence[Subscription]) -> None:
    """The ORM inserts a child model's rows only one at a time."""
    connection, meta = connections[DEFAULT_DB_ALIAS], Subscription._meta
    fields = meta.local_concrete_fields
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    row, size = f"({', '.join(['%s'] * len(fields))})", MOST_PARAMETERS // len(fields)
    with connection.cursor() as cursor:
        for start in range(0, len(new), size):
            batch = new[start : start + size]
            cursor.execute(
                f"INSERT INTO {meta.db_table} ({columns}) VALUES {', '.join([row] * len(batch))}",
                [
                    field.get_db_prep_save(field.pre_save(one, True), connection)
                    for one in batch
                    for field in fields
                ],
            )


def _check_limit(new: Sequence[Subscription]) -> None:
    app_ids, most = {one.tenant_id for one in new}, conf().max_subscriptions
    # This locks the apps, so that creations take turns at the limit.
    routing.note_change(app_ids)
    counts = Counter(dict(routing.subscriptions_of(app_ids).values_list("tenant_id").annotate(Count("pk"))))
    for index, one in enumerate(new):
        counts[one.tenant_id] += 1
        if counts[one.tenant_id] > most:
            refusal = Invalid("client_id", f"the app has reached its limit of {most:,} subscriptions")
            refusal.index = index
            raise refusal


def left_behind(subscription: Subscription, given: Mapping[str, Any]) -> dict[str, Any]:
    """What belongs only to the sign mode or the transport that it is leaving, unless that is given anew."""
    removed: dict[str, Any] = {}
    leaves_custom = given.get("sign_mode", Subscription.SignMode.CUSTOM) != Subscription.SignMode.CUSTOM
    if leaves_custom and given.get("signature") in (None, subscription.signature):
        removed["signature"] = None
    if given.get("transport") == rules.PULL and subscription.masked_url and "url" not in given:
        removed["url"] = ""
    return removed


def assign(subscription: Subscription, given: dict[str, Any]) -> dict[str, Any]:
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
