"""The claim: the one place that decides what is sent.

It locks a page of the queues whose turn has come, and skips those that another worker has. So its cost
follows the round, and not the backlog, the number of queues with work, or the number of workers.
"""

import secrets
from collections.abc import Sequence

from msgspec import Struct, field

from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.statements import together
from webhooks.db.transactions import Lock, engine_transaction, take_lock
from webhooks.engine import sql, transitions, tuning
from webhooks.engine.claim import choosing, limits, reading
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.choosing import Bookmark
from webhooks.engine.claim.event_slots import Chain
from webhooks.engine.claim.next_turn import next_turn
from webhooks.engine.claim.planning import Plan
from webhooks.engine.claim.queues import UNPROVEN, QueueState


class Claim(Struct):
    lease: int
    until: float
    chains: list[Chain] = field(default_factory=list)
    visits: int = 0
    # Whether a limit held back any queue that answers.
    is_behind: bool = False
    # By queue id: a URL whose Retry-After has not ended, and when it does.
    held_urls: dict[int, tuple[int, float]] = field(default_factory=dict)


def claim(capacity: Capacity, bookmark: Bookmark) -> Claim:
    # Not durable: a lease lost in a database crash only means that its deliveries are sent again.
    with engine_transaction(durable=False):
        now = clock.unix_time()
        claimed = Claim(secrets.randbits(52), now + conf().lease)
        plan = _open_plan(capacity, bookmark, now)
        if plan.queues:
            bookmark.note_yield(_fill(plan) / len(plan.queues))
            _write(plan, claimed)
    return claimed


def first_turns(capacity: Capacity, bookmark: Bookmark) -> dict[int, float]:
    """When each tier's next turn is. Ask after a claim's commit: others skipped the queues that it held."""
    now = clock.unix_time()
    found = reading.FIRST_TURNS(bookmark.pages(capacity))
    bookmark.note_first_turns({tier: due_at for tier, due_at, _ in found}, now)
    return {tier: due_at for tier, due_at, is_running in found if is_running}


def _open_plan(capacity: Capacity, bookmark: Bookmark, now: float) -> Plan:
    pages = [page for page in bookmark.pages(capacity) if page.most]
    due = [QueueState(*row) for row in reading.LOCK_DUE_QUEUES(pages, now=now)]
    plan = Plan(choosing.choose(due, bookmark.visits(capacity)), capacity, now)
    queues, lease = plan.queues, conf().lease
    # Before the entries are read, so that those of every turn taken can be seen.
    for queue_id, position in reading.TAKE_TURNS([sql.Key(pk) for pk in queues]):
        if not queues[queue_id].is_closed:
            queues[queue_id].unread_from = min(queues[queue_id].unread_from, position)
    # No request outlives its lease, so one that has ended is not in flight.
    spans = [reading.Since(queue.id, max(queue.leases_from, now)) for queue in queues.values()]
    for queue_id, until, endpoint_id, order_key, attempt_count in reading.IN_FLIGHT(spans):
        queue = queues[queue_id]
        queue.starts.append(until - lease)
        queue.lease_ends.append(until)
        if queue.ordering:
            plan.keys.note_in_flight(queue.ordering, (endpoint_id, order_key), attempt_count)
    untried = {queue.id for queue in due if queue.tier == UNPROVEN}
    # A page that the pace has cut short may hide any number.
    are_many = len(untried) >= min(tuning.MANY_UNTRIED, capacity.doubtful_starts)
    for queue in queues.values():
        queue.in_flight = len(queue.starts)
        limits.apply(queue, now, others_are_untried=are_many and queue.rank == UNPROVEN)
    return plan


def _fill(plan: Plan) -> int:
    """Returns how many entries the first pages held."""
    read = first_read = 0
    for depth in tuning.READING_DEPTHS:
        pages = plan.pages(depth)
        if not pages or (read and read + sum(page.page_size for page in pages) > tuning.MOST_ENTRIES_READ):
            break
        entries = [
            sql.Entry(*row) for row in reading.READY_ENTRIES(pages, full_events=plan.slots.full_events())
        ]
        read += len(entries)
        first_read = first_read or read
        _look_up(plan, entries)
        plan.offer(pages, entries)
    wanted = list(dict.fromkeys(entry.event_id for _, entry in plan.want_last_slot))[: tuning.MOST_LAST_SLOTS]
    taken = [pick.entry.delivery_id for _, pick in plan.picks()] if wanted else []
    awaited = reading.AWAITED_BY_A_HEALTHY_QUEUE([sql.Key(pk) for pk in wanted], taken=taken)
    plan.finish(set(wanted) - {pk for (pk,) in awaited})
    return first_read


def _look_up(plan: Plan, entries: Sequence[sql.Entry]) -> None:
    """What these entries depend on beyond their own queues' rows. Most depend on nothing."""
    if not plan.slots.is_counted and any(entry.is_wide for entry in entries):
        take_lock(Lock.WIDE_EVENTS)
        plan.slots.count(reading.LANES_OF_WIDE_EVENTS(now=plan.now))
    keys = {sql.OrderKey(e.endpoint_id, e.order_key) for e in entries if plan.queues[e.queue_id].ordering}
    plan.keys.note_firsts(reading.FIRST_POSITIONS(list(keys)))


def _write(plan: Plan, claimed: Claim) -> None:
    queues, now = plan.queues, plan.now
    assignments = [
        sql.LaneAssignment(pick.entry.delivery_id, lane, pick.entry.ordering, pick.entry.is_wide)
        for lane, pick in plan.picks()
    ]
    leased = transitions.lease(assignments, lease=claimed.lease, until=claimed.until)
    transitions.hold(plan.held)
    for _, pick in plan.picks():
        queue = queues[pick.entry.queue_id]
        if pick.entry.delivery_id not in leased:
            queue.leave(pick.entry)
        if queue.rate_limit and queue.in_flight < queue.limit:
            pick.is_awaited = bool(pick.entry.is_wide or queue.ordering)
    claimed.chains = [chain for chains in plan.slots.chains.values() for chain in chains]
    if len(leased) < len(assignments):
        for chain in claimed.chains:
            chain.picks = [pick for pick in chain.picks if pick.entry.delivery_id in leased]

    turns = [turn for queue in queues.values() if (turn := next_turn(queue, plan.capacity, now))]
    bookmarks = [
        reading.Bookmarks(queue.id, queue.next_start_at, min([claimed.until, *queue.lease_ends]))
        for queue in queues.values()
        if queue.picked and _needs_bookmarks(queue, claimed)
    ]
    together(reading.LEAVE_TURNS.given(turns), reading.SAVE_BOOKMARKS.given(bookmarks))
    claimed.visits = len(queues)
    claimed.is_behind = any(turn.awaits_results and queues[turn.queue_id].picked for turn in turns)
    claimed.held_urls = {
        queue.id: (queue.held_url, queue.held_until) for queue in queues.values() if queue.held_until > now
    }


def _needs_bookmarks(queue: QueueState, claimed: Claim) -> bool:
    """Another worker's lease may have been longer, and this one must not fall before `leases_from`."""
    is_busy = queue.picked >= tuning.PICKS_WORTH_A_BOOKMARK
    return bool(queue.rate_limit) or is_busy or claimed.until < queue.leases_from
