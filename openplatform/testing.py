"""For a project's own tests: see what its code publishes, and deliver it with no worker, Redis or network."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Max
from django.utils.datastructures import CaseInsensitiveMapping

from openplatform.events import audiences, broadcasts, inputs
from openplatform.models import Broadcast
from webhooks.engine import in_process
from webhooks.models import Event
from webhooks.transport.guard import without_dns

__all__ = ["Capture", "PublishedEvent", "Request", "capture"]


class PublishedEvent(NamedTuple):
    type: str
    data: Any
    event_id: str
    client_id: str | None
    site_id: int | None
    broadcast: bool


class Request(NamedTuple):
    """As a receiver would get it, signed."""

    url: str
    headers: CaseInsensitiveMapping[str]
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


# It returns a status, a response that has a `status_code`, or None for 200.
Receiver = Callable[[Request], Any]


class Capture:
    def __init__(self) -> None:
        self._after = Event.objects.aggregate(last=Max("pk", default=0))["last"]
        self._events: list[PublishedEvent] | None = None

    @property
    def events(self) -> list[PublishedEvent]:
        """In order. What was refused, rolled back or a duplicate is not among them."""
        if self._events is not None:
            return self._events
        since = audiences.all_events().filter(pk__gt=self._after)
        return list(map(_published, since.order_by("created_at", "pk")))

    def deliver(self, receiver: Receiver) -> list[Request]:
        """Makes one attempt of each unfinished delivery, even if its retry is not due yet, and logs it."""
        requests = []

        def send(url: str, headers: dict[str, str], body: bytes) -> int:
            requests.append(Request(url, CaseInsensitiveMapping(headers), body))
            answer = receiver(requests[-1])
            status = getattr(answer, "status_code", answer)
            return int(status) if isinstance(status, int) and not isinstance(status, bool) else 200

        while broadcast := Broadcast.objects.first():
            with transaction.atomic():
                broadcasts.make_a_batch(broadcast)
        in_process.attempt_each(send, events_after=self._after)
        return requests


@contextmanager
def capture(deliver_to: Receiver | None = None) -> Iterator[Capture]:
    """Inside it, saving a URL looks no name up. At its end, `deliver_to` gets what is unfinished."""
    captured = Capture()
    with without_dns():
        yield captured
        if deliver_to:
            captured.deliver(deliver_to)
    captured._events = captured.events


def _published(event: Event) -> PublishedEvent:
    body = inputs.read_body(event.body)
    site_id, is_broadcast = body.scope.site_id if body.scope else None, event.audience == audiences.EVERYONE
    return PublishedEvent(
        body.type, json.loads(bytes(body.data)), body.event_id, body.client_id, site_id, is_broadcast
    )
