"""Chooses what a round sends, within every limit. Nothing here touches the database."""

import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field

from webhooks.engine.sql import Entry, Pace, Page
from webhooks.models import QueueEntry, QueueHealth

LANES = 5
HEALTHY, TIMING_OUT = QueueHealth.Rank.HEALTHY.value, QueueHealth.Rank.TIMING_OUT.value

# A request that is this many seconds old may be hanging.
STALL = 1.0
# Smaller bodies are bounded by their count alone, so that large ones that hang cannot crowd them out.
LARGE_BODY = 32 * 1024

# Where an event has more subscribers than lanes, a lane takes a chain of quick ones to send one by one,
# which saves a claim between them. What it hasn't started after this many seconds goes back.
CHAIN_SECONDS = 0.2
CHAIN_LENGTH = 25
UNPROVEN_LATENCY = 0.015

# Rate-limited requests get start times this far ahead, and go back if they miss them by more than the
# slack. They are spaced as if a second were longer by the slack, so no sliding second holds too many.
PACING_HORIZON = 0.25
# A queue gets more start times once those it has reach no further than this, so each round takes several.
PACING_REFILL = PACING_HORIZON / 2
PACING_LEAD = 0.01
PACING_SLACK = 0.05


class Capacity(Struct):
    """What the claiming worker can still take on."""

    requests: int
    # Of those, how many may go beyond their queue's base window.
    extra_requests: int
    bytes: int
    # Of those, how many may go to extra requests and to queues that are not known to be healthy.
    extra_bytes: int


class Leased(Struct):
    queue_id: int
    endpoint_id: int
    event_id: int
    lease: int
    lane: int
    attempt_count: int
    until: float


class QueueState(Struct, eq=False):
    """A queue with ready entries, as one claim sees it."""

    id: int
    tenant_id: int
    max_concurrency: int
    rate_limit: int | None
    ordered: bool
    first_attempts_in_order: bool
    base_window: int
    current_window: int
    health: int
    latency_ms: int
    answered_at: float
    next_start_at: float
    # In an ordered queue, the position of the first delivery that waits for a retry.
    blocked_from: int | None

    in_flight: int = 0
    limit: int = 0
    read_up_to: int = -2 * QueueEntry.OUT_OF_ORDER
    asked_for: int = 0
    exhausted: bool = False
    candidates: deque[Entry] = field(default_factory=deque)

    @property
    def keeps_order(self) -> bool:
        return bool(self.ordered or self.first_attempts_in_order)


class Pick(Struct):
    entry: Entry
    is_extra: bool
    start_at: float | None = None
    # False where nothing waits for this request to end, as only the rate limit holds its queue back.
    is_awaited: bool = True


class Chain(Struct):
    """The deliveries of one event that one lane sends, one at a time."""

    lane: int
    health: int
    picks: list[Pick]
    expected_seconds: float


