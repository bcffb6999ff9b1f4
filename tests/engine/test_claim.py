"""What the claim takes: the cap of five, windows, shares, limits and the fence."""

import time
from itertools import pairwise

import pytest

from tests.engine.by_hand import REFUSED, Worker, make_endpoint, pass_time, publish
from webhooks.engine import endpoints, transitions, tuning
from webhooks.engine.claim.choosing import Bookmark
from webhooks.engine.claim.queues import TIMING_OUT, UNPROVEN
from webhooks.engine.maintenance.strays import find_strays
from webhooks.engine.sql import NewDelivery
from webhooks.engine.verdicts import MAX_INTERRUPTIONS
from webhooks.models import Attempt, Delivery, Endpoint, EndpointHealth, Event, QueueHealth, Turn
from webhooks.transport.reply import Reply

pytestmark = pytest.mark.django_db

RETRY_AFTER = Reply(429, retry_after=600)


def make_endpoints(count, **fields):
    return [make_endpoint(**fields) for _ in range(count)]


def test_one_event_fills_five_lanes_across_workers_and_a_free_slot_brings_the_next():
    publish(make_endpoints(8))
    first, second = Worker(), Worker()

    taken = first.claim_all()

    assert sorted(lane for _, lane in first.lanes.values()) == [0, 1, 2, 3, 4]
    pass_time(1)
    assert second.claim_all() == []
    first.finish(taken[:2])
    assert len(second.claim_all()) == 2


def test_a_replay_that_is_an_events_sixth_delivery_counts_the_five_in_flight():
    publish(make_endpoints(5))
    worker, event = Worker(), Event.objects.get()
    taken = worker.claim_all()

    late = NewDelivery(event.pk, event.type, 2, *make_endpoint())
    replayed = transitions.enqueue([late], priority=transitions.Priority.REPLAY)

    assert worker.claim_all() == []
    pass_time(1)
    worker.finish(taken[:1])
    assert worker.claim_all() == replayed


def test_quick_subscribers_beyond_five_wait_in_chains():
    publish(make_endpoints(100, latency_ms=20))
    worker = Worker()

    worker.claim()

    assert [len(chain.picks) for chain in worker.last.chains] == [10] * tuning.LANES


def test_a_queue_reads_past_events_that_are_full():
    others, late = make_endpoints(5), make_endpoint(max_concurrency=1)
    [own] = publish([late])
    worker = Worker()
    worker.claim_all()
    publish([*others, late], 60)
    behind = publish([late])
    worker.claim_all()

    worker.finish([own])

    assert worker.claim_all() == behind


@pytest.mark.parametrize("rank", [UNPROVEN, TIMING_OUT])
def test_the_last_slot_is_kept_for_a_healthy_subscriber_whose_window_is_full(rank):
    healthy, worker = make_endpoint(max_concurrency=1), Worker()
    earlier = publish([healthy])
    worker.claim_all()
    *_, its_own = publish([*make_endpoints(9, rank=rank), healthy])

    worker.claim_all()

    assert len(set(worker.lanes.values())) <= 1 + tuning.LANES - 1
    worker.finish(earlier)
    assert worker.claim_all() == [its_own]


def test_a_claim_visits_a_page_of_the_queues_and_all_get_their_turn():
    for tenant in range(300):
        publish([make_endpoint(tenant=tenant)], 3)
    worker = Worker(concurrency=40)

    served = set()
    for _ in range(16):
        worker.claim()
        assert worker.last.visits <= 40
        served |= worker.by_endpoint().keys()
        worker.finish()

    assert len(served) == 300


def test_a_quiet_queue_waits_behind_no_backlog():
    for route in make_endpoints(60):
        publish([route], 10)
    worker = Worker(concurrency=20)
    for _ in range(5):
        worker.claim()
        worker.finish()

    [quiet] = publish([make_endpoint(tenant=2)])

    assert quiet in worker.claim()


def test_endpoints_that_hang_leave_room_for_a_healthy_one_and_for_a_new_one():
    worker = Worker(concurrency=16)
    for tenant in range(40):
        publish([make_endpoint(tenant=tenant, rank=UNPROVEN)], 5)
    assert len(worker.claim_all()) == 8
    healthy = publish([make_endpoint(tenant=100)])
    assert worker.claim_all() == healthy
    worker.finish(healthy)

    while QueueHealth.objects.filter(rank=UNPROVEN).exists():
        worker.time_out()
        worker.claim_all()

    assert list(worker.by_endpoint().values()) == [1] * 4
    new = publish([make_endpoint(tenant=101, rank=UNPROVEN)])
    assert worker.claim_all() == new


def test_one_apps_new_endpoints_leave_room_for_another_apps():
    worker = Worker(concurrency=16)
    for route in make_endpoints(50, rank=UNPROVEN):
        publish([route], 2)
    assert len(worker.claim_all()) == 4

    other = publish([make_endpoint(tenant=2, rank=UNPROVEN)])

    assert set(other) <= set(worker.claim_all())


def test_a_receiver_that_keeps_timing_out_is_tried_less_often_but_a_test_goes_at_once():
    route, worker = make_endpoint(rank=TIMING_OUT), Worker()
    publish([route], 20)
    for _ in range(tuning.TIMEOUTS_WITHOUT_PAUSE + 1):
        assert len(worker.claim_all()) == 1
        worker.time_out()

    assert worker.claim_all() == []
    test = publish([route], is_test=True)
    assert worker.claim_all() == test
    worker.finish()
    assert len(worker.claim_all()) >= 2


