"""The cap of five requests an event: which lane sends what."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from webhooks.engine.claim.queues import Pick
from webhooks.engine.tuning import CHAIN_LENGTH, CHAIN_SECONDS, LANES


class Chain(Struct):
    """The deliveries of one event that one lane sends, one at a time."""

    lane: int
    picks: list[Pick]
    expected_seconds: float


class EventSlots:
    def __init__(self) -> None:
        self.chains: dict[int, list[Chain]] = defaultdict(list)
        # Whether other rounds have been counted. Only wide events need that.
        self.is_counted = False
        self._used: Counter[int] = Counter()

    def count(self, in_flight: Iterable[tuple[int, int, int]]) -> None:
        """Each is an event's id with the lease and the lane of one of its deliveries."""
        self._used.update(event for event, _, _ in set(in_flight))
        self.is_counted = True

    def free(self, event_id: int) -> int:
        return LANES - self._used[event_id]

    def full_events(self) -> list[int]:
        return [event for event, used in self._used.items() if used >= LANES]

    def start_chain(self, pick: Pick, seconds: float) -> None:
        chains = self.chains[pick.entry.event_id]
        chains.append(Chain(len(chains), [pick], seconds))
        self._used[pick.entry.event_id] += 1

    def chain_with_room(self, event_id: int, rank: int, seconds: float) -> Chain | None:
        """Ranks don't mix, so that no healthy queue waits behind a doubtful one."""
        fitting = (
            chain
            for chain in self.chains.get(event_id, ())
            if chain.picks[0].rank == rank
            and chain.expected_seconds + seconds <= CHAIN_SECONDS
            and len(chain.picks) < CHAIN_LENGTH
        )
        return min(fitting, key=lambda chain: (chain.expected_seconds, len(chain.picks)), default=None)