class Plan:
    def __init__(
        self, queues: list[QueueState], leased: list[Leased], capacity: Capacity, now: float, lease: float
    ) -> None:
        self.queues = queues
        self.capacity = capacity
        self.now = now
        self.chains: dict[int, list[Chain]] = defaultdict(list)
        self.paces: dict[int, Pace] = {}
        # Whether another worker, or the next round, could start something that this round had no room for.
        self.left_work = False

        self.slots = Counter(event for event, _, _ in {(e.event_id, e.lease, e.lane) for e in leased})
        self.endpoints_in_turn = {e.endpoint_id for e in leased if e.attempt_count == 0}
        self.passed_over: list[tuple[QueueState, Entry]] = []
        self.want_last_slot: list[tuple[QueueState, Entry]] = []

        in_flight = Counter(entry.queue_id for entry in leased)
        stalled = {entry.queue_id for entry in leased if now - (entry.until - lease) > STALL}
        for queue in queues:
            queue.in_flight = in_flight[queue.id]
            window = queue.current_window
            if queue.id in stalled and now - queue.answered_at > STALL:
                queue.health, window = TIMING_OUT, queue.base_window
            queue.limit = 1 if queue.ordered else min(window, queue.max_concurrency)
            queue.exhausted = self._is_paced_beyond(queue, PACING_REFILL)

    def full_events(self) -> list[int]:
        return [event for event, slots in self.slots.items() if slots >= LANES]

    def picks(self) -> Iterator[tuple[int, Pick]]:
        return ((c.lane, pick) for chains in self.chains.values() for c in chains for pick in c.picks)

    def pages(self, depth: int) -> list[Page]:
        """What to read next: for each queue that could start more, `depth` times its share of the round."""
        tenants = _by_tenant(queue for queue in self.queues if not queue.exhausted and self._has_room(queue))
        pages = []
        for queues in tenants:
            share = math.ceil(self.capacity.requests / len(tenants) / len(queues))
            for queue in queues:
                queue.asked_for = 1 if queue.ordered else min(share, queue.limit - queue.in_flight) * depth
                pages.append(Page(queue.id, queue.read_up_to, queue.asked_for, queue.keeps_order))
        return pages

    def offer(self, entries: Iterable[Entry]) -> None:
        """Takes what it can of the pages' entries: the healthy first, and apps in turn, then their queues."""
        asked = {queue.id: queue for queue in self.queues if queue.asked_for}
        for entry in entries:
            asked[entry.queue_id].candidates.append(entry)
        ranks = defaultdict(list)
        for queue in asked.values():
            self._note_page(queue)
            if queue.candidates:
                ranks[queue.health, bool(queue.rate_limit)].append(queue)
        for rank in sorted(ranks):
            turns = _by_tenant(ranks[rank])
            while turns:
                queues = turns.popleft()
                if self._take_one(queues[0]):
                    queues.rotate(-1)
                    turns.append(queues)
                else:
                    queues.popleft()
                    if queues:
                        turns.appendleft(queues)

    def give_last_slots(self, best_health_waiting: Mapping[int, int]) -> None:
        """An event's last slot goes to a doubtful queue only when no better one waits for it."""
        for queue, entry in self.want_last_slot:
            is_free = self.slots[entry.event_id] < LANES
            if is_free and queue.health <= best_health_waiting.get(entry.event_id, TIMING_OUT):
                self._start_chain(queue, entry)
            elif not queue.keeps_order:
                self.passed_over.append((queue, entry))

    def extend_chains(self) -> None:
        for queue, entry in self.passed_over:
            seconds = _expected_seconds(queue)
            fitting = [
                chain
                for chain in self.chains.get(entry.event_id, ())
                if chain.health == queue.health
                and chain.expected_seconds + seconds <= CHAIN_SECONDS
                and len(chain.picks) < CHAIN_LENGTH
            ]
            if fitting and (pick := self._pick(queue, entry)):
                chain = min(fitting, key=lambda chain: chain.expected_seconds)
                chain.picks.append(pick)
                chain.expected_seconds += seconds

    def next_paced_start(self) -> float | None:
        """When to claim again for the queues that only their rate limit holds back."""
        paced = (queue for queue in self.queues if self._is_paced_beyond(queue, PACING_REFILL))
        return min((queue.next_start_at - PACING_REFILL for queue in paced), default=None)

    def note_unawaited(self) -> None:
        if not self.paces:
            return
        held = {
            queue.id
            for queue in self.queues
            if self._is_paced_beyond(queue, PACING_HORIZON) and queue.in_flight < queue.limit
        }
        for _, pick in self.picks():
            pick.is_awaited = pick.entry.queue_id not in held or self.slots[pick.entry.event_id] >= LANES

    def is_behind(self) -> bool:
        """Whether a limit held back any queue that answers."""
        answering = (queue for queue in self.queues if queue.health != TIMING_OUT and not queue.rate_limit)
        return bool(self.passed_over) or any(queue.in_flight >= queue.limit for queue in answering)

    def _note_page(self, queue: QueueState) -> None:
        queue.exhausted = bool(queue.ordered) or len(queue.candidates) < queue.asked_for
        queue.asked_for = 0
        if not queue.candidates:
            return
        queue.read_up_to = queue.candidates[-1].position
        if queue.blocked_from is not None and queue.blocked_from < queue.read_up_to < QueueEntry.OUT_OF_ORDER:
            # Only replays, which stand outside the order, can pass the delivery that waits.
            queue.candidates.clear()
            queue.read_up_to, queue.exhausted = QueueEntry.OUT_OF_ORDER, False

    def _take_one(self, queue: QueueState) -> bool:
        while queue.candidates and self._has_room(queue):
            entry = queue.candidates.popleft()
            if queue.first_attempts_in_order and entry.attempt_count == 0:
                if entry.endpoint_id in self.endpoints_in_turn:
                    continue
                self.endpoints_in_turn.add(entry.endpoint_id)
            slots = self.slots[entry.event_id]
            if slots >= LANES:
                if entry.event_id in self.chains and not queue.ordered:
                    self.passed_over.append((queue, entry))
            elif slots == LANES - 1 and queue.health != HEALTHY:
                self.want_last_slot.append((queue, entry))
            elif self._start_chain(queue, entry):
                return True
        queue.candidates.clear()
        return False

    def _start_chain(self, queue: QueueState, entry: Entry) -> bool:
        pick = self._pick(queue, entry)
        if pick is None:
            return False
        chains = self.chains[entry.event_id]
        chains.append(Chain(len(chains), queue.health, [pick], _expected_seconds(queue)))
        self.slots[entry.event_id] += 1
        return True

    def _has_room(self, queue: QueueState) -> bool:
        if queue.in_flight >= queue.limit:
            return False
        if self._is_paced_beyond(queue, PACING_HORIZON):
            return False
        if self.capacity.requests <= 0 or (
            queue.in_flight >= queue.base_window and self.capacity.extra_requests <= 0
        ):
            self.left_work = True
            return False
        return True

    def _is_paced_beyond(self, queue: QueueState, seconds: float) -> bool:
        return bool(queue.rate_limit) and queue.next_start_at > self.now + seconds

    def _pick(self, queue: QueueState, entry: Entry) -> Pick | None:
        if not self._has_room(queue):
            return None
        capacity = self.capacity
        pick = Pick(entry, is_extra=queue.in_flight >= queue.base_window)
        if entry.size > LARGE_BODY:
            if (capacity.extra_bytes if pick.is_extra or queue.health != HEALTHY else capacity.bytes) <= 0:
                self.left_work = queue.exhausted = True
                return None
            capacity.bytes -= entry.size
            capacity.extra_bytes -= entry.size
        capacity.requests -= 1
        capacity.extra_requests -= pick.is_extra
        queue.in_flight += 1
        if queue.rate_limit:
            pick.start_at = max(queue.next_start_at, self.now + PACING_LEAD)
            queue.next_start_at = pick.start_at + (1 + PACING_SLACK) / queue.rate_limit
            self.paces[queue.id] = Pace(queue.id, queue.next_start_at)
        return pick


def _expected_seconds(queue: QueueState) -> float:
    if queue.rate_limit or queue.health == TIMING_OUT:
        return math.inf
    return queue.latency_ms / 1000 if queue.health == HEALTHY else UNPROVEN_LATENCY


def _by_tenant(queues: Iterable[QueueState]) -> deque[deque[QueueState]]:
    """Those with least in flight come first. Chance breaks ties, so that nobody is always last."""
    tenants: dict[int, deque[QueueState]] = defaultdict(deque)
    for queue in sorted(queues, key=lambda queue: queue.in_flight + random.random()):
        tenants[queue.tenant_id].append(queue)
    return deque(
        sorted(
            tenants.values(), key=lambda queues: sum(queue.in_flight for queue in queues) + random.random()
        )
    )
