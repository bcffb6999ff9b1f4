"""Publishing: an event is checked, routed and stored together with its deliveries."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from openplatform.events import audiences, catalogue, inputs, routing, schemas, storing
from openplatform.events.inputs import EventInput
from openplatform.models import PLATFORM_ID
from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.engine.sql import NewEvent
from webhooks.errors import Conflict, FieldRefusal, Invalid, TooLarge
from webhooks.models import Event

# All that a publish has to read, in one round trip. The versions say whether what is cached still holds.
_LOOK_UP = Statement(f"""
    SELECT CASE WHEN archived THEN 'archived' ELSE 'type' END, code, 0, schema_version
    FROM openplatform_eventtype WHERE code = ANY(:codes)
    UNION ALL
    SELECT 'app', client_id, id, routes_version FROM openplatform_app
    WHERE client_id = ANY(:client_ids) AND deleted_at IS NULL
    UNION ALL
    SELECT 'site', CAST(site_id AS text), app.id, routes_version
    FROM openplatform_sitegrant JOIN openplatform_app AS app ON app.id = app_id
    WHERE site_id = ANY(:site_ids) AND revoked_at IS NULL AND deleted_at IS NULL
    UNION ALL
    SELECT 'platform', '', {PLATFORM_ID}, routes_version FROM openplatform_platform
""")


class Published(NamedTuple):
    # Text where it is the publisher's own.
    event_id: UUID | str
    duplicate: bool


def publish(
    type: str,
    data: Any,
    *,
    client_id: str | None = None,
    site_id: int | None = None,
    idempotency_key: str | None = None,
    occurred_at: datetime | None = None,
    ordering_key: str | int | None = None,
    event_id: str | int | UUID | None = None,
    broadcast: bool = False,
) -> Published:
    """Publishes to one app, one site or all apps, inside the caller's transaction if there is one.

    `data` is any value that JSON can hold, or bytes of JSON, which arrive unchanged.
    Raises `Invalid` or `Conflict`, and then stores nothing.
    """
    given = inputs.from_python(
        type=type,
        data=data,
        client_id=client_id,
        site_id=site_id,
        idempotency_key=idempotency_key,
        occurred_at=occurred_at,
        ordering_key=ordering_key,
        event_id=event_id,
        broadcast=broadcast,
    )
    return publish_inputs([given], name_index=False)[0]


def publish_many(events: Iterable[Mapping[str, Any]]) -> list[Published]:
    """Each event holds the arguments of `publish`. It stores all of them or none."""
    batch, size = [], 0
    for index, event in enumerate(events):
        inputs.check_count(index + 1)
        with inputs.at_index(index):
            if missing := {"type", "data"} - event.keys():
                raise Invalid(min(missing), "is required")
            batch.append(inputs.from_python(**event))
        size += len(batch[-1].data)
        if size > inputs.MAX_BATCH_BYTES:
            raise TooLarge("events", f"larger than the limit of {inputs.MAX_BATCH_BYTES:,} bytes")
    return publish_inputs(batch, name_index=True)


def publish_inputs(batch: Sequence[EventInput], *, name_index: bool) -> list[Published]:
    if not batch:
        return []
    directory, now = _Directory(batch), clock.utc_now()
    index = 0
    try:
        addressed = []
        for index, given in enumerate(batch):  # noqa: B007 (it names the event at fault)
            addressed.append(directory.address(given, now))
        events = [one.outgoing.event for one in addressed]
        # Only a repeat can turn out to conflict, and that must not spoil the caller's transaction.
        with transaction.atomic() if any(given.may_repeat for given in batch) else nullcontext():
            are_new = storing.store_all(addressed)
            firsts = _firsts([event for event, is_new in zip(events, are_new, strict=True) if not is_new])
            published = []
            for index, event in enumerate(events):
                if are_new[index]:
                    published.append(Published(event.own_id or event.uuid, duplicate=False))
                else:
                    published.append(_repeat(batch[index], event, firsts))
            return published
    except FieldRefusal as refusal:
        raise (inputs.located(refusal, index) if name_index else refusal) from None


class _Directory:
    """The types, apps and sites that a batch names."""

    def __init__(self, batch: Sequence[EventInput]) -> None:
        self.schema_versions: dict[str, int] = {}
        self.archived: set[str] = set()
        self.app_ids: dict[str, int] = {}
        self.site_apps: dict[int, list[int]] = defaultdict(list)
        versions = {}
        for kind, name, app_id, version in _LOOK_UP(
            codes=list({given.type for given in batch}),
            client_ids=list({given.client_id for given in batch if given.client_id}),
            site_ids=list({given.site_id for given in batch if given.site_id}),
        ):
            if kind == "type":
                self.schema_versions[name] = version
            elif kind == "archived":
                self.archived.add(name)
            else:
                versions[app_id] = version
                if kind == "app":
                    self.app_ids[name] = app_id
                elif kind == "site":
                    self.site_apps[int(name)].append(app_id)
        self.routers = routing.routers(versions)

    def address(self, given: EventInput, now: datetime) -> storing.Addressed:
        self._check_type(given)
        if given.broadcast:
            audience, app_ids = audiences.EVERYONE, []
        elif given.site_id:
            audience, app_ids = audiences.of_site(given.site_id), self.site_apps[given.site_id]
        elif app_id := self.app_ids.get(given.client_id or ""):
            audience, app_ids = audiences.of_app(app_id), [app_id]
        else:
            raise Invalid("client_id", f"there is no app {given.client_id!r}")
        routers = {pk: self.routers[pk] for pk in (*app_ids, PLATFORM_ID) if pk in self.routers}
        return storing.address(given, audience, routers, now)

    def _check_type(self, given: EventInput) -> None:
        if given.type in self.archived:
            raise Invalid("type", f"{given.type} is archived")
        if given.type in catalogue.OWN:
            raise Invalid("type", f"only Hooklane raises {given.type}")
        if given.type not in self.schema_versions:
            raise catalogue.unknown_type("type", given.type)
        if schema_version := self.schema_versions[given.type]:
            schemas.check_data(given.type, schema_version, bytes(given.data))


def _firsts(repeats: Sequence[NewEvent]) -> dict[Hashable, Event]:
    """The events that were first stored under these ones' ids and keys, by both."""
    keys = defaultdict(list)
    for event in repeats:
        if event.idempotency_key:
            keys[event.audience].append(event.idempotency_key)
    found: dict[Hashable, Event] = {}
    for audience, its_keys in keys.items():
        for first in Event.objects.filter(audience=audience, idempotency_key__in=its_keys):
            found[audience, first.idempotency_key] = first
    if uuids := [event.uuid for event in repeats if event.own_id]:
        found |= {first.uuid: first for first in Event.objects.filter(uuid__in=uuids)}
    return found


def _repeat(given: EventInput, event: NewEvent, firsts: Mapping[Hashable, Event]) -> Published:
    field = "event_id" if event.uuid in firsts or not event.idempotency_key else "idempotency_key"
    first = firsts.get(event.uuid) or firsts.get((event.audience, event.idempotency_key))
    if first is None:
        raise Conflict(field, "its first event was removed just now; publish again")
    if first.audience != event.audience:
        raise Conflict(field, "already used for an event of another app or site")
    if first.type != given.type or inputs.read_body(first.body).data != given.data:
        raise Conflict(field, f"already used for event {first.public_id}, with another type or data")
    return Published(first.own_id or first.uuid, duplicate=True)
