"""The Idempotency-Key header, which stands in for events' `idempotencyKey`."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request

from openplatform.events.inputs import LONGEST_KEY, EventInput
from webhooks.errors import Invalid

HEADER = "Idempotency-Key"
PARAMETER = OpenApiParameter(
    HEADER,
    location=OpenApiParameter.HEADER,
    description="The same as idempotencyKey. On a batch it covers each event that has no key of its own.",
)

# The IETF's draft has the key in quotes, and most clients send it bare.
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


def key_of(request: Request) -> str | None:
    sent = request.META.get("HTTP_IDEMPOTENCY_KEY")
    if sent is None:
        return None
    key = sent.strip(" \t")
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    # Servers disagree on other bytes in a header, and some drop the whole value.
    if not (1 <= len(key) <= LONGEST_KEY and key.isascii() and key.isprintable()):
        raise Invalid(HEADER, f"must be 1 to {LONGEST_KEY} printable ASCII characters")
    return key


def cover_event(given: EventInput, key: str) -> None:
    if given.idempotency_key not in (None, key):
        raise Invalid(HEADER, "differs from the body's idempotencyKey; send only one of them")
    given.idempotency_key = key


def cover_batch(batch: Sequence[EventInput], key: str) -> None:
    """Numbers the events of each app and site, as keys hold within those."""
    # A digest leaves room for the number, and keeps clear of the keys that publishers choose.
    digest = hashlib.sha256(key.encode()).hexdigest()
    numbers: Counter[tuple[str | None, int | None]] = Counter()
    for given in batch:
        if given.idempotency_key is None:
            audience = given.client_id, given.site_id
            given.idempotency_key = f"batch:{digest}:{numbers[audience]}"
            numbers[audience] += 1
