import math
import time
from collections.abc import Callable

import gevent


class Alarm:
    """Rings once, at the soonest time that it was set to."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._due_at = math.inf
        self._timer = gevent.Greenlet()

    def set(self, seconds: float) -> None:
        due_at = time.monotonic() + seconds
        if due_at < self._due_at:
            self._timer.kill(block=False)
            self._due_at, self._timer = due_at, gevent.spawn_later(seconds, self._fire)

    def _fire(self) -> None:
        self._due_at = math.inf
        self._ring()
