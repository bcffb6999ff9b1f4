"""Order by key. One mechanism serves `ordered`, `orderingKey` and a task's first attempts.

The claim holds an entry that it finds behind another of its key. When an entry lets go, the first of its
key is made ready, and the claim checks it again. So a held entry costs nothing while it waits.
"""

import hashlib
from collections.abc import Iterable

from webhooks.engine import sql
from webhooks.models import QueueEntry

NONE, UNTIL_ATTEMPTED, UNTIL_FINISHED = QueueEntry.Ordering.values


def key_of(ordering_key: str | None) -> int:
    """Two keys with one hash would only share an order."""
    if ordering_key is None:
        return 0
    return int.from_bytes(hashlib.blake2b(ordering_key.encode(), digest_size=8).digest(), signed=True)


def still_binding(ordering: int, attempt_count: int) -> int:
    """The ordering of an unfinished entry that has had that many attempts."""
    return NONE if ordering == UNTIL_ATTEMPTED and attempt_count else ordering


def release_next(keys: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Takes endpoint ids with keys, and returns what became ready, for `turns.add`."""
    return sql.RELEASE_FIRST_IF_HELD([sql.OrderKey(*key) for key in set(keys)])
