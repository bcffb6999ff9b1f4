"""The benchmarks' receiver process. It shares the cores with the service, so it does little for a request.

`benchmarks.sink.Sink` starts it, and controls it with one JSON line for each command.
"""

import asyncio
import json
import re
import resource
import socket
import ssl
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trustme
import uvloop

from tests.harness.certificates import server_context
from tests.harness.ports import LOOPBACK

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
EVENT_ID = re.compile(rb"\r\nx-zenith-event-id: *([^\r]+)", re.IGNORECASE)
SENT_AT = re.compile(rb'"sentAt":([\d.]+)')

# A prime, so that the sample doesn't fall in step with the number of subscribers.
SAMPLE_EVERY = 97
MOST_SAMPLES = 500
BACKLOG = 4096
MOST_SOCKETS = 60_000


@dataclass
class Behaviour:
    status: int = 200
    delay: float = 0
    hang: bool = False
    timed: bool = False
    tracked: bool = False

    def __post_init__(self) -> None:
        self.reply = b"HTTP/1.1 %d Benchmark\r\nContent-Length: 0\r\n\r\n" % self.status


@dataclass
class Tally:
    total: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    samples: list[tuple[str, str, str]] = field(default_factory=list)
    latencies: dict[str, list[float]] = field(default_factory=dict)
    event_ids: dict[str, Counter[str]] = field(default_factory=dict)
    connections: int = 0


class Station:
    """What all connections share. Its coroutines are the commands."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.rules = {"/": Behaviour()}
        self.behaviours: dict[str, Behaviour] = {}

    def receive(self, head: bytes, body: bytes) -> Behaviour:
        path = head.split(b" ", 2)[1].decode()
        if path not in self.behaviours:
            self.behaviours[path] = self.rules[max(filter(path.startswith, self.rules), key=len)]
        behaviour, tally = self.behaviours[path], self.tally
        if tally.total % SAMPLE_EVERY == 0 and len(tally.samples) < MOST_SAMPLES:
            tally.samples.append((path, head.decode("latin-1"), body.decode("latin-1")))
        tally.total += 1
        tally.counts[path] += 1
        if behaviour.timed and (sent_at := SENT_AT.search(body)):
            tally.latencies.setdefault(path, []).append(time.monotonic() - float(sent_at[1]))
        if behaviour.tracked and (event_id := EVENT_ID.search(head)):
            tally.event_ids.setdefault(path, Counter())[event_id[1].decode()] += 1
        return behaviour

    async def behave(self, prefix: str, **behaviour: Any) -> None:
        self.rules[prefix] = Behaviour(**behaviour)
        self.behaviours.clear()

    async def open_origins(self) -> int:
        """Answer at every loopback address, on the port that this returns. It needs Linux."""
        listener = socket.socket()
        # Tied to the loopback interface, one socket does what would take one for each address.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        listener.bind(("", 0))
        loop = asyncio.get_running_loop()
        self.origins = await loop.create_server(lambda: Connection(self), sock=listener, backlog=BACKLOG)
        return listener.getsockname()[1]

    async def reset(self) -> None:
        self.tally = Tally()

    async def report(self) -> dict[str, Any]:
        return vars(self.tally)

    async def count(self, prefix: str) -> int:
        if prefix == "/":
            return self.tally.total
        return sum(count for path, count in self.tally.counts.items() if path.startswith(prefix))

    async def wait(self, count: int, prefix: str, patience: float) -> int:
        arrived, last_progress = 0, time.monotonic()
        while arrived < count and time.monotonic() - last_progress < patience:
            await asyncio.sleep(0.01)
            if (latest := await self.count(prefix)) > arrived:
                arrived, last_progress = latest, time.monotonic()
        return arrived

    async def obey(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async for line in reader:
            command, arguments = json.loads(line)
            writer.write(json.dumps(await getattr(self, command)(**arguments)).encode() + b"\n")
        writer.close()


class Connection(asyncio.Protocol):
    def __init__(self, station: Station) -> None:
        self.station = station
        self.buffer = b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.station.tally.connections += 1

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while (head_end := self.buffer.find(b"\r\n\r\n")) >= 0:
            length = CONTENT_LENGTH.search(self.buffer, 0, head_end)
            end = head_end + 4 + (int(length[1]) if length else 0)
            if len(self.buffer) < end:
                return
            behaviour = self.station.receive(self.buffer[:head_end], self.buffer[head_end + 4 : end])
            self.buffer = self.buffer[end:]
            if behaviour.hang:
                continue
            if behaviour.delay:
                asyncio.get_running_loop().call_later(behaviour.delay, self.answer, behaviour.reply)
            else:
                self.answer(behaviour.reply)

    def answer(self, reply: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(reply)


async def serve(port: int, tls_port: int, control_port: int, ca_path: Path) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_SOCKETS if hard < 0 else min(MOST_SOCKETS, hard), hard))
    secure, clients = server_context(ca_path), trustme.CA()
    clients.configure_trust(secure)
    secure.verify_mode = ssl.CERT_OPTIONAL
    clients.issue_cert("sender.example").private_key_and_cert_chain_pem.write_to_path(
        ca_path.with_name("client.pem")
    )
    station = Station()
    loop = asyncio.get_running_loop()
    servers = [
        await loop.create_server(lambda: Connection(station), LOOPBACK, number, ssl=tls, backlog=BACKLOG)
        for number, tls in ((port, None), (tls_port, secure))
    ]
    servers.append(await asyncio.start_server(station.obey, LOOPBACK, control_port))
    print("sink ready", flush=True)
    await asyncio.gather(*(server.serve_forever() for server in servers))


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])))
