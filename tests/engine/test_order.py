"""Order by key, through the engine's own claim and recording."""

import random
from collections import Counter, defaultdict

import pytest

from tests.engine.by_hand import OK, REFUSED, Worker, make_endpoint, pass_time, publish
from webhooks.engine import endpoints, removal, transitions, tuning
from webhooks.engine.claim.queues import HEALTHY, TIMING_OUT, UNPROVEN
from webhooks.engine.maintenance.cleanup import clean_up
from webhooks.engine.maintenance.strays import find_strays
from webhooks.engine.sql import NewDelivery
from webhooks.models import Delivery, Endpoint, Event, Queue, QueueEntry, Turn

pytestmark = pytest.mark.django_db

LONGEST_DELAY = 43_200


def stuck_key(behind=1):
    """An ordered queue whose first delivery waits for a retry."""
    route, worker = make_endpoint(ordered=True), Worker()
    head, *rest = publish([route], 1 + behind, key="stuck")
    assert worker.claim_all() == [head]
    worker.finish(reply=REFUSED)
    assert worker.claim_all() == []
    return route, worker, head, rest


def test_keys_go_side_by_side_and_events_without_one_share_an_order():
    route, worker = make_endpoint(ordered=True), Worker()
    a, b, none = (publish([route], 2, key=key) for key in ("a", "b", None))

    assert worker.claim_all() == [a[0], b[0], none[0]]
    worker.finish([b[0]])
    assert worker.claim_all() == [b[1]]


def test_keys_mean_nothing_to_a_queue_that_is_not_ordered():
    ids = publish([make_endpoint()], 3, key="a")
    assert Worker().claim_all() == ids


def test_what_waits_behind_a_stuck_key_is_not_read_again():
    route, worker, head, rest = stuck_key(behind=900)

    assert not Turn.objects.exists()
    other = publish([route], key="other")
    assert worker.claim() == other
    worker.finish()
    pass_time(60)
    assert worker.claim_all() == [head]
    worker.finish()
    assert worker.claim_all() == rest[:1]


def test_an_ordered_queue_waits_for_its_head_even_when_that_event_is_full():
    route, worker = make_endpoint(ordered=True, max_concurrency=1), Worker()
    earlier = publish([route])
    worker.claim_all()
    publish([*(make_endpoint() for _ in range(5)), route])
    publish([route])
    worker.claim_all()

    worker.finish(earlier)

    assert worker.claim_all() == []


def test_tests_and_replays_pass_a_delivery_that_waits_but_still_go_one_at_a_time():
    route, worker = make_endpoint(ordered=True), Worker()
    publish([route], 2)
    worker.claim_all()
    worker.finish(reply=REFUSED)
    again = [NewDelivery(event.pk, event.type, 2, *route) for event in Event.objects.all()]
    replays = transitions.enqueue(again, priority=transitions.Priority.REPLAY)
    tests = publish([route], is_test=True)

    for pk in (*tests, *replays):
        assert worker.claim_all() == [pk]
        worker.finish()
    assert worker.claim_all() == []


def test_in_a_shared_queue_each_endpoint_has_one_first_attempt_at_a_time_and_a_retry_holds_nothing():
    one = make_endpoint(shared_origin="origin", first_attempts_in_order=True)
    other, worker = make_endpoint(queue_id=one.queue_id), Worker()
    (first, second, third), [others] = publish([one], 3), publish([other])

    assert worker.claim_all() == [first, others]
    worker.finish(reply=REFUSED)
    assert worker.claim_all() == [second]
    worker.finish()
    pass_time(60)
    assert worker.claim_all() == [first, third, others]


def test_ordering_a_queue_applies_to_its_backlog_and_ending_that_frees_what_was_held():
    route, worker = make_endpoint(), Worker()
    head, *rest = publish([route], 4)

    endpoints.change_limits(Endpoint.objects.get(), ordered=True)
    assert worker.claim_all() == [head]
    worker.finish(reply=REFUSED)
    endpoints.change_limits(Endpoint.objects.get(), ordered=False)
    while clean_up():
        pass

    assert worker.claim_all() == rest


def test_removing_a_delivery_lets_the_next_of_its_key_go():
    _, worker, head, rest = stuck_key()
    removal.remove_deliveries([head])
    assert worker.claim_all() == rest


def test_disabling_fails_what_is_held_too():
    stuck_key(behind=3)

    endpoints.disable(Endpoint.objects.all())
    while clean_up():
        pass

    assert Counter(Delivery.objects.values_list("state", flat=True)) == {"failed": 4}


def test_a_sweep_finds_an_entry_that_is_held_behind_nothing():
    _, worker, head, rest = stuck_key()
    QueueEntry.objects.filter(pk=head).delete()

    find_strays()

    assert worker.claim_all() == rest


@pytest.mark.parametrize("seed", range(12))
def test_whatever_happens_no_limit_or_order_is_broken_and_everything_ends(seed):
    chance = random.Random(seed)
    routes = [
        make_endpoint(
            tenant=chance.randint(1, 3),
            rank=chance.choice([HEALTHY, HEALTHY, UNPROVEN, TIMING_OUT]),
            latency_ms=chance.choice([1, 500]),
            max_concurrency=chance.randint(1, 6),
            ordered=chance.random() < 0.4,
        )
        for _ in range(chance.randint(2, 9))
    ]
    queues = {queue.pk: queue for queue in Queue.objects.all()}
    workers = [Worker(chance.choice([3, 12, 1200])) for _ in range(2)]
    in_order = defaultdict(list)

    def check(worker, taken):
        everything = [(one.lanes[pk], pick) for one in workers for pk, pick in one.picks.items()]
        slots = Counter(event for event, _ in {(pick.entry.event_id, lane) for lane, pick in everything})
        assert max(slots.values(), default=0) <= tuning.LANES
        assert len(worker.picks) <= worker.concurrency
        for queue_id, count in Counter(pick.entry.queue_id for _, pick in everything).items():
            assert count <= queues[queue_id].max_concurrency
        unfinished = set(QueueEntry.objects.values_list("pk", flat=True))
        for ids in in_order.values():
            assert set(taken).isdisjoint([pk for pk in ids if pk in unfinished][1:])

    for _ in range(60):
        worker, step = chance.choice(workers), chance.random()
        if step < 0.25:
            key, chosen = (
                chance.choice([None, "a", "b"]),
                chance.sample(routes, chance.randint(2, len(routes))),
            )
            for route, pk in zip(chosen, publish(chosen, key=key), strict=True):
                if queues[route.queue_id].ordered:
                    in_order[route, key].append(pk)
        elif step < 0.65:
            check(worker, worker.claim())
        elif step < 0.92:
            some = [pk for pk in worker.picks if chance.random() < 0.6]
            worker.finish(some, chance.choice([OK, OK, REFUSED]))
        else:
            # Both workers die.
            workers = [Worker(worker.concurrency) for worker in workers]
            pass_time(100)

    for worker in workers:
        worker.finish()
    pass_time(LONGEST_DELAY)
    # From here on no time passes, so a wake-up that is missing leaves something behind.
    workers = [worker := Worker()]
    while taken := worker.claim_all():
        check(worker, taken)
        worker.finish()
    assert not QueueEntry.objects.exists()
