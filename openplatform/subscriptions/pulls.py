"""Subscriptions whose subscriber fetches its deliveries."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import F

from openplatform.models import Subscription
from openplatform.subscriptions import subscriptions
from webhooks import validation
from webhooks.credentials import unseal
from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.db.times import aware
from webhooks.engine.claim import pulling
from webhooks.errors import Invalid, NoSuchRow
from webhooks.validation import Rule, checked

MOST_AT_ONCE = 1000
LONGEST_ACK_SECONDS = 12 * 3600
IDLE_BATCH = 100


class PulledDelivery(NamedTuple):
    id: int
    receipt: str
    attempt: int
    headers: dict[str, str]
    body: str


class _Found(NamedTuple):
    queue_id: int
    is_pulled: bool
    status: str
    sealed_credentials: str


# The ORM would take a tenth of a pull's time over it.
_LOOK_UP = Statement(
    f"""
    SELECT queue_id, queue.pulled, status, sealed_credentials FROM app_webhook_subscriptions AS one
    JOIN webhooks_endpoint AS endpoint ON endpoint.id = endpoint_ptr_id
    JOIN webhooks_queue AS queue ON queue.id = queue_id
    WHERE endpoint_ptr_id = :id AND status <> '{Subscription.Status.DELETED}'
      AND (SELECT deleted_at FROM openplatform_app WHERE id = one.app_id) IS NULL
    """
)


def _subscription(given: Any) -> _Found:
    pk = validation.row_id(given.pk if isinstance(given, Subscription) else given)
    for row in _LOOK_UP(id=pk):
        return _Found(*row)
    raise NoSuchRow("", f"there is no subscription {pk}")


def _receipt(value: Any) -> pulling.Receipt:
    if not (found := re.fullmatch(r"([0-9]{1,18})\.([0-9a-f]{1,13})", validation.string(value))):
        raise ValueError("is not a receipt that a pull gave")
    return pulling.Receipt(int(found[1]), int(found[2], 16))


_RULES: dict[str, Rule] = {
    "subscription": _subscription,
    "limit": validation.integer(1, MOST_AT_ONCE),
    "ack_seconds": validation.integer(1, LONGEST_ACK_SECONDS),
    "receipts": validation.list_of(_receipt, MOST_AT_ONCE),
}


def pull(
    subscription: Subscription | int, *, limit: int = 100, ack_seconds: int = 60
) -> list[PulledDelivery]:
    """Nobody else is offered these until `ack_seconds` have passed. Call it outside a transaction."""
    row = checked(_RULES, locals())["subscription"]
    if not row.is_pulled:
        raise Invalid("transport", "the subscription's deliveries are pushed, so there is nothing to pull")
    # Without its key, nothing could be signed.
    unseal(row.sealed_credentials).whole()
    pulled = pulling.pull(row.queue_id, limit=limit, seconds=ack_seconds)
    if not pulled and row.status != Subscription.Status.ENABLED:
        raise Invalid("status", "the subscription is disabled; enable it first")
    return [
        PulledDelivery(pk, f"{pk}.{lease:x}", attempt, headers, body.decode())
        for (pk, lease), attempt, headers, body in pulled
    ]


def acknowledge(subscription: Subscription | int, *, receipts: Iterable[str]) -> int:
    """Returns how many became successes. One that came too late, or has been used, does not."""
    given = checked(_RULES, locals())
    return pulling.acknowledge(given["subscription"].queue_id, given["receipts"])


def delete_idle_subscriptions() -> bool:
    now = clock.unix_time()
    unpulled = Subscription.objects.filter(
        idle_seconds__isnull=False, queue__health__pulled_at__lt=now - F("idle_seconds")
    )
    # One that was never pulled counts from when it was last changed.
    idle = [one for one in unpulled if aware(one.updated_at).timestamp() < now - (one.idle_seconds or 0)]
    for subscription in idle[:IDLE_BATCH]:
        with suppress(NoSuchRow):
            subscriptions.delete_subscription(subscription)
    return len(idle) > IDLE_BATCH
