"""Lets the concurrent requests of one process share a transaction.

A transaction costs about as much for twenty events as for one. A group is whatever arrived while
the one before it was being committed, and while more kept arriving. A lone caller waits for nobody.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Generic, TypeVar

from django.db import connection

from webhooks.db.connections import UNAVAILABLE, release_connection
from webhooks.db.transactions import once_free, unless_busy
from webhooks.errors import Busy

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# A group that waits for the database holds up the next for no longer than this.
PATIENCE_SECONDS = 0.1
# A group closes when nobody has joined it for this long.
LULL_SECONDS = 0.0004
FULL_GROUP = 32


class _Group(Generic[Item, Outcome]):
    def __init__(self) -> None:
        self.items: list[Item] = []
        # None where the group failed through the fault of one of its items, or one has to wait for a lock.
        self.outcomes: Future[Sequence[Outcome] | None] = Future()


class GroupCommit(Generic[Item, Outcome]):
    def __init__(
        self,
        commit: Callable[[Sequence[Item]], Sequence[Outcome]],
        *,
        takes_locks: Callable[[Item], object] = lambda _: True,
    ) -> None:
        """`commit` stores all of the items, or raises and stores none. Where none `takes_locks`, it need
        not be kept from waiting for one."""
        self._takes_locks = takes_locks
        self._commit = commit
        self._open: _Group[Item, Outcome] = _Group()
        self._joining = threading.Lock()
        self._turn = threading.Lock()
        self._last_size = 0

    def __call__(self, item: Item) -> Outcome:
        """Returns once the item is committed. Inside a transaction it shares with nobody."""
        if connection.in_atomic_block:
            return self._commit([item])[0]
        release_connection()
        with self._joining:
            group, place = self._open, len(self._open.items)
            group.items.append(item)
        if place == 0:
            self._lead(group)
        outcomes = group.outcomes.result()
        return once_free(lambda: self._commit([item]))[0] if outcomes is None else outcomes[place]

    def _lead(self, group: _Group[Item, Outcome]) -> None:
        has_turn = False
        try:
            try:
                has_turn = self._turn.acquire(timeout=PATIENCE_SECONDS)
                self._gather(group)
            finally:
                with self._joining:
                    self._open = _Group()
            commit = partial(self._commit, group.items)
            may_wait = any(map(self._takes_locks, group.items))
            group.outcomes.set_result(unless_busy(commit) if may_wait else commit())
        except Busy:
            group.outcomes.set_result(None)
        except BaseException as error:
            if len(group.items) == 1 or isinstance(error, UNAVAILABLE) or not isinstance(error, Exception):
                group.outcomes.set_exception(error)
            else:
                group.outcomes.set_result(None)
        finally:
            if has_turn:
                self._turn.release()

    def _gather(self, group: _Group[Item, Outcome]) -> None:
        # Lets in the requests that have arrived already.
        time.sleep(0)
        size = 0
        while max(self._last_size, len(group.items)) > 1 and size < len(group.items) < FULL_GROUP:
            size = len(group.items)
            time.sleep(LULL_SECONDS)
        self._last_size = len(group.items)
