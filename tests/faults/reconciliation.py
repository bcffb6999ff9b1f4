"""What was accepted, against what arrived, against what the log says."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from uuid import UUID

from tests.faults.traffic import ORDERED, is_turned_away
from tests.harness.waiting import eventually

LOG = """
SELECT endpoint.masked_url, endpoint.profile, CAST(event.uuid AS text), delivery.state,
       delivery.attempt_count, delivery.interruptions,
       (SELECT count(*) FROM webhooks_attempt WHERE delivery_id = delivery.id),
       (SELECT count(response_status) FROM webhooks_attempt WHERE delivery_id = delivery.id)
FROM webhooks_delivery AS delivery
JOIN webhooks_endpoint AS endpoint ON endpoint.id = delivery.endpoint_id
JOIN webhooks_event AS event ON event.id = delivery.event_id
WHERE endpoint.masked_url LIKE %s
"""
UNFINISHED = """
SELECT count(*) FROM webhooks_queueentry
WHERE endpoint_id IN (SELECT id FROM webhooks_endpoint WHERE masked_url LIKE %s)
"""


@dataclass(frozen=True)
class Balance:
    deliveries: int
    requests: int
    interrupted: int
    duplicates: int


def reconcile(traffic, risky_spans, *, patience=60):
    """Stops the traffic and lets it drain. Only a request that first arrived in one of `risky_spans` of the
    monotonic clock may come twice, and only as often as the log says that it was interrupted."""
    traffic.stop()
    stack, ours = traffic.stack, [traffic.receiver.url("/%")]
    eventually(lambda: stack.query(UNFINISHED, ours) == [(0,)], patience, what="every delivery to finish")

    arrivals = defaultdict(list)
    for request in traffic.receiver.requests():
        arrivals[request.path, request.event_id].append(request)
    log = [
        ((url.removeprefix(traffic.receiver.origin), str(UUID(uuid)) if profile == "app" else None), *rest)
        for url, profile, uuid, *rest in stack.query(LOG, ours)
    ]
    _require_same("logged", Counter(key for key, *_ in log), Counter(traffic.accepted))
    _require_same("arrived", Counter(arrivals.keys()), Counter(traffic.accepted))

    interrupted = duplicates = 0
    for key, state, attempts, interruptions, entries, answers in log:
        requests = arrivals[key]
        assert state == "succeeded", f"{key} ended as {state}"
        assert entries == attempts + interruptions, f"{key} has {entries} entries in its log"
        assert answers <= len(requests) <= entries, f"{key} came {len(requests)} times, with {entries} logged"
        assert len({request.body for request in requests}) == 1, f"{key} changed its body"
        repeats = max(len(requests) - attempts, 0)
        at_risk = sum(any(a <= request.arrived <= b for a, b in risky_spans) for request in requests)
        assert repeats <= at_risk, f"{key} was repeated, though no fault caught it in flight"
        interrupted += interruptions
        duplicates += repeats
    _require_order(traffic)
    return Balance(len(log), sum(map(len, arrivals.values())), interrupted, duplicates)


def _require_same(what, found, accepted):
    missing, extra = list(accepted - found), list(found - accepted)
    assert not missing, f"{len(missing)} were accepted and never {what}, such as {missing[0]}"
    assert not extra, f"{len(extra)} {what} that were never accepted, such as {extra[0]}"


def _require_order(traffic):
    """Apart from duplicates, nothing arrives before all of its key that preceded it has been taken."""
    taken, arrived, published = set(), defaultdict(list), defaultdict(list)
    for request in traffic.receiver.requests(ORDERED):
        if request.event_id not in taken:
            arrived[traffic.keys[request.event_id]].append(request.event_id)
        if not is_turned_away(request):
            taken.add(request.event_id)
    for event_id, key in traffic.keys.items():
        published[key].append(event_id)
    for key, its_events in published.items():
        assert [event_id for event_id, _ in groupby(arrived[key])] == its_events, f"{key} lost its order"
