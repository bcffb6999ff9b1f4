"""Chooses what a round sends, within every limit. Nothing here touches the database."""

import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field

from webhooks.engine.sql import Entry, Pace, Page
from webhooks.models import Queue, QueueEntry

LANES = 5
HEALTHY, TIMING_OUT = Queue.Health.HEALTHY.value, Queue.Health.TIMING_OUT.value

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


class Room(Struct):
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


class Line(Struct, eq=False):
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
    def __init__(self, lines: list[Line], leased: list[Leased], room: Room, now: float, lease: float) -> None:
        self.lines = lines
        self.room = room
        self.now = now
        self.chains: dict[int, list[Chain]] = defaultdict(list)
        self.paces: dict[int, Pace] = {}
        # Whether another worker, or the next round, could start something that this round had no room for.
        self.left_work = False

        self.slots = Counter(event for event, _, _ in {(e.event_id, e.lease, e.lane) for e in leased})
        self.endpoints_in_turn = {e.endpoint_id for e in leased if e.attempt_count == 0}
        self.passed_over: list[tuple[Line, Entry]] = []
        self.want_last_slot: list[tuple[Line, Entry]] = []

        in_flight = Counter(entry.queue_id for entry in leased)
        stalled = {entry.queue_id for entry in leased if now - (entry.until - lease) > STALL}
        for line in lines:
            line.in_flight = in_flight[line.id]
            window = line.current_window
            if line.id in stalled and now - line.answered_at > STALL:
                line.health, window = TIMING_OUT, line.base_window
            line.limit = 1 if line.ordered else min(window, line.max_concurrency)
            line.exhausted = self._is_paced_beyond(line, PACING_REFILL)

    def full_events(self) -> list[int]:
        return [event for event, slots in self.slots.items() if slots >= LANES]

    def picks(self) -> Iterator[tuple[int, Pick]]:
        return ((c.lane, pick) for chains in self.chains.values() for c in chains for pick in c.picks)

    def pages(self, depth: int) -> list[Page]:
        """What to read next: for each queue that could start more, `depth` times its share of the round."""
        tenants = _by_tenant(line for line in self.lines if not line.exhausted and self._has_room(line))
        pages = []
        for lines in tenants:
            share = math.ceil(self.room.requests / len(tenants) / len(lines))
            for line in lines:
                line.asked_for = 1 if line.ordered else min(share, line.limit - line.in_flight) * depth
                pages.append(Page(line.id, line.read_up_to, line.asked_for, line.keeps_order))
        return pages

    def offer(self, entries: Iterable[Entry]) -> None:
        """Takes what it can of the pages' entries: the healthy first, and apps in turn, then their queues."""
        asked = {line.id: line for line in self.lines if line.asked_for}
        for entry in entries:
            asked[entry.queue_id].candidates.append(entry)
        ranks = defaultdict(list)
        for line in asked.values():
            self._note_page(line)
            if line.candidates:
                ranks[line.health, bool(line.rate_limit)].append(line)
        for rank in sorted(ranks):
            turns = _by_tenant(ranks[rank])
            while turns:
                lines = turns.popleft()
                if self._take_one(lines[0]):
                    lines.rotate(-1)
                    turns.append(lines)
                else:
                    lines.popleft()
                    if lines:
                        turns.appendleft(lines)

    def give_last_slots(self, best_health_waiting: Mapping[int, int]) -> None:
        """An event's last slot goes to a doubtful queue only when no better one waits for it."""
        for line, entry in self.want_last_slot:
            is_free = self.slots[entry.event_id] < LANES
            if is_free and line.health <= best_health_waiting.get(entry.event_id, TIMING_OUT):
                self._start_chain(line, entry)
            elif not line.keeps_order:
                self.passed_over.append((line, entry))

    def extend_chains(self) -> None:
        for line, entry in self.passed_over:
            seconds = _expected_seconds(line)
            fitting = [
                chain
                for chain in self.chains.get(entry.event_id, ())
                if chain.health == line.health
                and chain.expected_seconds + seconds <= CHAIN_SECONDS
                and len(chain.picks) < CHAIN_LENGTH
            ]
            if fitting and (pick := self._pick(line, entry)):
                chain = min(fitting, key=lambda chain: chain.expected_seconds)
                chain.picks.append(pick)
                chain.expected_seconds += seconds

    def next_paced_start(self) -> float | None:
        """When to claim again for the queues that only their rate limit holds back."""
        paced = (line for line in self.lines if self._is_paced_beyond(line, PACING_REFILL))
        return min((line.next_start_at - PACING_REFILL for line in paced), default=None)

    def note_unawaited(self) -> None:
        if not self.paces:
            return
        held = {
            line.id
            for line in self.lines
            if self._is_paced_beyond(line, PACING_HORIZON) and line.in_flight < line.limit
        }
        for _, pick in self.picks():
            pick.is_awaited = pick.entry.queue_id not in held or self.slots[pick.entry.event_id] >= LANES

    def is_behind(self) -> bool:
        """Whether a limit held back any queue that answers."""
        answering = (line for line in self.lines if line.health != TIMING_OUT and not line.rate_limit)
        return bool(self.passed_over) or any(line.in_flight >= line.limit for line in answering)

    def _note_page(self, line: Line) -> None:
        line.exhausted = bool(line.ordered) or len(line.candidates) < line.asked_for
        line.asked_for = 0
        if not line.candidates:
            return
        line.read_up_to = line.candidates[-1].position
        if line.blocked_from is not None and line.blocked_from < line.read_up_to < QueueEntry.OUT_OF_ORDER:
            # Only replays, which stand outside the order, can pass the delivery that waits.
            line.candidates.clear()
            line.read_up_to, line.exhausted = QueueEntry.OUT_OF_ORDER, False

    def _take_one(self, line: Line) -> bool:
        while line.candidates and self._has_room(line):
            entry = line.candidates.popleft()
            if line.first_attempts_in_order and entry.attempt_count == 0:
                if entry.endpoint_id in self.endpoints_in_turn:
                    continue
                self.endpoints_in_turn.add(entry.endpoint_id)
            slots = self.slots[entry.event_id]
            if slots >= LANES:
                if entry.event_id in self.chains and not line.ordered:
                    self.passed_over.append((line, entry))
            elif slots == LANES - 1 and line.health != HEALTHY:
                self.want_last_slot.append((line, entry))
            elif self._start_chain(line, entry):
                return True
        line.candidates.clear()
        return False

    def _start_chain(self, line: Line, entry: Entry) -> bool:
        pick = self._pick(line, entry)
        if pick is None:
            return False
        chains = self.chains[entry.event_id]
        chains.append(Chain(len(chains), line.health, [pick], _expected_seconds(line)))
        self.slots[entry.event_id] += 1
        return True

    def _has_room(self, line: Line) -> bool:
        if line.in_flight >= line.limit:
            return False
        if self._is_paced_beyond(line, PACING_HORIZON):
            return False
        if self.room.requests <= 0 or (line.in_flight >= line.base_window and self.room.extra_requests <= 0):
            self.left_work = True
            return False
        return True

    def _is_paced_beyond(self, line: Line, seconds: float) -> bool:
        return bool(line.rate_limit) and line.next_start_at > self.now + seconds

    def _pick(self, line: Line, entry: Entry) -> Pick | None:
        if not self._has_room(line):
            return None
        room = self.room
        pick = Pick(entry, is_extra=line.in_flight >= line.base_window)
        if entry.size > LARGE_BODY:
            if (room.extra_bytes if pick.is_extra or line.health != HEALTHY else room.bytes) <= 0:
                self.left_work = line.exhausted = True
                return None
            room.bytes -= entry.size
            room.extra_bytes -= entry.size
        room.requests -= 1
        room.extra_requests -= pick.is_extra
        line.in_flight += 1
        if line.rate_limit:
            pick.start_at = max(line.next_start_at, self.now + PACING_LEAD)
            line.next_start_at = pick.start_at + (1 + PACING_SLACK) / line.rate_limit
            self.paces[line.id] = Pace(line.id, line.next_start_at)
        return pick


def _expected_seconds(line: Line) -> float:
    if line.rate_limit or line.health == TIMING_OUT:
        return math.inf
    return line.latency_ms / 1000 if line.health == HEALTHY else UNPROVEN_LATENCY


def _by_tenant(lines: Iterable[Line]) -> deque[deque[Line]]:
    """Those with least in flight come first. Chance breaks ties, so that nobody is always last."""
    tenants: dict[int, deque[Line]] = defaultdict(deque)
    for line in sorted(lines, key=lambda line: line.in_flight + random.random()):
        tenants[line.tenant_id].append(line)
    return deque(
        sorted(tenants.values(), key=lambda lines: sum(line.in_flight for line in lines) + random.random())
    )
