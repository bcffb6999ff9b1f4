"""Spreads the opening of connections over turns of the event loop.

A connection costs many times the CPU of a request on an open one. Hundreds opened in one turn would
stall every other request and database round trip. Only the start is paced, and nothing is held after
it, so a connect or handshake that hangs delays nobody.
"""

import time
from collections import deque

import gevent
from gevent.event import Event

from webhooks.transport.urls import Origin, Target

FEWEST_A_TURN = 3
MOST_A_TURN = 16
# A busy loop has long turns. Admitting one more for each such span keeps new connections from starving.
# It must be well above the cost of a TLS handshake, or handshakes would lengthen the turns by themselves.
SECONDS_FOR_ONE_MORE = 0.008


class Pacer:
    """Admits origins in rotation, and within an origin its paths in rotation."""

    def __init__(self) -> None:
        self._waiting: dict[Origin, dict[str, deque[Event]]] = {}
        self._admitting = False
        self._free_places = 0

    def wait_for_turn(self, target: Target) -> None:
        if not self._admitting:
            self._admitting = True
            self._free_places = FEWEST_A_TURN
            gevent.spawn(self._admit)
        if self._free_places:
            self._free_places -= 1
            return
        turn = Event()
        self._waiting.setdefault(target.origin, {}).setdefault(target.path, deque()).append(turn)
        turn.wait()

    def _admit(self) -> None:
        try:
            while True:
                began = time.monotonic()
                gevent.sleep(1e-6)  # Unlike sleep(0), a timer makes the loop poll its sockets first.
                if not self._waiting:
                    return
                extra = int((time.monotonic() - began) / SECONDS_FOR_ONE_MORE)
                for _ in range(min(FEWEST_A_TURN + extra, MOST_A_TURN)):
                    if self._waiting:
                        self._next_in_rotation().set()
        finally:
            self._admitting = False

    def _next_in_rotation(self) -> Event:
        origin = next(iter(self._waiting))
        paths = self._waiting.pop(origin)
        path = next(iter(paths))
        turns = paths.pop(path)
        turn = turns.popleft()
        if turns:
            paths[path] = turns
        if paths:
            self._waiting[origin] = paths
        return turn
