"""Kombu's in-memory transport, woken by each message where the original polls for them."""

import threading
from typing import Any

from kombu.transport import memory

_arrived = threading.Event()


class Channel(memory.Channel):
    def basic_publish(self, *args: Any, **kwargs: Any) -> None:
        super().basic_publish(*args, **kwargs)
        _arrived.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        while True:
            _arrived.clear()
            try:
                return super().drain_events(connection, timeout=0)
            except TimeoutError:
                # A short wait, so that a worker which is told to stop notices soon.
                if not _arrived.wait(min(timeout or 0.5, 0.5)):
                    raise
