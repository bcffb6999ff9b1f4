"""The claim: the one place that decides what is sent. Claims take turns, across all workers."""

import secrets

from msgspec import Struct

from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.transactions import Lock, engine_transaction, take_lock
from webhooks.engine import sql, transitions
from webhooks.engine.claim.planning import Capacity, Chain, Leased, Plan, QueueState
from webhooks.models import QueueEntry

# Entries at the head of a queue may belong to events that fill up during the claim, so it reads deeper.
READING_DEPTHS = (1, 2, 8, 32)
MAX_ENTRIES_READ = 6000


class Claim(Struct):
    lease: int
    until: float
    chains: list[Chain]
    left_work: bool = False
    next_paced_start: float | None = None
    is_behind: bool = False


def claim(capacity: Capacity) -> Claim:
    # Not durable: a lease lost in a database crash only means that its deliveries are sent again.
    with engine_transaction(lock=Lock.CLAIM, durable=False):
        now = clock.unix_time()
        lease, until = secrets.randbits(52), now + conf().lease
        # Read first: a retry that is recorded between the two reads must hold back its ordered queue in one.
        in_flight = [Leased(*row) for row in sql.LEASED_ENTRIES()]
        queues = [
            QueueState(*row) for row in sql.QUEUES_WITH_READY_ENTRIES(out_of_order=QueueEntry.OUT_OF_ORDER)
        ]
        if not queues:
            return Claim(lease, until, [])
        plan = Plan(queues, in_flight, capacity, now, conf().lease)
        _fill(plan)
        assignments = [sql.LaneAssignment(pick.entry.delivery_id, lane) for lane, pick in plan.picks()]
        leased = transitions.lease(assignments, lease=lease, until=until)
        if plan.paces:
            take_lock(Lock.HEALTH)
            sql.PACE_QUEUES(list(plan.paces.values()))
    chains = [chain for chains in plan.chains.values() for chain in chains]
    for chain in chains:
        chain.picks = [pick for pick in chain.picks if pick.entry.delivery_id in leased]
    return Claim(lease, until, chains, plan.left_work, plan.next_paced_start(), plan.is_behind())


def _fill(plan: Plan) -> None:
    # A fault on our side delays a first attempt, and those after it must not overtake it.
    in_order = [queue.id for queue in plan.queues if queue.first_attempts_in_order]
    held = [pk for (pk,) in sql.ENDPOINTS_WITH_A_DELAYED_FIRST_ATTEMPT(queues=in_order)] if in_order else []
    read = 0
    for depth in READING_DEPTHS:
        pages = plan.pages(depth)
        if not pages:
            break
        if read and read + sum(page.page_size for page in pages) > MAX_ENTRIES_READ:
            plan.left_work |= bool(plan.chains)
            break
        rows = sql.READY_ENTRIES(pages, full_events=plan.full_events(), held_endpoints=held)
        read += len(rows)
        plan.offer(sql.Entry(*row) for row in rows)
    if plan.want_last_slot:
        events = list({entry.event_id for _, entry in plan.want_last_slot})
        taken = [pick.entry.delivery_id for _, pick in plan.picks()]
        plan.give_last_slots(dict(sql.BEST_HEALTH_WAITING(events=events, taken=taken)))
    plan.extend_chains()
    plan.note_unawaited()
