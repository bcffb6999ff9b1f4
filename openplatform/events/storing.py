"""Routes events, and stores them with their deliveries and whatever must follow up on them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from openplatform.events import audiences, broadcasts, inputs
from openplatform.events.inputs import EventInput
from openplatform.events.routing import Router
from openplatform.models import Skipped
from webhooks.db.transactions import atomic
from webhooks.engine.publishing import Outgoing, Stored, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.models import Event


class Addressed(NamedTuple):
    outgoing: Outgoing
    # The apps that have a disabled subscription.
    skipping: list[int]


def address(given: EventInput, audience: str, routers: Mapping[int, Router], now: datetime) -> Addressed:
    """`routers` are those of the apps that it is for."""
    uuid = Event.uuid_for(given.event_id) if given.event_id else new_event_id()
    body = inputs.render(given, uuid, now)
    event = NewEvent(
        uuid, given.type, audience, given.idempotency_key, body, given.ordering_key, given.event_id
    )
    routes = [route for router in routers.values() for route in router.routes(given.type, given.data)]
    skipping = [app_id for app_id, router in routers.items() if router.skips_some]
    return Addressed(Outgoing(event, routes, grows=given.broadcast), skipping)


def store_all(batch: Sequence[Addressed]) -> list[bool]:
    """In the caller's transaction, if there is one. Returns, for each, whether it is new."""
    with atomic(is_one_write=not any(one.skipping or one.outgoing.grows for one in batch)):
        stored = store([one.outgoing for one in batch])
        _follow_up(batch, stored)
    return [result is not None for result in stored]


def _follow_up(batch: Sequence[Addressed], stored: Sequence[Stored | None]) -> None:
    skipped, everyones = defaultdict(list), []
    for (outgoing, skipping), result in zip(batch, stored, strict=True):
        if result:
            for app_id in skipping:
                skipped[app_id].append(result.event_id)
            if outgoing.event.audience == audiences.EVERYONE:
                everyones.append(result.event_id)
    if skipped:
        Skipped.objects.bulk_create(
            Skipped(tenant_id=app_id, event_ids=ids) for app_id, ids in skipped.items()
        )
    if everyones:
        broadcasts.start(everyones)
