"""Writes the results of all of a worker's lanes, in batches, on one connection."""

import logging
import time
from collections.abc import Callable

import gevent
from gevent.event import Event

from webhooks.conf import conf
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.engine import transitions
from webhooks.engine.transitions import Recorded
from webhooks.engine.tuning import RECORD_BATCH, RECORD_LINGER, RECORD_RETRY, UNAWAITED_LINGER
from webhooks.engine.verdicts import Result
from webhooks.engine.worker.lanes import Finished

logger = logging.getLogger("hooklane.recorder")


class Recorder:
    def __init__(self, after_batch: Callable[[list[Finished], bool], None]) -> None:
        self._after_batch = after_batch
        self._waiting: list[Finished] = []
        self._any = Event()
        self._awaited = Event()
        self._urgent = Event()
        gevent.spawn(self._run)

    def add(self, finished: Finished) -> None:
        self._waiting.append(finished)
        self._any.set()
        if finished.pick.is_awaited:
            self._awaited.set()
        if not finished.lane.unfinished or len(self._waiting) >= RECORD_BATCH:
            self._urgent.set()

    def _run(self) -> None:
        while self._any.wait():
            self._awaited.wait(UNAWAITED_LINGER)
            self._urgent.wait(RECORD_LINGER)
            self._flush()

    def _flush(self) -> None:
        batch, self._waiting = self._waiting[:RECORD_BATCH], self._waiting[RECORD_BATCH:]
        if not self._waiting:
            self._any.clear()
            self._awaited.clear()
            self._urgent.clear()
        written = _write([finished.result for finished in batch])
        recorded = set(map(id, written.results))
        for finished in batch:
            finished.lane.release(finished, recorded=id(finished.result) in recorded)
        self._after_batch(batch, written.made_work)


def _write(results: list[Result]) -> Recorded:
    """Never raises. What cannot be written is sent again when its lease has expired."""
    give_up_at = time.monotonic() + 2 * conf().lease
    while time.monotonic() < give_up_at:
        try:
            with borrowed_connection():
                return transitions.record_what_can_be(results)
        except UNAVAILABLE as error:
            logger.warning("cannot record results yet: %s", error)
            gevent.sleep(RECORD_RETRY)
    return Recorded([], made_work=False)
