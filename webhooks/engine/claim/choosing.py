"""Which of the queues that are due a claim visits."""

import math
import random
from collections import Counter
from collections.abc import Iterable

from webhooks.engine import tuning
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.queues import HEALTHY, TIMING_OUT, QueueState
from webhooks.engine.claim.reading import TierPage
from webhooks.models import Turn

TIERS = Turn.Tier.values
BACKLOGGED = Turn.Tier.BACKLOGGED.value
FEWEST_VISITS = 16


class Bookmark:
    """What a worker remembers from one claim to the next. Losing it costs only time."""

    def __init__(self) -> None:
        self._since = dict.fromkeys(TIERS, 0.0)
        self._entries_a_visit = 1.0

    def look_back(self) -> None:
        """For turns whose transaction took longer than the margin."""
        self._since = dict.fromkeys(TIERS, 0.0)

    def visits(self, capacity: Capacity) -> int:
        """As many queues as would have filled a round last time."""
        wanted = math.ceil(capacity.requests / self._entries_a_visit)
        return min(max(wanted, FEWEST_VISITS), capacity.requests)

    def pages(self, capacity: Capacity) -> list[TierPage]:
        visits = self.visits(capacity)
        return [TierPage(tier, self._since[tier], min(visits, room_for(tier, capacity))) for tier in TIERS]

    def note_yield(self, entries_a_visit: float) -> None:
        self._entries_a_visit = max(entries_a_visit, 1)

    def note_first_turns(self, first_turns: dict[int, float], now: float) -> None:
        for tier in TIERS:
            self._since[tier] = min(first_turns.get(tier, now), now) - tuning.TURN_MARGIN


def room_for(tier: int, capacity: Capacity) -> int:
    room = max(capacity.for_rank(HEALTHY if tier == BACKLOGGED else tier), 0)
    return min(room, tuning.MOST_TIMING_OUT_VISITS) if tier == TIMING_OUT else room


def choose(due: Iterable[QueueState], visits: int) -> list[QueueState]:
    """Takes each tier's queues in their order, and the tiers by their weights. Chance breaks ties, so that
    even the smallest rounds starve no tier."""
    seen: Counter[int] = Counter()
    places: dict[int, tuple[float, QueueState]] = {}
    for queue in due:
        if queue.id not in places:
            place = seen[queue.tier] + random.random()
            seen[queue.tier] += 1
            places[queue.id] = place / tuning.TIER_WEIGHTS[queue.tier], queue
    return [queue for _, queue in sorted(places.values(), key=lambda pair: pair[0])[:visits]]
