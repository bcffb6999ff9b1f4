"""The load generator: requests that were encoded beforehand, on raw keep-alive connections."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import httptools
import uvloop

from benchmarks.sink import WrongResult
from tests.harness.ports import LOOPBACK


def encode_post(path: str, key: str, body: bytes) -> bytes:
    return (
        f"POST {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode() + body


def send(url: str, requests: Sequence[bytes], clients: int) -> None:
    """Send as fast as the replies come, which must all be 2xx. Client n sends requests[n::clients]."""

    async def work(client: Client, number: int) -> None:
        for request in requests[number::clients]:
            await client.ask(request)

    _run_clients(url, clients, work)


def send_paced(url: str, encode: Callable[[float], bytes], count: int, rate: float, clients: int) -> None:
    """Send `rate` requests a second, each made by `encode` from its start on the monotonic clock."""
    start = time.monotonic() + 0.05

    async def work(client: Client, number: int) -> None:
        for index in range(number, count, clients):
            # A request that a slow reply has held back counts from when it was due.
            due = start + index / rate
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
                due = time.monotonic()
            await client.ask(encode(due))

    _run_clients(url, clients, work)


class Client(asyncio.Protocol):
    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.answered: asyncio.Future[int] = asyncio.Future()
        self.body = b""

    async def ask(self, request: bytes) -> None:
        if self.transport.is_closing():
            raise WrongResult("the service closed a keep-alive connection")
        self.answered, self.body = asyncio.Future(), b""
        self.transport.write(request)
        async with asyncio.timeout(60):
            status = await self.answered
        if not 200 <= status < 300:
            raise WrongResult(f"{request.split(b' HTTP/')[0].decode()} gave {status}: {self.body[:500]!r}")

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.answered.done():
            self.answered.set_exception(WrongResult("the service closed a connection without answering"))

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        if not self.answered.done():
            self.answered.set_result(self.parser.get_status_code())


def _run_clients(url: str, clients: int, work: Callable[[Client, int], Any]) -> None:
    async def run_client(number: int) -> None:
        address = urlsplit(url)
        _, client = await asyncio.get_running_loop().create_connection(
            Client, str(address.hostname), address.port or 80
        )
        try:
            await work(client, number)
        finally:
            client.answered.cancel()
            client.transport.close()

    async def run_all() -> None:
        await asyncio.gather(*map(run_client, range(clients)))

    uvloop.run(run_all())
