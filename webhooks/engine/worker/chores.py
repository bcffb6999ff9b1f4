"""Background work in small batches. Each sweep starts every chore, and `wake(name)` starts one sooner.

A chore does one batch and returns whether there may be more. Several workers may run it at once.
"""

import logging
import math
import time
from collections.abc import Callable
from functools import cache

import gevent
from django.apps import apps
from django.utils.module_loading import import_string
from gevent.lock import Semaphore
from gevent.pool import Group

from webhooks.db.connections import UNAVAILABLE, borrowed_connection

logger = logging.getLogger("hooklane.chores")

# Each holds a database connection, and the claim and the recorder must always find one.
AT_ONCE = 3
# Seconds. Finding that there is nothing to do takes some thirty queries, however often sweeps come.
SHORTEST_INTERVAL = 2
# Seconds between their starts. Together they would hold up a busy worker's claim for a tenth of a second.
STAGGER = 0.03


@cache
def chores() -> dict[str, Callable[[], bool]]:
    """By name. Each app lists its own in its `apps.py`."""
    listed = (getattr(app, "hooklane_chores", {}) for app in apps.get_app_configs())
    return {name: import_string(path) for its in listed for name, path in its.items()}


class ChoreRunner:
    def __init__(self) -> None:
        self._greenlets = Group()
        self._places = Semaphore(AT_ONCE)
        self._running: set[str] = set()
        self._wanted: set[str] = set()
        self._stopping = False
        self._started_all_at = -math.inf

    def start_all(self) -> None:
        if time.monotonic() > self._started_all_at + SHORTEST_INTERVAL:
            self._started_all_at = time.monotonic()
            for place, name in enumerate(chores()):
                gevent.spawn_later(place * STAGGER, self.start, name)

    def start(self, name: str) -> None:
        self._wanted.add(name)
        if name not in self._running:
            self._running.add(name)
            self._greenlets.spawn(self._run, name)

    def stop(self, *, timeout: float) -> None:
        self._stopping = True
        self._greenlets.join(timeout)

    def _run(self, name: str) -> None:
        try:
            while name in self._wanted and not self._stopping:
                with self._places, borrowed_connection():
                    self._wanted.remove(name)
                    began = time.monotonic()
                    has_more = chores()[name]()
                if has_more:
                    self._wanted.add(name)
                    # Leaves a third of the time to deliveries, which on SQLite share its one writer.
                    time.sleep((time.monotonic() - began) / 2)
        except UNAVAILABLE as error:
            logger.warning("chore %s put off until the next sweep: %s", name, error)
        except Exception:
            logger.exception("chore %s failed", name)
        finally:
            self._running.remove(name)
