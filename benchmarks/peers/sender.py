"""What a workload needs of a webhook service, be it Hooklane or a peer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from benchmarks.measuring import Bench
from benchmarks.payloads import Payload
from benchmarks.service import Subscriber
from benchmarks.sink import Sample
from tests.harness.processes import Process

Event = tuple[Subscriber, Payload]
# A peer may be tuned differently for each.
Aim = Literal["throughput", "latency"]


class Unavailable(Exception):
    """A peer could not be installed. The message says why."""


class Sender(Protocol):
    """A running service, which began empty."""

    url: str
    bulk_clients: int
    """The number of connections on which `encode_bulk`'s requests do best."""

    def add_apps(self, count: int, subscriptions: int, prefix: str) -> list[Subscriber]:
        """Each at an origin of its own, with paths under `prefix` and the secrets of `secret_for`."""

    def encode_single(self, app: Subscriber, payload: Payload) -> bytes:
        """The request that publishes one event."""

    def encode_bulk(self, events: Sequence[Event]) -> list[bytes]:
        """The requests that publish many events in the fastest way that the service has."""

    def is_signed(self, sample: Sample) -> bool: ...

    def succeeded(self) -> int:
        """How many deliveries its log calls successful."""

    def logged_attempts(self) -> int:
        """How many attempts its log holds for those."""

    def roles(self) -> Mapping[str, Sequence[Process]]: ...


@dataclass(frozen=True)
class Product:
    name: str
    """As `--only` takes it."""
    title: str
    install: Callable[[], object]
    start: Callable[[Bench, Aim], AbstractContextManager[Sender]]
