"""Publishing: an event is checked, routed and stored together with its deliveries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from openplatform.events import audiences, catalogue, inputs, routing, schemas
from openplatform.events.inputs import EventInput
from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.engine.publishing import Outgoing, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.errors import Conflict, FieldRefusal, Invalid, TooLarge
from webhooks.models import Event

# All that a publish has to read, in one round trip. The versions say whether what is cached still holds.
_LOOK_UP = Statement("""
    SELECT 'type', code, 0, schema_version FROM openplatform_eventtype WHERE code = ANY(:codes)
    UNION ALL
    SELECT 'app', client_id, id, routes_version FROM openplatform_app
    WHERE client_id = ANY(:client_ids) AND deleted_at IS NULL
    UNION ALL
    SELECT 'site', CAST(site_id AS text), app.id, routes_version
    FROM openplatform_sitegrant JOIN openplatform_app AS app ON app.id = app_id
    WHERE site_id = ANY(:site_ids) AND revoked_at IS NULL AND deleted_at IS NULL
""")


class Published(NamedTuple):
    event_id: UUID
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
) -> Published:
    """Publishes to one app or one site, inside the caller's transaction if there is one.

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
        outgoing = []
        for index, given in enumerate(batch):  # noqa: B007 (it names the event at fault)
            outgoing.append(directory.address(given, now))
        # Only a key can turn out to conflict, and that must not spoil the caller's transaction.
        with transaction.atomic(savepoint=any(given.idempotency_key for given in batch)):
            stored = store(outgoing)
            firsts = _firsts([item.event for item, ids in zip(outgoing, stored, strict=True) if ids is None])
            published = []
            for index, (event, _) in enumerate(outgoing):
                if stored[index] is None:
                    published.append(
                        _repeat(batch[index], firsts.get((event.audience, event.idempotency_key)))
                    )
                else:
                    published.append(Published(event.uuid, duplicate=False))
            return published
    except FieldRefusal as refusal:
        raise (inputs.located(refusal, index) if name_index else refusal) from None


class _Directory:
    """The types, apps and sites that a batch names."""

    def __init__(self, batch: Sequence[EventInput]) -> None:
        self.schema_versions: dict[str, int] = {}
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
                continue
            versions[app_id] = version
            if kind == "app":
                self.app_ids[name] = app_id
            else:
                self.site_apps[int(name)].append(app_id)
        self.routers = routing.routers(versions)

    def address(self, given: EventInput, now: datetime) -> Outgoing:
        if given.type not in self.schema_versions:
            raise catalogue.unknown_type("type", given.type)
        if schema_version := self.schema_versions[given.type]:
            schemas.check_data(given.type, schema_version, bytes(given.data))
        if given.site_id:
            audience, app_ids = audiences.of_site(given.site_id), self.site_apps[given.site_id]
        elif app_id := self.app_ids.get(given.client_id or ""):
            audience, app_ids = audiences.of_app(app_id), [app_id]
        else:
            raise Invalid("client_id", f"there is no app {given.client_id!r}")
        event_id = new_event_id()
        body = inputs.render(given, event_id, now)
        return Outgoing(
            NewEvent(event_id, given.type, audience, given.idempotency_key, body, given.ordering_key),
            [route for app_id in app_ids for route in self.routers[app_id].routes(given.type, given.data)],
        )


def _firsts(repeats: Sequence[NewEvent]) -> dict[tuple[str, str | None], bytes | memoryview]:
    """The bodies that were first stored under these events' keys."""
    keys = defaultdict(list)
    for event in repeats:
        keys[event.audience].append(event.idempotency_key)
    return {
        (audience, key): body
        for audience, its_keys in keys.items()
        for key, body in Event.objects.filter(audience=audience, idempotency_key__in=its_keys).values_list(
            "idempotency_key", "body"
        )
    }


def _repeat(given: EventInput, stored: bytes | memoryview | None) -> Published:
    if stored is None:
        raise Conflict("idempotency_key", "its first event was pruned just now; publish again")
    first = inputs.read_body(stored)
    if first.type != given.type or first.data != given.data:
        raise Conflict(
            "idempotency_key", f"already used for event {first.event_id}, with another type or data"
        )
    return Published(first.event_id, duplicate=True)
