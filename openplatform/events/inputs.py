"""An event as its publisher gives it, and the body that receivers get."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.core.serializers.json import DjangoJSONEncoder
from msgspec import Meta, Raw, Struct

from openplatform.models import MAX_SITE_ID
from webhooks import json_input
from webhooks.errors import Invalid, Refusal, TooLarge

MAX_EVENT_BYTES = 2**20
MAX_BATCH_BYTES = 16 * 2**20
MAX_BATCH_EVENTS = 1000


class EventInput(Struct, rename="camel", forbid_unknown_fields=True):
    type: Annotated[str, Meta(max_length=128)]
    data: Raw
    client_id: Annotated[str, Meta(max_length=128)] | None = None
    site_id: Annotated[int, Meta(ge=1, le=MAX_SITE_ID)] | None = None
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=255)] | None = None
    occurred_at: Annotated[datetime, Meta(tz=True)] | None = None


class _Batch(Struct, forbid_unknown_fields=True):
    events: list[Raw]


class Scope(Struct, rename="camel"):
    site_id: int


class Body(Struct, rename="camel", omit_defaults=True, kw_only=True):
    type: str
    event_id: UUID
    client_id: str | None
    scope: Scope | None = None
    occurred_at: datetime
    data: Raw


_INPUT = msgspec.json.Decoder(EventInput)
_BATCH = msgspec.json.Decoder(_Batch)
_BODY = msgspec.json.Decoder(Body)
_ANY = msgspec.json.Decoder(Raw)


def from_json(text: str | bytes | Raw, *, name: str = "body") -> EventInput:
    given: EventInput = json_input.decode(_INPUT, text, name=name)
    if (given.client_id is None) == (given.site_id is None):
        raise Invalid("clientId: give either clientId or siteId")
    given.type, given.client_id = given.type.strip(), given.client_id and given.client_id.strip()
    for field, value in (
        ("type", given.type),
        ("clientId", given.client_id),
        ("idempotencyKey", given.idempotency_key),
    ):
        if value and "\0" in value:
            raise Invalid(f"{field}: must not contain NUL")
    json_input.check_depth(bytes(given.data), name="data")
    if given.occurred_at:
        try:
            given.occurred_at = given.occurred_at.astimezone(UTC)
        except OverflowError:
            raise Invalid("occurredAt: is out of range") from None
    return given


def batch_from_json(text: str) -> list[EventInput]:
    events = json_input.decode(_BATCH, text).events
    if not events:
        raise Invalid("events: must hold at least one event")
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
    try:
        text = msgspec.json.encode(EventInput(type, Raw(encoded), **fields))
    except (TypeError, UnicodeEncodeError) as error:
        raise Invalid(f"event: {error}") from None
    return from_json(text, name="event")


def check_count(events: int) -> None:
    if events > MAX_BATCH_EVENTS:
        raise Invalid(f"events: at most {MAX_BATCH_EVENTS:,} in a batch")


@contextmanager
def at_index(index: int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise located(refusal, index) from None


def located(refusal: Refusal, index: int) -> Refusal:
    return type(refusal)(f"events[{index}].{refusal}".replace("].event:", "]:", 1))


def render(given: EventInput, event_id: UUID, now: datetime) -> bytes:
    body = Body(
        type=given.type,
        event_id=event_id,
        client_id=given.client_id,
        scope=Scope(given.site_id) if given.site_id else None,
        occurred_at=given.occurred_at or now,
        data=given.data,
    )
    return msgspec.json.encode(body)


def read_body(stored: bytes | memoryview) -> Body:
    return _BODY.decode(stored)


def _encoded(data: Any) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview | Raw):
        _check_size(len(data))
        return bytes(json_input.decode(_ANY, json_input.text_of(bytes(data), name="data"), name="data"))
    try:
        # Not msgspec, which would quietly turn NaN into null.
        return json.dumps(
            data, cls=DjangoJSONEncoder, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except RecursionError:
        raise json_input.too_deep("data") from None
    except (TypeError, ValueError) as error:
        raise Invalid(f"data: {error}") from None


def _check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise TooLarge(f"event: larger than the limit of {MAX_EVENT_BYTES:,} bytes")
