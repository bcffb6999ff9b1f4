"""What a claim picks, from queues that are plain lists."""

from collections import Counter
from itertools import count, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from webhooks.engine.claim.claiming import READING_DEPTHS
from webhooks.engine.claim.planning import LANES, LARGE_BODY, PACING_SLACK, Capacity, Leased, Plan, QueueState
from webhooks.engine.sql import Entry
from webhooks.models import QueueEntry, QueueHealth

HEALTHY, UNPROVEN, TIMING_OUT = QueueHealth.Rank.values
NOW, LEASE = 1000.0, 30.0
# Too slow to be chained, so that every pick takes a slot of its own.
SLOW_MS = 500

_ids = count(1)


def line(pk, *, tenant=1, window=100, health=HEALTHY, latency_ms=SLOW_MS, **changes):
    fields = {
        "max_concurrency": 100,
        "rate_limit": None,
        "ordered": False,
        "first_attempts_in_order": False,
        "base_window": 2,
        "answered_at": NOW,
        "next_start_at": 0.0,
        "blocked_from": None,
    }
    return QueueState(
        pk, tenant, current_window=window, health=health, latency_ms=latency_ms, **fields | changes
    )


def entry(queue, event, *, endpoint=None, size=100, attempts=0, offset=0):
    pk = next(_ids)
    return Entry(pk, queue, endpoint or queue, event, pk + offset, size, attempts, 0, False)


def in_flight(queue, event, *, age=0.0, endpoint=None):
    return Leased(queue, endpoint or queue, event, next(_ids), 0, 0, NOW - age + LEASE)


def planned(lines, entries, leased=(), *, requests=500, extra=500, size=2**30, extra_size=2**30):
    plan = Plan(lines, list(leased), Capacity(requests, extra, size, extra_size), NOW, LEASE)
    entries = sorted(entries, key=lambda one: one.position)
    for depth in READING_DEPTHS:
        full = plan.full_events()
        plan.offer(
            found
            for page in plan.pages(depth)
            for found in [
                one
                for one in entries
                if one.queue_id == page.queue_id
                and one.position > page.after_position
                and (page.keeps_order or one.event_id not in full)
            ][: page.page_size]
        )
    taken, health = picked(plan), {one.id: one.health for one in lines}
    waiting = sorted((health[one.queue_id], one.event_id) for one in entries if one not in taken)
    plan.give_last_slots({event: best for best, event in reversed(waiting)})
    plan.extend_chains()
    plan.note_unawaited()
    return plan


def picked(plan):
    return [pick.entry for _, pick in plan.picks()]


def queues_of(plan):
    return Counter(one.queue_id for one in picked(plan))


def test_one_event_fills_five_lanes_and_no_more():
    plan = planned([line(n, health=UNPROVEN) for n in range(1, 9)], [entry(n, 1) for n in range(1, 9)])
    assert sorted(chain.lane for chain in plan.chains[1]) == [0, 1, 2, 3, 4]


def test_requests_in_other_rounds_count_toward_the_five():
    leased = [in_flight(n, 1) for n in (7, 8, 9)]
    plan = planned([line(n) for n in range(1, 6)], [entry(n, 1) for n in range(1, 6)], leased)
    assert len(picked(plan)) == 2


def test_quick_subscribers_beyond_five_wait_in_chains():
    plan = planned([line(n, latency_ms=20) for n in range(1, 101)], [entry(n, 1) for n in range(1, 101)])
    assert [len(chain.picks) for chain in plan.chains[1]] == [10] * LANES


def test_a_healthy_subscriber_goes_before_those_that_hang():
    lines = [*(line(n, health=TIMING_OUT) for n in range(1, 10)), line(10)]
    assert 10 in queues_of(planned(lines, [entry(n, 1) for n in range(1, 11)]))


def test_the_last_slot_is_kept_for_a_healthy_subscriber_whose_window_is_full():
    lines = [*(line(n, health=TIMING_OUT) for n in range(1, 10)), line(10, window=2)]
    plan = planned(lines, [entry(n, 1) for n in range(1, 11)], [in_flight(10, 2), in_flight(10, 3)])
    assert len(picked(plan)) == LANES - 1


def test_apps_take_turns_whatever_their_number_of_endpoints():
    lines = [*(line(n, tenant=1) for n in range(1, 51)), line(99, tenant=2)]
    entries = [entry(one.id, next(_ids)) for one in lines for _ in range(20)]
    assert queues_of(planned(lines, entries, requests=20))[99] == 10


def test_a_queue_that_has_stopped_answering_falls_back_to_its_base_window():
    entries = [entry(1, n) for n in range(10, 60)]
    leased = [in_flight(1, 1, age=2)]
    assert len(picked(planned([line(1, answered_at=NOW - 2)], entries, leased))) == 1
    assert len(picked(planned([line(1, answered_at=NOW)], entries, leased))) == 50


def test_base_windows_stay_open_when_the_budget_for_extra_requests_is_spent():
    plan = planned([line(1), line(2)], [entry(q, next(_ids)) for q in (1, 2) for _ in range(9)], extra=0)
    assert queues_of(plan) == {1: 2, 2: 2}
    assert plan.left_work


