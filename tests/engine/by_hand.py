"""The engine's own claim and recording on a real database, with the test in the place of a worker."""

from collections import Counter

from django.db.models import F

from webhooks.db import clock
from webhooks.engine import leased_deliveries, transitions
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.choosing import Bookmark
from webhooks.engine.claim.claiming import claim, first_turns
from webhooks.engine.claim.queues import HEALTHY
from webhooks.engine.maintenance import sweep
from webhooks.engine.publishing import Outgoing, Route, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.engine.verdicts import Result, judge
from webhooks.models import Endpoint, Queue, QueueEntry, QueueHealth, TaskWebhook, Turn
from webhooks.transport.reply import Fault, Reply

OK, REFUSED = Reply(200, duration_ms=500), Reply(500, duration_ms=500)
# Too slow to be chained, so that every request takes a slot of its own.
SLOW_MS = 500
HEALTH_TIMES = ("answered_at", "timed_out_at", "next_start_at", "held_until", "leases_from")


def make_endpoint(*, tenant=1, rank=HEALTHY, window=100, latency_ms=SLOW_MS, queue_id=None, **limits):
    if queue_id is None:
        queue_id = Queue.objects.create(tenant_id=tenant, **limits).pk
        window = window if rank == HEALTHY else F("current_window")
        QueueHealth.objects.filter(pk=queue_id).update(
            rank=rank, current_window=window, latency_ms=latency_ms
        )
    endpoint = Endpoint.objects.create(
        profile=TaskWebhook.PROFILE, tenant_id=tenant, queue_id=queue_id, masked_url="http://127.0.0.1:9/"
    )
    return Route(endpoint.pk, queue_id, tenant, endpoint.profile)


def publish(routes, count=1, *, key=None, size=2, is_test=False):
    """Returns the deliveries' ids."""
    events = [NewEvent(new_event_id(), "type", "task:1", None, b"0" * size, key) for _ in range(count)]
    return [
        pk for _, ids in store([Outgoing(event, routes) for event in events], is_test=is_test) for pk in ids
    ]


def pass_time(seconds):
    """Backdates all that the claim reads, and then sweeps."""
    QueueEntry.objects.update(due_at=F("due_at") - seconds)
    Turn.objects.update(due_at=F("due_at") - seconds)
    QueueHealth.objects.update(**{name: F(name) - seconds for name in HEALTH_TIMES})
    sweep.expire_leases()
    transitions.release_due()


class Worker:
    def __init__(self, concurrency=1200):
        self.concurrency = concurrency
        # By delivery id.
        self.picks, self.deliveries, self.lanes = {}, {}, {}

    def claim(self, bookmark=None):
        """One round. Returns the ids of its deliveries. Without a bookmark it looks back, as a sweep does."""
        capacity = Capacity(self.concurrency, self.picks.values(), clock.unix_time())
        self.last = claim(capacity, bookmark or Bookmark())
        if bookmark:
            first_turns(capacity, bookmark)
        picks = {pick.entry.delivery_id: pick for chain in self.last.chains for pick in chain.picks}
        for chain in self.last.chains:
            self.lanes |= {pick.entry.delivery_id: (self.last.lease, chain.lane) for pick in chain.picks}
        self.picks |= picks
        self.deliveries |= leased_deliveries.load([pick.entry for pick in picks.values()], self.last.lease)
        return sorted(picks)

    def claim_all(self):
        """Rounds until one visits no queue."""
        taken = self.claim()
        for _ in range(200):
            if not self.last.visits:
                return sorted(taken)
            taken += self.claim()
        raise AssertionError("the claims go on for ever")

    def finish(self, ids=None, reply=OK):
        """Returns the ids of those that were recorded."""
        ids = list(self.picks) if ids is None else ids
        finished = [self.deliveries.pop(pk) for pk in ids if self.picks.pop(pk)]
        results = [Result(one, reply, judge(one, reply), clock.unix_time()) for one in finished]
        return [result.delivery.entry.delivery_id for result in transitions.record(results).results]

    def time_out(self, ids=None):
        pass_time(10)
        return self.finish(ids, Reply(None, fault=Fault.TIMEOUT, error="timed out", duration_ms=9_999))

    def by_endpoint(self):
        return Counter(pick.entry.endpoint_id for pick in self.picks.values())
