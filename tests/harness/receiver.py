"""A scriptable webhook receiver on loopback, on a thread of the calling process.

with Receiver() as receiver:
    url = receiver.script("/flaky", 500, Reply(429, {"Retry-After": "1"}), 200)
    ...
    first, second, third = receiver.wait("/flaky", 3)
"""

import asyncio
import json
import math
import ssl
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import httptools
from requests.structures import CaseInsensitiveDict

from tests.harness.certificates import server_context
from tests.harness.ports import LOOPBACK, allow_many_sockets, free_port
from tests.harness.signatures import is_signed
from tests.harness.waiting import PATIENCE, eventually


@dataclass(frozen=True)
class Reply:
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    delay: float = 0
    hold: bool = False
    """Answer only after `Receiver.release`."""
    raw: bytes | None = None
    """Send these bytes instead of a well-formed reply."""
    close: bool = False
    """Close the connection afterwards, without having announced it."""

    def encode(self) -> bytes:
        if self.raw is not None:
            return self.raw
        headers = {"Content-Length": len(self.body), **self.headers}
        lines = [f"HTTP/1.1 {self.status} Scripted", *(f"{name}: {text}" for name, text in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + self.body


HOLD = Reply(hold=True)
HANG = Reply(delay=86_400)
DROP = Reply(raw=b"", close=True)


@dataclass
class Request:
    method: str
    target: str
    """The path with its query, as sent."""
    headers: CaseInsensitiveDict[str]
    body: bytes
    connection: int
    sender_port: int = 0
    client_certificate: Any = None
    arrived: float = field(default_factory=time.monotonic)
    ended: float = math.inf
    """When it was answered, or its sender hung up."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def event_id(self) -> str | None:
        return self.headers.get("X-Zenith-Event-Id")

    def is_signed_with(self, secret: str) -> bool:
        header = self.headers.get("X-Zenith-Signature") or self.headers.get("X-BeeOS-Signature", "")
        return is_signed(header, self.body, secret)


Step = int | Reply | Callable[[Request], int | Reply]


class Receiver:
    """A path without a script answers 200. With `tls`, senders must trust `ca_path`."""

    def __init__(
        self, *, tls: bool | ssl.SSLContext = False, names: tuple[str, ...] = (), clients_ca: str = ""
    ) -> None:
        self.port = free_port()
        self.origin = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        self.connections_made = 0
        self._requests: list[Request] = []
        self._scripts: dict[str, list[Step]] = {}
        self._released: set[str | None] = set()
        self._connections: set[_Connection] = set()
        self._cleanup = ExitStack()
        self._tls = tls or None
        if tls is True:
            self.ca_path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())) / "ca.pem"
            self._tls = server_context(self.ca_path, *names)
        if clients_ca:
            self._tls.load_verify_locations(cadata=clients_ca)
            self._tls.verify_mode = ssl.CERT_REQUIRED

    def __enter__(self) -> Self:
        allow_many_sockets()
        self._loop = asyncio.new_event_loop()
        self._cleanup.callback(self._loop.close)
        thread = threading.Thread(target=self._loop.run_forever, name="receiver", daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self.stop()

    def start(self) -> None:
        self._server = self._run(
            self._loop.create_server(
                lambda: _Connection(self), LOOPBACK, self.port, ssl=self._tls, backlog=4096
            )
        )

    def stop(self) -> None:
        """Drop every connection, and refuse new ones until `start`."""

        async def close() -> None:
            self._server.close()
            for connection in list(self._connections):
                connection.transport.abort()
            await asyncio.sleep(0)

        self._run(close())

    def url(self, path: str = "/hook") -> str:
        return self.origin + path

    def script(self, path: str, *steps: Step) -> str:
        """Answer the path's next requests with `steps` in turn, repeating the last. Return its URL."""
        self._scripts[path] = list(steps)
        self._released -= {path, None}
        return self.url(path)

    def release(self, path: str | None = None) -> None:
        """Answer the held requests of one path or all, and hold no more until the next `script`."""

        async def answer_held() -> None:
            self._released.add(path)
            for connection in list(self._connections):
                connection.answer_unless_held()

        self._run(answer_held())

    def requests(self, path: str | None = None) -> list[Request]:
        return [request for request in self._requests[:] if path in (None, request.path)]

    def wait(self, path: str | None = None, count: int = 1, timeout: float = PATIENCE) -> list[Request]:
        """Return the requests to one path or all, once there are at least `count`."""

        def arrived() -> list[Request]:
            requests = self.requests(path)
            assert len(requests) >= count, f"{len(requests)} arrived"
            return requests

        return eventually(arrived, timeout, what=f"{count} requests to {path or 'any path'}")

    def in_flight(self, path: str | None = None) -> int:
        return sum(request.ended == math.inf for request in self.requests(path))

    def peak(self, path: str | None = None) -> int:
        """The most requests that were in flight at once."""
        return self.peaks(lambda _: "all", path)["all"]

    def peaks(self, key: Callable[[Request], Hashable], path: str | None = None) -> Counter[Hashable]:
        """`peak` for each value of `key`, such as `lambda request: request.event_id`."""
        changes = []
        for request in self.requests(path):
            changes += [(request.arrived, 1, key(request)), (request.ended, -1, key(request))]
        current: Counter[Hashable] = Counter()
        highest: Counter[Hashable] = Counter()
        for _, change, value in sorted(changes, key=lambda item: item[0]):
            current[value] += change
            highest[value] = max(highest[value], current[value])
        return highest

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def _reply_to(self, request: Request) -> Reply:
        steps = self._scripts.get(request.path) or [200]
        step = steps.pop(0) if len(steps) > 1 else steps[0]
        self._requests.append(request)
        reply = step(request) if callable(step) else step
        return Reply(reply) if isinstance(reply, int) else reply


class _Connection(asyncio.Protocol):
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.parser = httptools.HttpRequestParser(self)
        self.request: Request | None = None
        self.timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.receiver.connections_made += 1
        self.number = self.receiver.connections_made
        self.receiver._connections.add(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def eof_received(self) -> None:
        self._end_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_request()
        self.receiver._connections.discard(self)

    def on_message_begin(self) -> None:
        self.target = b""
        self.headers: CaseInsensitiveDict[str] = CaseInsensitiveDict()
        self.body = bytearray()

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        method = self.parser.get_method().decode()
        self.request = Request(
            method, self.target.decode("latin-1"), self.headers, bytes(self.body), self.number
        )
        self.request.sender_port = self.transport.get_extra_info("peername")[1]
        self.request.client_certificate = self.transport.get_extra_info("peercert")
        self.reply = self.receiver._reply_to(self.request)
        self.timer = asyncio.get_running_loop().call_later(self.reply.delay, self._delay_over)

    def answer_unless_held(self) -> None:
        if self.request is None or self.timer:
            return
        if self.reply.hold and not {self.request.path, None} & self.receiver._released:
            return
        # Ended before the reply leaves, so that the sender's next request can't seem to overlap it.
        self._end_request()
        self.transport.write(self.reply.encode())
        if self.reply.close:
            self.transport.close()

    def _delay_over(self) -> None:
        self.timer = None
        self.answer_unless_held()

    def _end_request(self) -> None:
        if self.timer:
            self.timer.cancel()
        if self.request:
            self.request.ended = time.monotonic()
        self.request = self.timer = None
