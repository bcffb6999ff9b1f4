"""An event as its publisher gives it, and the body that receivers get."""

import dataclasses
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import Enum
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from msgspec import Meta, Raw, Struct

from openplatform.models import MAX_SITE_ID
from webhooks import json_input
from webhooks.access import as_client_id
from webhooks.db.times import aware
from webhooks.errors import FieldRefusal, Invalid, TooLarge
from webhooks.time_input import read_time

MAX_EVENT_BYTES = 2**20
MAX_BATCH_BYTES = 16 * 2**20
MAX_BATCH_EVENTS = 1000
LONGEST_KEY = 255
LONGEST_ORDERING_KEY = 256
EVENT_ID_FORMAT = "[A-Za-z0-9_:-]{1,128}"


class EventInput(Struct):
    type: str
    data: Raw
    client_id: str | None
    site_id: int | None
    idempotency_key: str | None
    occurred_at: datetime | None
    ordering_key: str | None
    event_id: str | None
    broadcast: bool

    @property
    def may_repeat(self) -> bool:
        return bool(self.idempotency_key or self.event_id)


_Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class _Sent(Struct, rename="camel", forbid_unknown_fields=True):
    type: Annotated[str, Meta(max_length=128)]
    data: Raw
    client_id: Annotated[str, Meta(max_length=128)] | int | None = None
    site_id: Annotated[int, Meta(ge=1, le=MAX_SITE_ID)] | None = None
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=LONGEST_KEY)] | None = None
    occurred_at: str | None = None
    ordering_key: Annotated[str, Meta(min_length=1, max_length=LONGEST_ORDERING_KEY)] | _Integer | None = None
    event_id: str | _Integer | None = None
    broadcast: bool | None = None


class _Batch(Struct, forbid_unknown_fields=True):
    events: list[Raw]


class Scope(Struct, rename="camel"):
    site_id: int


class Body(Struct, rename="camel", omit_defaults=True, kw_only=True):
    type: str
    event_id: str
    client_id: str | None
    scope: Scope | None = None
    occurred_at: datetime
    data: Raw


_SENT = msgspec.json.Decoder(_Sent)
_BATCH = msgspec.json.Decoder(_Batch)
_BODY = msgspec.json.Decoder(Body)
_ANY = msgspec.json.Decoder(Raw)


def from_json(text: str | bytes | Raw, *, name: str = "body") -> EventInput:
    sent: _Sent = json_input.decode(_SENT, text, name=name)
    if [sent.client_id, sent.site_id, sent.broadcast or None].count(None) != 2:
        raise Invalid(
            "client_id", "give one of {}, {} and {}", mentions=["client_id", "site_id", "broadcast"]
        )
    code, client_id = (
        sent.type.strip(),
        None if sent.client_id is None else as_client_id(sent.client_id).strip(),
    )
    event_id = None if sent.event_id is None else str(sent.event_id)
    if event_id is not None and not re.fullmatch(EVENT_ID_FORMAT, event_id):
        raise Invalid("event_id", "use 1 to 128 letters, digits and _ - :")
    if sent.broadcast and sent.ordering_key is not None:
        raise Invalid("ordering_key", "does not apply to a broadcast, which is outside every order")
    # An order's or a customer's number makes a natural key.
    ordering_key = None if sent.ordering_key is None else str(sent.ordering_key)
    for field, value in (
        ("type", code),
        ("client_id", client_id),
        ("idempotency_key", sent.idempotency_key),
        ("ordering_key", ordering_key),
    ):
        if value and "\0" in value:
            raise Invalid(field, "must not contain NUL")
    json_input.check_depth(bytes(sent.data), name="data")
    try:
        occurred_at = None if sent.occurred_at is None else read_time(sent.occurred_at)
    except ValueError as error:
        raise Invalid("occurred_at", str(error)) from None
    return EventInput(
        code,
        sent.data,
        client_id,
        sent.site_id,
        sent.idempotency_key,
        occurred_at,
        ordering_key,
        event_id,
        bool(sent.broadcast),
    )


def batch_from_json(text: str) -> list[EventInput]:
    events = json_input.decode(_BATCH, text).events
    if not events:
        raise Invalid("events", "must hold at least one event")
    check_count(len(events))
    batch = []
    for index, event in enumerate(events):
        with at_index(index):
            _check_size(len(event))
            batch.append(from_json(event, name="event"))
    return batch


def from_python(*, type: str, data: Any, **fields: Any) -> EventInput:
    """Goes through the same reader as JSON does. `data` that is bytes is JSON, and is kept as it is."""
    encoded = _encoded(data)
    _check_size(len(encoded))
    if not settings.USE_TZ and isinstance(fields.get("occurred_at"), datetime):
        # Such a project's own times have no zone.
        fields["occurred_at"] = aware(fields["occurred_at"])
    try:
        text = msgspec.json.encode(_Sent(type, Raw(encoded), **fields))
    except (TypeError, UnicodeEncodeError) as error:
        raise Invalid("event", str(error)) from None
    return from_json(text, name="event")


def check_count(events: int) -> None:
    if events > MAX_BATCH_EVENTS:
        raise Invalid("events", f"at most {MAX_BATCH_EVENTS:,} in a batch")


@contextmanager
def at_index(index: int) -> Iterator[None]:
    try:
        yield
    except FieldRefusal as refusal:
        raise located(refusal, index) from None


def located(refusal: FieldRefusal, index: int) -> FieldRefusal:
    refusal.index = index
    if refusal.field == "event":
        refusal.field = ""
    return refusal


def render(given: EventInput, event_id: UUID, now: datetime) -> bytes:
    body = Body(
        type=given.type,
        event_id=given.event_id or str(event_id),
        client_id=given.client_id,
        scope=Scope(given.site_id) if given.site_id else None,
        occurred_at=given.occurred_at or aware(now).astimezone(UTC),
        data=given.data,
    )
    return msgspec.json.encode(body)


def read_body(stored: bytes | memoryview) -> Body:
    return _BODY.decode(stored)


class _DataEncoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        if isinstance(o, Enum):
            return o.value
        if isinstance(o, set | frozenset):
            # A set's own order differs between processes, and a repeat must have the same bytes.
            return sorted(
                o, key=lambda one: (0, one) if isinstance(one, int | float) else (1, self.encode(one))
            )
        if dataclasses.is_dataclass(o) and not isinstance(o, type):
            return {field.name: getattr(o, field.name) for field in dataclasses.fields(o)}
        return super().default(o)


def _encoded(data: Any) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview | Raw):
        _check_size(len(data))
        return bytes(json_input.decode(_ANY, json_input.text_of(bytes(data), name="data"), name="data"))
    try:
        # Not msgspec, which would quietly turn NaN into null.
        return json.dumps(
            data, cls=_DataEncoder, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except RecursionError:
        raise json_input.too_deep("data") from None
    except (TypeError, ValueError) as error:
        raise Invalid("data", str(error)) from None


def _check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise TooLarge("event", f"larger than the limit of {MAX_EVENT_BYTES:,} bytes")
