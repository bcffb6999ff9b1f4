"""A TCP proxy on loopback whose open connections can go silent, while the kernel still answers for them."""

import asyncio
import threading
from contextlib import suppress
from typing import Self

from tests.harness.ports import LOOPBACK, free_port


class Relay:
    def __init__(self, target_port: int) -> None:
        self.port = free_port()
        self.target_port = target_port
        # By the port that the target sees.
        self.client_ports: dict[int, int] = {}
        self._era = 0
        # It keeps silent connections from being collected, which would close them.
        self._never = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)

    def __enter__(self) -> Self:
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, LOOPBACK, self.port))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        for task in asyncio.all_tasks(self._loop):
            task.cancel()
        self._loop.run_until_complete(asyncio.sleep(0.01))
        self._loop.close()

    def silence(self) -> None:
        """Nothing more passes on the connections that are open, not even their closing. New ones work."""
        self._era += 1

    async def _serve(self, client_reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        era = self._era

        async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(OSError):
                while (data := await reader.read(2**16)) and era == self._era:
                    writer.write(data)
                    await writer.drain()
            if era != self._era:
                await self._never.wait()
            writer.close()

        with suppress(OSError, asyncio.CancelledError):
            server_reader, server = await asyncio.open_connection(LOOPBACK, self.target_port)
            self.client_ports[server.get_extra_info("sockname")[1]] = client.get_extra_info("peername")[1]
            try:
                await asyncio.gather(pass_on(client_reader, server), pass_on(server_reader, client))
            finally:
                server.close()
        client.close()
