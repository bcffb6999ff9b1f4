"""A queue as one claim sees it, and what the claim takes from it."""

from collections import deque

from msgspec import Struct, field

from webhooks.engine.sql import Entry
from webhooks.engine.turns import END
from webhooks.models import QueueHealth

HEALTHY, UNPROVEN, TIMING_OUT = QueueHealth.Rank.values


class QueueState(Struct, eq=False):
    id: int
    # Of the turn that brought it here.
    tier: int
    due_at: float

    tenant_id: int
    # To workers: it is deleted, or its subscriber pulls.
    is_closed: bool
    is_shared: bool
    ordering: int
    max_concurrency: int
    rate_limit: int | None
    base_window: int

    current_window: int
    rank: int
    latency_ms: int
    timeouts: int
    answered_at: float
    timed_out_at: float
    next_start_at: float
    held_until: float
    held_url: int
    leases_from: float

    # When each request in flight was claimed and when its lease ends, those of this claim left out.
    lease_ends: list[float] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    in_flight: int = 0
    picked: int = 0
    # How many may be in flight, and how many if the next is a test or a manual retry.
    limit: int = 0
    manual_limit: int = 0
    # When the limit rises by itself.
    reopens_at: float = 0

    # Ready entries from here on have not been read; END where there are none.
    unread_from: int = END
    # The first position that was read and stays ready.
    left_from: int = END
    candidates: deque[Entry] = field(default_factory=deque)
    # Why something stays.
    awaited_event: Entry | None = None
    met_a_full_event: bool = False
    awaits_key: bool = False
    lacks_room: bool = False
    # Whether the claim has found entries behind others of their key.
    has_held: bool = False

    def leave(self, entry: Entry) -> None:
        self.left_from = min(self.left_from, entry.position)


class Pick(Struct):
    entry: Entry
    tenant_id: int
    rank: int
    # Beyond its queue's base window.
    is_extra: bool
    claimed_at: float
    start_at: float | None = None
    # False where nothing waits for this request to end, as only the rate limit holds its queue back.
    is_awaited: bool = True
