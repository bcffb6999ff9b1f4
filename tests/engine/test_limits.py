"""The claim's rules, each as a table."""

import math
from collections import Counter

import pytest
from msgspec.structs import replace

from webhooks.engine import tuning
from webhooks.engine.claim import limits
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.choosing import TIERS, choose
from webhooks.engine.claim.queues import HEALTHY, TIMING_OUT, UNPROVEN, Pick, QueueState
from webhooks.engine.sql import Entry

NOW = 1000.0
QUEUE = QueueState(
    **dict.fromkeys(["id", "tier", "due_at", "tenant_id", "ordering", "latency_ms", "timeouts"], 0),
    **dict.fromkeys(
        ["answered_at", "timed_out_at", "next_start_at", "held_until", "held_url", "leases_from"], 0
    ),
    is_closed=False,
    is_shared=False,
    max_concurrency=100,
    rate_limit=None,
    base_window=2,
    current_window=50,
    rank=HEALTHY,
)


@pytest.mark.parametrize(
    ("changes", "limit", "reopens_in"),
    [
        ({}, 50, 3),
        ({"max_concurrency": 7}, 7, 3),
        # Stalled: by a second without an answer, or by twice its usual time.
        ({"starts": [NOW - 2]}, 2, 1),
        ({"starts": [NOW - 2], "answered_at": NOW - 1}, 50, 3),
        ({"starts": [NOW - 2], "latency_ms": 1500}, 50, 1),
        # One more in case their worker died, and each at twice the interval.
        ({"starts": [NOW - 3] * 4}, 5, 3),
        ({"starts": [NOW - 3] * 4, "max_concurrency": 4}, 4, 3),
        ({"starts": [NOW - 10, NOW - 10, NOW - 4]}, 2, 2),
        ({"rank": TIMING_OUT}, 1, math.inf),
        ({"rank": TIMING_OUT, "timeouts": 6, "timed_out_at": NOW}, 1, math.inf),
        ({"rank": TIMING_OUT, "timeouts": 8, "timed_out_at": NOW}, 0, 20),
        ({"rank": TIMING_OUT, "timeouts": 999, "timed_out_at": NOW}, 0, 300),
        ({"rank": TIMING_OUT, "timeouts": 999, "timed_out_at": NOW, "is_shared": True}, 2, math.inf),
        ({"held_until": NOW + 60, "held_url": 7}, 0, 60),
        ({"held_until": NOW + 60, "held_url": 7, "is_shared": True}, 50, 3),
        ({"held_until": NOW + 60, "is_shared": True}, 0, 60),
    ],
)
def test_a_queues_limit(changes, limit, reopens_in):
    queue = replace(QUEUE, **changes)
    limits.apply(queue, NOW, others_are_untried=False)
    assert (queue.limit, queue.reopens_at - NOW) == (limit, reopens_in)


def picks(count, *, rank=HEALTHY, extra=False, age=0.5, tenant=None, size=1):
    entry = Entry(1, 1, 1, 1, 1, size, 0, 0, False)
    return [Pick(entry, n + 1 if tenant is None else tenant, rank, extra, NOW - age) for n in range(count)]


BEYOND_BASE = {"in_flight": 2}


@pytest.mark.parametrize(
    ("in_flight", "changes", "is_allowed"),
    [
        (picks(79), {}, True),
        (picks(80), {}, False),
        (picks(39, rank=UNPROVEN), {"rank": UNPROVEN}, True),
        (picks(40, rank=UNPROVEN), {"rank": UNPROVEN}, False),
        (picks(40, rank=UNPROVEN), {"rank": TIMING_OUT}, True),
        (picks(20, rank=TIMING_OUT), {"rank": TIMING_OUT}, False),
        (picks(20, rank=TIMING_OUT), {"rank": UNPROVEN}, True),
        (picks(32, extra=True), BEYOND_BASE, False),
        (picks(32, extra=True, age=2), BEYOND_BASE, True),
        (picks(40, extra=True, age=2), BEYOND_BASE, False),
        (picks(40, extra=True, age=2) + picks(30, rank=UNPROVEN), {"rank": TIMING_OUT}, False),
        (picks(40, extra=True, age=2) + picks(30, rank=UNPROVEN), {}, True),
        (picks(60, tenant=0), {}, False),
        (picks(60, tenant=0), {"tenant_id": 1}, True),
        (picks(20, tenant=0, rank=UNPROVEN), {"rank": UNPROVEN}, False),
        (picks(20, tenant=0, rank=UNPROVEN), {}, True),
    ],
)
def test_the_shares_of_a_worker_that_may_have_80_requests(in_flight, changes, is_allowed):
    assert Capacity(80, in_flight, NOW).allows(replace(QUEUE, **changes)) is is_allowed


@pytest.mark.parametrize(
    ("in_flight", "answers", "room"),
    [
        ([], 0, 24),
        (picks(20, rank=UNPROVEN, age=0.01), 0, 4),
        (picks(24, rank=TIMING_OUT, age=0.01), 0, 0),
        (picks(24, rank=UNPROVEN, age=0.06), 0, 24),
        (picks(24, age=0.01), 0, 24),
        (picks(24, rank=UNPROVEN, age=0.01), 100, 100),
    ],
)
def test_requests_that_may_hang_start_a_few_at_a_time_until_they_are_answered(in_flight, answers, room):
    capacity = Capacity(1200, in_flight, NOW, answers=answers)

    assert [capacity.for_rank(rank) for rank in (HEALTHY, UNPROVEN, TIMING_OUT)] == [250, room, room]
    assert capacity.allows(replace(QUEUE, rank=UNPROVEN)) is (room > 0)
    assert capacity.allows(QUEUE)


@pytest.mark.parametrize(
    ("megabytes", "rank", "size", "is_allowed"),
    [
        (48, UNPROVEN, 2**20, False),
        (48, HEALTHY, 2**20, True),
        (64, HEALTHY, 2**20, False),
        (64, UNPROVEN, tuning.LARGE_BODY, True),
    ],
)
def test_large_bodies_leave_room_for_small_ones_and_for_healthy_queues(megabytes, rank, size, is_allowed):
    capacity = Capacity(1200, picks(megabytes, size=2**20), NOW)
    assert capacity.allows(replace(QUEUE, rank=rank), size) is is_allowed


def test_every_tier_gets_its_weight_and_none_starves_in_rounds_of_one():
    due = [replace(QUEUE, id=100 * tier + n, tier=tier) for tier in TIERS for n in range(100)]

    chosen = Counter(queue.tier for queue in choose(due, sum(tuning.TIER_WEIGHTS)))

    assert chosen == dict(enumerate(tuning.TIER_WEIGHTS))
    assert {choose(due[::100], 1)[0].tier for _ in range(2000)} == set(TIERS)