def test_new_events_do_not_wait_for_a_dead_workers_leases_unless_the_limit_says_so():
    free, limited = make_endpoint(window=3), make_endpoint(max_concurrency=3)
    publish([free, limited], 3)
    Worker().claim_all()
    first, _, second, _ = publish([free, limited], 2)
    survivor = Worker()
    assert survivor.claim_all() == []

    pass_time(tuning.STALL_PROBE)

    assert survivor.claim_all() == [first]
    survivor.finish()
    assert survivor.claim_all() == [second]


def test_retry_after_holds_the_queue_but_not_a_test():
    route, worker = make_endpoint(window=2), Worker()
    publish([route], 10)
    worker.claim_all()

    worker.finish(reply=RETRY_AFTER)

    publish([route])
    pass_time(590)
    assert worker.claim_all() == []
    test = publish([route], is_test=True)
    assert worker.claim_all() == test
    worker.finish()
    assert worker.claim_all() == []
    pass_time(11)
    assert len(worker.claim_all()) >= 2


def test_a_new_url_owes_nothing_to_the_old_ones_retry_after(django_capture_on_commit_callbacks):
    route, worker = make_endpoint(max_concurrency=1), Worker()
    _, second = publish([route], 2)
    worker.claim_all()
    worker.finish(reply=RETRY_AFTER)
    assert worker.claim_all() == []

    with django_capture_on_commit_callbacks(execute=True):
        endpoints.start_afresh(Endpoint.objects.get())

    assert worker.claim_all() == [second]


def test_a_raised_limit_applies_at_once():
    route, worker = make_endpoint(max_concurrency=1), Worker()
    publish([route], 9)
    worker.claim_all()

    endpoints.change_limits(Endpoint.objects.get(), max_concurrency=4)

    assert len(worker.claim_all()) == 3


def test_rate_limited_starts_are_spaced_across_workers_and_the_queue_comes_back_in_time():
    publish([make_endpoint(rate_limit=20)], 100)
    first, second = Worker(), Worker()

    first.claim()
    turn = Turn.objects.get()
    Turn.objects.update(due_at=0)
    second.claim()

    starts = sorted(pick.start_at for worker in (first, second) for pick in worker.picks.values())
    assert len(starts) > 1
    assert all(later - earlier > (1 + tuning.PACING_SLACK) / 20 - 1e-6 for earlier, later in pairwise(starts))
    assert starts[0] < turn.due_at < starts[-1]


@pytest.mark.parametrize("late_reply", [Reply(200), REFUSED], ids=["ended", "requeued"])
def test_a_result_is_written_only_under_the_lease_that_sent_it(late_reply):
    ids = publish([make_endpoint()])
    frozen, other = Worker(), Worker()
    frozen.claim_all()
    pass_time(31)
    assert other.claim_all() == ids

    assert frozen.finish(reply=late_reply) == []

    assert (Delivery.objects.get().state, Attempt.objects.get().fault) == ("pending", "local")
    assert other.finish() == ids


def test_our_own_faults_use_no_attempt_and_say_nothing_of_the_receiver():
    publish([make_endpoint(rank=UNPROVEN)])

    for _ in range(MAX_INTERRUPTIONS):
        assert Worker().claim_all()
        pass_time(31)

    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.attempt_count, delivery.attempts.count()) == ("failed", 0, 10)
    assert (QueueHealth.objects.get().rank, EndpointHealth.objects.exists()) == (UNPROVEN, False)


def test_nothing_is_claimed_while_delivery_is_paused_and_all_of_it_afterwards():
    ids, worker, bookmark = publish([make_endpoint()]), Worker(), Bookmark()
    pass_time(60)

    endpoints.pause_delivery()
    assert worker.claim(bookmark) == []
    endpoints.resume_delivery()
    assert worker.claim(bookmark) == ids


def test_a_transaction_that_commits_late_needs_no_sweep(django_capture_on_commit_callbacks):
    route, worker, bookmark = make_endpoint(), Worker(), Bookmark()
    worker.claim(bookmark)

    with django_capture_on_commit_callbacks(execute=True):
        ids = publish([route])
        pass_time(60)
        assert worker.claim(bookmark) == []
        time.sleep(tuning.TURN_MARGIN / 2)

    assert worker.claim(bookmark) == ids


def test_a_sweep_finds_an_entry_whose_turn_was_lost():
    ids, worker = publish([make_endpoint()], 2), Worker()
    Turn.objects.all().delete()
    assert worker.claim_all() == []

    find_strays()

    assert worker.claim_all() == ids


def test_each_of_a_crowd_of_new_queues_gets_one_request_though_a_round_sees_only_a_few():
    for tenant in range(2 * tuning.DOUBTFUL_STARTS):
        publish([make_endpoint(tenant=tenant, rank=UNPROVEN)], 2)
    worker = Worker()

    while worker.claim():
        for pick in worker.picks.values():
            pick.claimed_at -= tuning.DOUBTFUL_PACE

    assert list(worker.by_endpoint().values()) == [1] * 2 * tuning.DOUBTFUL_STARTS


def test_a_test_is_not_paced_with_other_requests_that_may_hang():
    for tenant in range(tuning.DOUBTFUL_STARTS // 2):
        publish([make_endpoint(tenant=tenant, rank=UNPROVEN)], 2)
    [test] = publish([make_endpoint(rank=TIMING_OUT)], is_test=True)

    assert test in Worker().claim()


def test_a_queue_that_the_pace_leaves_out_keeps_its_place():
    for tenant in range(tuning.DOUBTFUL_STARTS // 2):
        publish([make_endpoint(tenant=tenant, rank=UNPROVEN)], 2)
    route = make_endpoint(rank=TIMING_OUT)
    publish([route])
    due_at = Turn.objects.get(queue=route.queue_id).due_at

    assert len(Worker().claim()) == tuning.DOUBTFUL_STARTS
    assert Turn.objects.get(queue=route.queue_id).due_at == due_at
