"""Convoy, tuned in its favour. docs/peers.md says what differs from Hooklane."""

import hmac
import json
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import requests

from benchmarks.measuring import Bench, secret_for
from benchmarks.payloads import Payload
from benchmarks.peers.installing import go_program
from benchmarks.peers.sender import Aim, Event, Product, Sender
from benchmarks.publisher import encode_post, send
from benchmarks.service import Subscriber
from benchmarks.sink import Sample, Sink
from tests.harness.api import Api, data_of, unique
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process
from tests.harness.servers import Redis
from tests.harness.stack import shared_postgres

VERSION = "v0.9.2"
install = partial(go_program, "github.com/frain-dev/convoy", VERSION, "cmd")

SETTINGS = {
    "CONVOY_ANALYTICS_ENABLED": "false",
    "CONVOY_NEWRELIC_CONFIG_ENABLED": "false",
    "CONVOY_LOGGER_LEVEL": "error",
    # Any type but "redis" turns the rate limiter off, and keeps the cache in the process.
    "CONVOY_LIMITER_TYPE": "in-memory",
    "CONVOY_CACHE_PROVIDER": "in-memory",
    "GOGC": "400",
}
SERVER_CONNECTIONS = 16
# Hooklane's default. Convoy's is 30 s, for which a hanging endpoint would hold a slot.
TIMEOUT = "10s"
# Each delivery is put off for a second, and each worker looks for those that are due this often.
POLL_SECONDS = 5


@dataclass(frozen=True)
class Tuning:
    workers: int
    """Each has 100 slots, which no setting changes."""
    connections_each: int


TUNINGS: dict[Aim, Tuning] = {
    "throughput": Tuning(workers=4, connections_each=10),
    # Many workers poll often, and have a slot for every request that hangs.
    "latency": Tuning(workers=96, connections_each=2),
}


