"""Chooses what a round sends, within every limit. Nothing here touches the database."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence

from webhooks.engine import tuning
from webhooks.engine.claim import limits
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.event_slots import EventSlots
from webhooks.engine.claim.keys import OrderKeys, Place
from webhooks.engine.claim.queues import HEALTHY, UNPROVEN, Pick, QueueState
from webhooks.engine.claim.reading import Page
from webhooks.engine.sql import Entry
from webhooks.engine.turns import END
from webhooks.models import QueueEntry


class Plan:
    def __init__(self, queues: Iterable[QueueState], capacity: Capacity, now: float) -> None:
        self.queues = {queue.id: queue for queue in queues}
        self.capacity = capacity
        self.now = now
        self.slots = EventSlots()
        self.keys = OrderKeys()
        self.held: list[Entry] = []
        self.want_last_slot: list[tuple[QueueState, Entry]] = []
        self._passed_over: list[tuple[QueueState, Entry]] = []

    def picks(self) -> Iterator[tuple[int, Pick]]:
        """Each with its lane."""
        return ((c.lane, pick) for chains in self.slots.chains.values() for c in chains for pick in c.picks)

    def pages(self, depth: int) -> list[Page]:
        """What to read next: for each queue that could start more, `depth` times its share of the round."""
        hungry = [queue for queue in self.queues.values() if self._wants_a_page(queue, depth)]
        share = math.ceil(self.capacity.requests / max(len(hungry), 1))
        if depth == 1:
            # The next claim visits fewer queues if it finds that they have more.
            share = max(share, min(2 * share, tuning.VISIT_ENTRIES))
        pages = []
        for queue in hungry:
            is_open = queue.in_flight < queue.limit
            room = (queue.limit if is_open else queue.manual_limit) - queue.in_flight
            # Entries that turn out to be held take no room, and there may be thousands.
            size = depth * (share if queue.has_held else min(share, room))
            skips_full_events = queue.met_a_full_event and not queue.ordering
            if skips_full_events:
                # What is skipped goes unseen, so the next claim has to read this stretch again.
                queue.left_from = min(queue.left_from, queue.unread_from)
            end = END if is_open else 0
            pages.append(
                Page(queue.id, queue.unread_from, end, size, bool(queue.ordering), skips_full_events)
            )
        return pages

    def offer(self, pages: Sequence[Page], entries: Iterable[Entry]) -> None:
        """Takes what it can of the pages' entries: the healthy first, and apps in turn, then their queues."""
        for entry in entries:
            self.queues[entry.queue_id].candidates.append(entry)
        ranks = defaultdict(list)
        for page in pages:
            queue = self.queues[page.queue_id]
            is_full = len(queue.candidates) == page.page_size
            queue.unread_from = queue.candidates[-1].position + 1 if is_full else page.end_position
            if queue.ordering:
                self._keep_order(queue)
            if queue.candidates:
                ranks[queue.rank, bool(queue.rate_limit)].append(queue)
        for rank in sorted(ranks):
            apps = _by_app(ranks[rank])
            while apps:
                queues = apps.popleft()
                if self._take_one(queues[0]):
                    queues.rotate(-1)
                    apps.append(queues)
                else:
                    queues.popleft()
                    if queues:
                        apps.appendleft(queues)

    def finish(self, free_for_unproven: Collection[int]) -> None:
        """Gives out the last slots of those events, and chains what found no slot."""
        for queue, entry in self.want_last_slot:
            is_free = entry.event_id in free_for_unproven and self.slots.free(entry.event_id)
            if not (is_free and self._start_chain(queue, entry)):
                self._passed_over.append((queue, entry))
        for queue, entry in self._passed_over:
            seconds = limits.expected_seconds(queue, self.now)
            chain = self.slots.chain_with_room(entry.event_id, queue.rank, seconds)
            if chain and (pick := self._pick(queue, entry)):
                chain.picks.append(pick)
                chain.expected_seconds += seconds
            else:
                queue.leave(entry)
                queue.awaited_event = queue.awaited_event or entry

    def _wants_a_page(self, queue: QueueState, depth: int) -> bool:
        if queue.unread_from >= END or queue.lacks_room:
            return False
        # Hundreds of subscribers that hang would each read through the same full events.
        if depth > 2 and queue.met_a_full_event and queue.rank != HEALTHY:
            return False
        if not queue.picked and limits.is_paced_beyond(queue, self.now + tuning.PACING_REFILL):
            return False
        return self._has_room(queue, queue.unread_from, 0)

    def _keep_order(self, queue: QueueState) -> None:
        found, queue.candidates = queue.candidates, deque()
        for entry in found:
            place = self.keys.place(queue.ordering, entry)
            if place is Place.FREE:
                queue.candidates.append(entry)
            elif place is Place.BEHIND:
                self.held.append(entry)
                queue.has_held = True
            else:
                queue.leave(entry)
                queue.awaits_key = True
                if entry.position > QueueEntry.OUT_OF_ORDER and not queue.is_shared:
                    # Replays all have one key, so there is no use in reading on.
                    queue.unread_from = END

    def _take_one(self, queue: QueueState) -> bool:
        while queue.candidates:
            entry = queue.candidates.popleft()
            free = self.slots.free(entry.event_id) if entry.is_wide else tuning.LANES
            if free > 1 or (free == 1 and queue.rank == HEALTHY):
                if self._start_chain(queue, entry):
                    return True
                queue.leave(entry)
                queue.candidates.clear()
                break
            queue.met_a_full_event = True
            # An event's last slot is kept for a healthy queue, if one waits for it.
            wants_last = free == 1 and queue.rank == UNPROVEN
            (self.want_last_slot if wants_last else self._passed_over).append((queue, entry))
        return False

    def _start_chain(self, queue: QueueState, entry: Entry) -> bool:
        pick = self._pick(queue, entry)
        if pick:
            self.slots.start_chain(pick, limits.expected_seconds(queue, self.now) if entry.is_wide else 0)
        return pick is not None

    def _has_room(self, queue: QueueState, position: int, size: int) -> bool:
        if queue.in_flight >= (queue.manual_limit if position < 0 else queue.limit):
            return False
        if limits.is_paced_beyond(queue, self.now + tuning.PACING_HORIZON):
            return False
        if not self.capacity.allows(queue, size, is_manual=position < 0):
            queue.lacks_room = True
            return False
        return True

    def _pick(self, queue: QueueState, entry: Entry) -> Pick | None:
        if not self._has_room(queue, entry.position, entry.size):
            return None
        is_extra, start_at = queue.in_flight >= queue.base_window, limits.take_start_time(queue, self.now)
        pick = Pick(entry, queue.tenant_id, queue.rank, is_extra, self.now, start_at)
        self.capacity.take(pick)
        queue.in_flight += 1
        queue.picked += 1
        return pick


def _by_app(queues: Iterable[QueueState]) -> deque[deque[QueueState]]:
    apps: dict[int, deque[QueueState]] = defaultdict(deque)
    for queue in queues:
        apps[queue.tenant_id].append(queue)
    return deque(apps.values())