def test_large_bodies_that_hang_leave_room_for_small_ones_and_for_healthy_queues():
    lines = [line(1, health=TIMING_OUT), line(2, health=UNPROVEN), line(3)]
    entries = [entry(1, 1, size=2**20), entry(2, 2, size=LARGE_BODY), entry(3, 3, size=2**20)]
    assert queues_of(planned(lines, entries, extra_size=0)) == {2: 1, 3: 1}


def test_an_ordered_queue_waits_for_its_head_even_when_that_event_is_full():
    leased = [in_flight(n, 1) for n in range(11, 16)]
    assert not picked(planned([line(1, ordered=True)], [entry(1, 1), entry(1, 2)], leased))


def test_only_manual_retries_and_replays_pass_an_ordered_delivery_that_waits():
    def ordered():
        return [line(1, ordered=True, blocked_from=blocker)]

    blocker, later = next(_ids), entry(1, 1)
    manual, replay = entry(1, 2, offset=-QueueEntry.OUT_OF_ORDER), entry(1, 3, offset=QueueEntry.OUT_OF_ORDER)
    assert picked(planned(ordered(), [later])) == []
    assert picked(planned(ordered(), [later, replay])) == [replay]
    assert picked(planned(ordered(), [later, replay, manual])) == [manual]


def test_in_a_shared_queue_each_endpoint_has_one_first_attempt_at_a_time():
    first, second, other = entry(1, 1, endpoint=7), entry(1, 2, endpoint=7), entry(1, 3, endpoint=8)
    retry, behind = entry(1, 4, endpoint=7, attempts=1), entry(1, 5, endpoint=9)
    lines, leased = [line(1, first_attempts_in_order=True)], [in_flight(1, 6, endpoint=9)]
    assert picked(planned(lines, [first, second, other, retry, behind], leased)) == [first, other, retry]


def test_rate_limited_starts_are_spaced_and_the_claim_knows_when_to_come_back():
    plan = planned([line(1, rate_limit=20)], [entry(1, n) for n in range(100)])
    starts = [pick.start_at for _, pick in plan.picks()]
    assert 1 < len(starts) < 10
    assert all(later - earlier > (1 + PACING_SLACK) / 20 - 1e-9 for earlier, later in pairwise(starts))
    assert NOW < plan.next_paced_start() < starts[-1]


def test_a_queue_that_waits_for_its_rate_is_refilled_in_batches_and_its_results_wake_no_claim():
    backlog = [entry(1, n) for n in range(100)]
    stocked = planned([line(1, rate_limit=100, next_start_at=NOW + 0.2)], backlog)
    assert (picked(stocked), NOW < stocked.next_paced_start() < NOW + 0.2) == ([], True)

    for max_concurrency, is_awaited in ((100, False), (3, True)):
        plan = planned([line(1, rate_limit=100, max_concurrency=max_concurrency)], backlog)
        assert {pick.is_awaited for _, pick in plan.picks()} == {is_awaited}


@st.composite
def situations(draw):
    lines = [
        line(
            pk,
            tenant=draw(st.integers(1, 3)),
            window=draw(st.integers(2, 12)),
            max_concurrency=draw(st.integers(1, 12)),
            health=draw(st.sampled_from([HEALTHY, HEALTHY, UNPROVEN, TIMING_OUT])),
            latency_ms=draw(st.sampled_from([1, 40, SLOW_MS])),
            ordered=draw(st.sampled_from([False, False, False, True])),
        )
        for pk in range(1, draw(st.integers(1, 14)) + 1)
    ]
    rng = draw(st.randoms(use_true_random=False))
    entries = [entry(one.id, event) for event in range(6) for one in lines if rng.random() < 0.8]
    leased = [in_flight(99, event) for event in range(6) for _ in range(rng.randrange(LANES + 1))]
    return lines, entries, leased, draw(st.integers(1, 60))


@settings(max_examples=150)
@given(situations())
def test_no_plan_breaks_a_limit(situation):
    lines, entries, leased, requests = situation
    plan = planned(lines, entries, leased, requests=requests)
    taken = picked(plan)

    assert len(taken) == len({one.delivery_id for one in taken}) <= requests
    for event, chains in plan.chains.items():
        assert len(chains) + sum(one.event_id == event for one in leased) <= LANES
        assert sorted(chain.lane for chain in chains) == list(range(len(chains)))
    for one in lines:
        its = [pick for pick in taken if pick.queue_id == one.id]
        assert len(its) <= min(one.current_window, one.max_concurrency)
        if one.ordered and its:
            assert its == [next(head for head in entries if head.queue_id == one.id)]


@settings(max_examples=150)
@given(situations())
def test_a_healthy_delivery_is_left_only_for_a_limit(situation):
    lines, entries, leased, requests = situation
    plan = planned(lines, entries, leased, requests=requests)
    taken, by_id = picked(plan), {one.id: one for one in lines}

    for left in entries:
        queue = by_id[left.queue_id]
        if left not in taken and queue.health == HEALTHY and not queue.ordered:
            assert (
                len(taken) == requests or plan.slots[left.event_id] == LANES or queue.in_flight == queue.limit
            )