class Convoy:
    """One project, in which an app is an `owner_id`. Its servers last until `cleanup` closes."""

    bulk_clients = 16

    def __init__(self, sink: Sink, tuning: Tuning, cleanup: ExitStack) -> None:
        self.sink = sink
        self.cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hooklane-convoy-")))
        self.postgres = shared_postgres()
        database = self.postgres.create_database()
        cleanup.callback(self.postgres.drop_database, database)
        self.connection = cleanup.enter_context(self.postgres.connect(database))
        self.redis = cleanup.enter_context(Redis())
        # An event is accepted once Redis has it, so only this makes it outlast a crash.
        self.redis.client.config_set("appendfsync", "always")
        self.redis.client.config_set("appendonly", "yes")
        self.redis.client.config_set("save", "")
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        self.env = {
            **SETTINGS,
            "PORT": str(port),
            "CONVOY_DB_DSN": f"{self.postgres.url(database)}?sslmode=disable",
            "CONVOY_REDIS_DSN": self.redis.url,
        }
        self._migrate()
        self.project = self._create_project()
        # A key from the settings is compared as it is. One from the database is hashed for each request.
        self.key = f"CO.{secrets.token_hex()}"
        keys = [{"api_key": self.key, "role": {"type": "admin", "project": self.project}}]
        self.server = self._start_server(CONVOY_API_KEY_CONFIG=json.dumps(keys))
        self.workers = self._start_workers(tuning)

    def add_apps(self, count: int, subscriptions: int, prefix: str) -> list[Subscriber]:
        origins = {unique("bench"): self.sink.new_origin() for _ in range(count)}
        apps = [Subscriber(name, [f"{prefix}{name}/{n}" for n in range(subscriptions)]) for name in origins]

        def endpoint(owner: str, path: str) -> dict[str, object]:
            fields = {"name": path, "owner_id": owner, "url": origins[owner] + path, "http_timeout": TIMEOUT}
            return {**fields, "secret": secret_for(path)}

        self._post_all("endpoints", (endpoint(app.client_id, path) for app in apps for path in app.paths))
        sql = "SELECT id FROM convoy.endpoints WHERE owner_id = ANY(%s)"
        ids = [row[0] for row in self.connection.execute(sql, [list(origins)])]
        self._post_all("subscriptions", ({"name": each, "endpoint_id": each} for each in ids))
        self.connection.execute("ANALYZE convoy.endpoints, convoy.subscriptions")
        return apps

    def encode_single(self, app: Subscriber, payload: Payload) -> bytes:
        event = {"owner_id": app.client_id, "event_type": payload.type, "data": payload.data}
        return self._encode("events/fanout", event)

    def encode_bulk(self, events: Sequence[Event]) -> list[bytes]:
        """Convoy takes no batches."""
        return [self.encode_single(app, payload) for app, payload in events]

    def is_signed(self, sample: Sample) -> bool:
        expected = hmac.new(secret_for(sample.path).encode(), sample.body, "sha256").hexdigest()
        return sample.headers.get("x-convoy-signature") == expected

    def succeeded(self) -> int:
        return self._of_successes("count(*)")

    def logged_attempts(self) -> int:
        return self._of_successes("sum(jsonb_array_length(convert_from(attempts, 'UTF8')::jsonb))")

    def roles(self) -> dict[str, Sequence[Process]]:
        servers = {"postgres": [self.postgres.process], "redis": [self.redis.process]}
        return {"web": [self.server], "worker": self.workers, **servers, "receiver": [self.sink.process]}

    def _migrate(self) -> None:
        command = [str(install()), "migrate", "up"]
        result = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"Convoy's migrations failed:\n{result.stdout}{result.stderr}")
        # Without it, every subscription is read for each delivery.
        self.connection.execute("CREATE INDEX ON convoy.subscriptions (endpoint_id)")

    def _create_project(self) -> str:
        """As in the dashboard, by the user that Convoy makes in an empty database."""
        server = self._start_server(CONVOY_JWT_REALM_ENABLED="true")
        with Api(f"{self.url}/ui") as visitor:
            login = {"username": "superuser@default.com", "password": "default"}
            token = data_of(visitor.post("/auth/login", login))["token"]["access_token"]
        with Api(f"{self.url}/ui", token) as user:
            organisation = data_of(user.post("/organisations", {"name": "Benchmark"}), 201)["uid"]
            fields = {"name": "Benchmark", "type": "outgoing"}
            created = data_of(user.post(f"/organisations/{organisation}/projects", fields), 201)
        server.kill()
        return str(created["project"]["uid"])

    def _start_server(self, **env: str) -> Process:
        server = self._spawn("server", ["server", "--with-workers=false"], SERVER_CONNECTIONS, env)
        server.is_ready = partial(_is_healthy, self.url)
        server.wait_until_ready()
        return server

    def _start_workers(self, tuning: Tuning) -> list[Process]:
        workers, ports = [], set[int]()
        while len(ports) < tuning.workers:
            ports.add(free_port())
        for port in ports:
            arguments = ["worker", "--worker-port", str(port)]
            worker = self._spawn(f"worker.{port}", arguments, tuning.connections_each, {})
            worker.is_ready = partial(_is_healthy, f"http://{LOOPBACK}:{port}")
            workers.append(worker)
            # So that their polls are spread evenly.
            time.sleep(POLL_SECONDS / tuning.workers)
        for worker in workers:
            worker.wait_until_ready()
        return workers

    def _spawn(self, name: str, arguments: list[str], connections: int, env: dict[str, str]) -> Process:
        pool = dict.fromkeys(("CONVOY_DB_MAX_OPEN_CONN", "CONVOY_DB_MAX_IDLE_CONN"), str(connections))
        process = Process(name, [str(install()), *arguments], self.folder, {**self.env, **pool, **env})
        self.cleanup.callback(process.kill)
        process.start(wait=False)
        return process

    def _encode(self, path: str, body: object) -> bytes:
        return encode_post(f"/api/v1/projects/{self.project}/{path}", self.key, msgspec.json.encode(body))

    def _post_all(self, path: str, bodies: Iterable[object]) -> None:
        send(self.url, [self._encode(path, body) for body in bodies], self.bulk_clients)

    def _of_successes(self, aggregate: str) -> int:
        sql = f"SELECT {aggregate} FROM convoy.event_deliveries WHERE status = 'Success'"
        return int(self.connection.execute(sql).fetchall()[0][0] or 0)


def _is_healthy(url: str) -> bool:
    with Api(url) as api:
        try:
            return api.get("/health", timeout=5).ok
        except requests.RequestException:
            return False


@contextmanager
def _start(bench: Bench, aim: Aim) -> Iterator[Sender]:
    with ExitStack() as cleanup:
        yield Convoy(bench.sink, TUNINGS[aim], cleanup)


CONVOY = Product("convoy", f"Convoy {VERSION}", install, _start)
