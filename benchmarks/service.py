"""Hooklane under load: set-up through its API, and one run from first publish to last log entry."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import msgspec

from benchmarks.measuring import Bench, Run, Stopwatch, require, secret_for, verify_arrivals
from benchmarks.payloads import SMALL, Payload
from benchmarks.publisher import encode_post, send, send_paced
from benchmarks.sink import Sink, WrongResult
from tests.harness.api import EVENT_TYPE, unique
from tests.harness.processes import Process
from tests.harness.stack import Embedded, Env, Procfile, Stack

LOGGING_PATIENCE = 60
MANY_SUBSCRIPTIONS = 500


@dataclass(frozen=True)
class Subscriber:
    """An app, and the receiver's paths that it subscribes."""

    client_id: str
    paths: list[str]


@dataclass(frozen=True)
class Call:
    """An encoded request, and the path of each delivery that it causes."""

    request: bytes
    paths: list[str]


class Service:
    def __init__(self, stack: Stack, sink: Sink) -> None:
        self.stack = stack
        self.sink = sink
        stack.api.define_event_type(EVENT_TYPE)

    def post(self, path: str, body: object) -> bytes:
        return encode_post(path, self.stack.key, msgspec.json.encode(body))

    def post_all(self, calls: Iterable[tuple[str, object]]) -> None:
        send(self.stack.url, [self.post(path, body) for path, body in calls], clients=4)

    def add_apps(
        self,
        count: int,
        subscriptions: int,
        *,
        prefix: str = "/",
        tls: bool = False,
        own_origins: bool = False,
        **fields: Any,
    ) -> list[Subscriber]:
        """`own_origins` puts each app at an address of its own, and needs a stack with `ALLOW_ORIGINS`."""
        if tls and own_origins:
            raise ValueError("the receiver's certificate names only one origin")
        names = [unique("bench") for _ in range(count)]
        apps = [Subscriber(name, [f"{prefix}{name}/{n}" for n in range(subscriptions)]) for name in names]
        origins = {
            name: self.sink.new_origin() if own_origins else self.sink.url("", tls=tls) for name in names
        }

        def subscription(client_id: str, path: str) -> dict[str, Any]:
            url = origins[client_id] + path
            return {"clientId": client_id, "name": path, "url": url, "secret": secret_for(path), **fields}

        if count * subscriptions >= MANY_SUBSCRIPTIONS:
            lines = [{"kind": "app", "name": name, "clientId": name} for name in names]
            lines += [
                {"kind": "subscription", "externalId": path, **subscription(app.client_id, path)}
                for app in apps
                for path in app.paths
            ]
            (file := self.stack.folder / "setup.jsonl").write_bytes(
                msgspec.json.Encoder().encode_lines(lines)
            )
            self.stack.manage("import_setup", str(file))
            return apps
        self.post_all(("/api/apps", {"name": name, "clientId": name}) for name in names)
        self.post_all(
            ("/api/app-webhooks", subscription(app.client_id, path)) for app in apps for path in app.paths
        )
        return apps

    def single(self, app: Subscriber, payload: Payload) -> Call:
        return Call(self.post("/api/events", payload.event_for(app.client_id)), app.paths)

    def batch(self, events: Sequence[tuple[Subscriber, Payload]]) -> Call:
        body = {"events": [payload.event_for(app.client_id) for app, payload in events]}
        return Call(self.post("/api/events/batch", body), [path for app, _ in events for path in app.paths])

    def publish_many(self, apps: Sequence[Subscriber], events_each: int) -> None:
        """Without waiting for the deliveries."""
        events = zip(cycle(apps), islice(cycle(SMALL), len(apps) * events_each))
        while batch := list(islice(events, 1000)):
            send(self.stack.url, [self.batch(batch).request], clients=1)

    def publish_timed(self, app: Subscriber, *, rate: float, count: int) -> None:
        """Evenly, and stamped, so that a `timed` path of the sink records each event's latency."""

        def stamped(now: float) -> bytes:
            data = msgspec.json.encode({"sentAt": now, "order": SMALL[0].data})
            return self.single(app, Payload(EVENT_TYPE, msgspec.Raw(data))).request

        send_paced(self.stack.url, stamped, count, rate, clients=min(16, max(1, round(rate / 10))))

    def latencies_ms(self, path: str) -> list[float]:
        return [seconds * 1000 for seconds in self.sink.report().latencies[path]]

    def run_calls(self, calls: Sequence[Call], clients: int, **checks: Any) -> Run:
        requests = [call.request for call in calls]
        expected = Counter(path for call in calls for path in call.paths)
        return self.run(lambda: send(self.stack.url, requests, clients), expected, **checks)

    def run(self, publish: Callable[[], None], expected: Mapping[str, int], **checks: Any) -> Run:
        """Time `publish` until each path's `expected` deliveries have arrived and are logged; verify them."""
        total = sum(expected.values())
        last_delivery = self._number("SELECT coalesce(max(id), 0) FROM webhooks_delivery")
        unfinished = self._number("SELECT count(*) FROM webhooks_queueentry")
        self.sink.reset()

        stopwatch = Stopwatch(self.roles())
        publish()
        self.sink.wait(total)
        self._wait_until_logged(total, last_delivery)
        run = stopwatch.stop(total)

        verify_arrivals(self.sink, expected, **checks)
        attempts = self._number(f"SELECT count(*) FROM webhooks_attempt WHERE delivery_id > {last_delivery}")
        require("logged attempts", attempts, total)
        require("unfinished deliveries", self._number("SELECT count(*) FROM webhooks_queueentry"), unfinished)
        return run

    def roles(self) -> dict[str, Sequence[Process]]:
        receiver = {"receiver": [self.sink.process]}
        if isinstance(self.stack, Procfile):
            servers = {"postgres": [self.stack.postgres.process], "redis": [self.stack.redis.process]}
            return {**self.stack.roles, **servers, **receiver}
        return {"serve": self.stack.processes, **receiver}

    def _wait_until_logged(self, total: int, after_id: int) -> None:
        deadline = time.monotonic() + LOGGING_PATIENCE
        sql = f"SELECT count(*) FROM webhooks_delivery WHERE id > {after_id} AND finished_at IS NOT NULL"
        while (logged := self._number(sql)) < total:
            if time.monotonic() > deadline:
                raise WrongResult(f"all {total} deliveries arrived, but only {logged} were logged")
            time.sleep(0.01)

    def _number(self, sql: str) -> int:
        return int(self.stack.query(sql)[0][0])


@contextmanager
def running(
    bench: Bench, *, embedded: bool = False, workers: int | None = None, env: Env | None = None
) -> Iterator[Service]:
    """A new, empty service with default settings, but for `env`."""
    with Embedded(env) if embedded else Procfile(workers or bench.workers, env=env) as stack:
        yield Service(stack, bench.sink)
