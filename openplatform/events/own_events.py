"""Raises the `hooklane.*` events, which only subscriptions to all apps get."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from openplatform.events import audiences, inputs, routing, storing
from openplatform.models import PLATFORM_ID, App, Platform
from webhooks.db import clock

_is_muted = ContextVar("is_muted", default=False)


class OwnEvent(NamedTuple):
    type: str
    app_id: int
    data: dict[str, Any]


def about_subscription(code: str, subscription: Any, **data: Any) -> OwnEvent:
    """Takes a subscription, or its target."""
    return OwnEvent(code, subscription.tenant_id, {"subscriptionId": subscription.id, **data})


@contextmanager
def muted() -> Iterator[None]:
    """For an import: the platform knows of what it brings along."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def raise_all(events: Iterable[OwnEvent]) -> None:
    """In the transaction that makes them true. None is stored unless the platform has a subscription."""
    events = [event for event in events if event.app_id != PLATFORM_ID]
    version = (
        events and not _is_muted.get() and Platform.objects.values_list("routes_version", flat=True).first()
    )
    if not version:
        return
    routers, now = routing.routers({PLATFORM_ID: version}), clock.utc_now()
    if routers[PLATFORM_ID].is_empty:
        return
    client_ids = dict(
        App.objects.filter(pk__in={event.app_id for event in events}).values_list("pk", "client_id")
    )
    storing.store_all(
        [
            storing.address(
                inputs.from_python(type=code, data=data, client_id=client_ids[app_id]),
                audiences.about(app_id),
                routers,
                now,
            )
            for code, app_id, data in events
            if app_id in client_ids
        ]
    )
