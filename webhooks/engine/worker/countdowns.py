"""Celery countdowns that wake the engine when a retry comes due.

Long waits live in the database. A message that waited hours would sit in a worker's memory, and be lost
with it. So only what is due soon gets a countdown, and the sweep arms the rest as they come near.
"""

import logging
import math
import time
from collections.abc import Iterable

from webhooks.broker.app import BROKER_ERRORS, app
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.engine import transitions
from webhooks.engine.tuning import COUNTDOWN_HORIZON, TICKS_A_SECOND
from webhooks.models import QueueEntry

logger = logging.getLogger("hooklane.countdowns")


def tick_of(moment: float) -> int:
    """Everything that is due in the same tick shares a countdown."""
    return math.ceil(moment * TICKS_A_SECOND)


def wait_for(tick: int) -> None:
    """A busy event loop fires timers early, and a countdown would then find nothing due."""
    while (early := tick / TICKS_A_SECOND - clock.estimate()) > 0:
        time.sleep(early)


def ticks_due_soon() -> set[int]:
    """Of the retries that come due before the sweep after next."""
    horizon = clock.estimate() + 2 * conf().sweep_interval
    waiting = QueueEntry.objects.filter(state=QueueEntry.State.WAITING, due_at__lt=horizon).order_by("due_at")
    return set(map(tick_of, waiting.values_list("due_at", flat=True)[: 10 * transitions.BATCH]))


class Countdowns:
    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._armed: set[int] = set()

    def arm(self, ticks: Iterable[int]) -> None:
        now = clock.estimate()
        soonest, latest = tick_of(now), tick_of(now + COUNTDOWN_HORIZON)
        # A tick that has passed is owed a countdown too: its own may have fired before the retry was stored.
        new = {max(tick, soonest) for tick in ticks if tick <= latest} - self._armed
        if new:
            self._armed = {tick for tick in self._armed if tick >= soonest} | new
        try:
            for tick in sorted(new):
                countdown = max(tick / TICKS_A_SECOND - clock.estimate(), 0)
                app.send_task(
                    "hooklane.due", [tick], countdown=countdown, queue=self._queue, ignore_result=True
                )
        except BROKER_ERRORS as error:
            self._armed -= new
            logger.warning("retries are left to the sweep: %s", error)
