"""Hooklane, at its default settings whatever the aim."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.measuring import Bench, has_our_signature
from benchmarks.payloads import Payload
from benchmarks.peers.sender import Aim, Event, Product, Sender
from benchmarks.service import Service, Subscriber, running
from benchmarks.sink import ALLOW_ORIGINS
from benchmarks.workloads import BATCH_CLIENTS, BATCH_SIZE
from tests.harness.installation import user_python


class Hooklane:
    bulk_clients = BATCH_CLIENTS
    is_signed = staticmethod(has_our_signature)

    def __init__(self, service: Service) -> None:
        self.service = service
        self.url = service.stack.url
        self.roles = service.roles

    def add_apps(self, count: int, subscriptions: int, prefix: str) -> list[Subscriber]:
        return self.service.add_apps(count, subscriptions, prefix=prefix, own_origins=True)

    def encode_single(self, app: Subscriber, payload: Payload) -> bytes:
        return self.service.single(app, payload).request

    def encode_bulk(self, events: Sequence[Event]) -> list[bytes]:
        starts = range(0, len(events), BATCH_SIZE)
        return [self.service.batch(events[start : start + BATCH_SIZE]).request for start in starts]

    def succeeded(self) -> int:
        return self._count("webhooks_delivery")

    def logged_attempts(self) -> int:
        return self._count("webhooks_delivery d JOIN webhooks_attempt ON delivery_id = d.id")

    def _count(self, tables: str) -> int:
        return int(self.service.stack.query(f"SELECT count(*) FROM {tables} WHERE state = 'succeeded'")[0][0])


@contextmanager
def _start(bench: Bench, aim: Aim) -> Iterator[Sender]:
    with running(bench, env=ALLOW_ORIGINS) as service:
        yield Hooklane(service)


HOOKLANE = Product("hooklane", "Hooklane", user_python, _start)
