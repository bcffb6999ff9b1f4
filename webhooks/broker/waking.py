"""Tells the workers to look at the database. A lost wake-up only costs time: the sweep looks too."""

import atexit
import logging
import os
import threading
import time
from functools import cache, partial

from django.db import transaction

from webhooks.broker.app import app, uses_redis
from webhooks.broker.client import key, redis

logger = logging.getLogger("hooklane.waking")

DISPATCH = "dispatch"
SWEEP = "sweep"
PAUSE = "pause"

# A flag says that a message is waiting. It expires in case that message was lost.
FLAG_SECONDS = 2
PAUSE_WHILE_WAITING = 0.015
PAUSE_AFTER_FAILURE = 0.5


def wake(work: str = DISPATCH) -> None:
    """Asks for a dispatch, a sweep or the chore of that name. It never waits for the broker."""
    _sender(os.getpid()).request(work)


def wake_on_commit(work: str = DISPATCH) -> None:
    transaction.on_commit(partial(wake, work))


def acknowledge(work: str = DISPATCH) -> None:
    """Call it just before looking, so that anything committed later sends a new message."""
    if uses_redis():
        with redis() as client:
            client.delete(_flag(work))
    else:
        _embedded_flags.pop(work, None)


def take_turn(*, then_pause: float) -> None:
    """Waits out the pause that the last claim, in any worker, asked for. Then it acknowledges."""
    if uses_redis():
        with redis() as client:
            time.sleep(max(client.pttl(_flag(PAUSE)), 0) / 1000)
            turn = client.pipeline(transaction=False)
            turn.set(_flag(PAUSE), 1, px=max(round(then_pause * 1000), 1))
            turn.delete(_flag(DISPATCH))
            turn.execute()
    else:
        time.sleep(max(_embedded_flags.get(PAUSE, 0) - time.monotonic(), 0))
        _embedded_flags[PAUSE] = time.monotonic() + then_pause
        acknowledge()


_embedded_flags: dict[str, float] = {}


def _flag(work: str) -> str:
    return key(f"waiting:{work}")


def _raise_flag(work: str) -> bool:
    if uses_redis():
        with redis() as client:
            return bool(client.set(_flag(work), 1, nx=True, ex=FLAG_SECONDS))
    if time.monotonic() < _embedded_flags.get(work, 0):
        return False
    _embedded_flags[work] = time.monotonic() + FLAG_SECONDS
    return True


class _Sender:
    """Sends from a thread of its own, so that a broker which is down slows no publish."""

    def __init__(self) -> None:
        self._wanted: set[str] = set()
        self._requested = threading.Event()
        self._sending = threading.Lock()
        self._broker_is_down = False
        threading.Thread(target=self._run, name="hooklane-waker", daemon=True).start()
        # A script may publish and end at once.
        atexit.register(self._send_wanted)

    def request(self, work: str) -> None:
        self._wanted.add(work)
        self._requested.set()

    def _run(self) -> None:
        while self._requested.wait():
            self._requested.clear()
            if pause := self._send_wanted():
                time.sleep(pause)

    def _send_wanted(self) -> float:
        pause = 0.0
        with self._sending:
            while self._wanted:
                work = self._wanted.pop()
                try:
                    # After a failure, the flag may be one that was raised for a message which never left.
                    if not _raise_flag(work) and not self._broker_is_down:
                        pause = PAUSE_WHILE_WAITING
                    elif work in (DISPATCH, SWEEP):
                        app.send_task(f"hooklane.{work}", ignore_result=True)
                    else:
                        app.send_task("hooklane.chore", [work], ignore_result=True)
                except Exception as error:
                    if not self._broker_is_down:
                        logger.warning("cannot reach the broker; deliveries wait in the database: %s", error)
                    self._broker_is_down = True
                    self.request(work)
                    return PAUSE_AFTER_FAILURE
                self._broker_is_down = False
        return pause


@cache
def _sender(process_id: int) -> _Sender:
    """One for each process, since a thread doesn't survive a fork."""
    return _Sender()
