"""What a worker can still take on. Each kind of request that may hang has a share of it, and no more."""

import math
from collections import Counter
from collections.abc import Iterable

from webhooks.engine import tuning
from webhooks.engine.claim.queues import HEALTHY, Pick, QueueState


class Capacity:
    def __init__(self, concurrency: int, in_flight: Iterable[Pick], now: float, *, answers: int = 0) -> None:
        """`answers` are the recent ones from queues that were not known to be healthy."""

        def share(fraction: float) -> int:
            return math.ceil(concurrency * fraction)

        self._now = now
        self._free = concurrency
        self._by_rank = [concurrency, share(tuning.UNPROVEN_SHARE), share(tuning.TIMING_OUT_SHARE)]
        self._extra, self._young_extra = share(tuning.EXTRA_SHARE), share(tuning.YOUNG_EXTRA_SHARE)
        self._risky = share(tuning.RISKY_SHARE)
        self.doubtful_starts = tuning.DOUBTFUL_STARTS + answers
        self._app_share, self._doubtful_app_share = share(tuning.APP_SHARE), share(tuning.DOUBTFUL_APP_SHARE)
        self._of_app: Counter[int] = Counter()
        self._doubtful_of_app: Counter[int] = Counter()
        self._oldest_of_app: dict[int, float] = {}
        self._bytes, self._round_ends_at_bytes = 0, math.inf
        self.requests = 0
        for pick in in_flight:
            self.take(pick)
        # What is left of this round.
        self.requests = min(self._free, tuning.ROUND_REQUESTS)
        self._round_ends_at_bytes = self._bytes + tuning.ROUND_BYTES

    def for_rank(self, rank: int) -> int:
        room = min(self.requests, self._by_rank[rank])
        return room if rank == HEALTHY else min(room, self._risky, self.doubtful_starts)

    def allows(self, queue: QueueState, size: int = 0, *, is_manual: bool = False) -> bool:
        """One more request of this queue, with a body of that size."""
        is_extra = queue.in_flight >= queue.base_window
        is_risky = is_extra or queue.rank != HEALTHY
        if self.requests <= 0 or self._by_rank[queue.rank] <= 0 or (is_risky and self._risky <= 0):
            return False
        if self.is_pacing(queue) and not is_manual:
            return False
        if (is_extra and min(self._extra, self._young_extra) <= 0) or self.app_is_full(queue):
            return False
        most_bytes = tuning.RISKY_BYTES if is_risky else tuning.WORKER_BYTES
        return size <= tuning.LARGE_BODY or self._bytes < most_bytes

    def is_pacing(self, queue: QueueState) -> bool:
        return queue.rank != HEALTHY and self.doubtful_starts <= 0

    def app_is_full(self, queue: QueueState) -> bool:
        if queue.rank != HEALTHY and self._doubtful_of_app[queue.tenant_id] >= self._doubtful_app_share:
            return True
        return self._of_app[queue.tenant_id] >= self._app_share

    def age_of_app(self, tenant_id: int) -> float:
        """Of its oldest request, which hints at how long it will stay full."""
        return self._now - self._oldest_of_app[tenant_id]

    def take(self, pick: Pick) -> None:
        self.requests -= 1
        self._by_rank[pick.rank] -= 1
        self._free -= 1
        self._of_app[pick.tenant_id] += 1
        self._oldest_of_app.setdefault(pick.tenant_id, pick.claimed_at)
        if pick.rank != HEALTHY:
            self._doubtful_of_app[pick.tenant_id] += 1
            self.doubtful_starts -= self._now - pick.claimed_at < tuning.DOUBTFUL_PACE
        if pick.is_extra:
            self._extra -= 1
            self._young_extra -= self._now - pick.claimed_at < tuning.STALL
        if pick.is_extra or pick.rank != HEALTHY:
            self._risky -= 1
        if pick.entry.size > tuning.LARGE_BODY:
            self._bytes += pick.entry.size
            if self._bytes >= self._round_ends_at_bytes:
                self.requests = 0
