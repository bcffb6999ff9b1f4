"""Which entries of an ordered queue may go. `engine.order` has the idea."""

from collections.abc import Iterable
from enum import Enum, auto

from webhooks.engine import order
from webhooks.engine.sql import Entry
from webhooks.models import QueueEntry

Key = tuple[int, int]


class Place(Enum):
    FREE = auto()
    # Behind an entry that will release it.
    BEHIND = auto()
    # Its key has a request in flight which is outside the order, or which committed out of turn.
    BUSY = auto()


class OrderKeys:
    def __init__(self) -> None:
        self._first_positions: dict[Key, int] = {}
        self._busy: set[Key] = set()

    def note_in_flight(self, ordering: int, key: Key, attempt_count: int) -> None:
        if order.still_binding(ordering, attempt_count):
            self._busy.add(key)

    def note_firsts(self, firsts: Iterable[tuple[int, int, int]]) -> None:
        for endpoint_id, order_key, position in firsts:
            key = endpoint_id, order_key
            self._first_positions[key] = min(position, self._first_positions.get(key, position))

    def place(self, ordering: int, entry: Entry) -> Place:
        """For a queue's entries in their order. Sets `entry.ordering` to how it takes part."""
        binding, key = (
            order.still_binding(ordering, entry.attempt_count),
            (entry.endpoint_id, entry.order_key),
        )
        entry.ordering = binding if 0 < entry.position < QueueEntry.OUT_OF_ORDER else order.NONE
        if entry.ordering:
            if self._first_positions.get(key, entry.position) < entry.position:
                return Place.BEHIND
            self._first_positions[key] = entry.position
        if not binding:
            return Place.FREE
        if key in self._busy:
            return Place.BUSY
        self._busy.add(key)
        return Place.FREE
