"""Runs jobs side by side, on greenlets that are kept: starting one costs a tenth of a whole delivery."""

from collections.abc import Callable

import gevent
from gevent.hub import Waiter

from webhooks.engine.tuning import ROUND_REQUESTS

MOST_IDLE = 2 * ROUND_REQUESTS

_idle: list[Waiter] = []


def spawn(job: Callable[[], None]) -> None:
    if _idle:
        gevent.get_hub().loop.run_callback(_idle.pop().switch, job)
    else:
        waiter: Waiter = Waiter()
        waiter.switch(job)
        gevent.spawn_raw(_work, waiter)


def _work(waiter: Waiter) -> None:
    while True:
        waiter.get()()
        if len(_idle) >= MOST_IDLE:
            return
        waiter.clear()
        _idle.append(waiter)
