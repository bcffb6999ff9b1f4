"""A worker's rounds: claim what it has room for, run that as a chord of lanes, and settle it.

The lanes go to the claiming worker's own queue. It has the room for them, and has read their bodies once.
"""

import logging
from collections import Counter, defaultdict

import gevent
from celery import chord
from gevent.lock import Semaphore

from webhooks.broker.app import app
from webhooks.broker.waking import take_turn, wake
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.connections import borrowed_connection
from webhooks.engine import leased_deliveries
from webhooks.engine.claim.claiming import Claim, claim
from webhooks.engine.claim.planning import CHAIN_SECONDS, STALL, Capacity
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.maintenance import cleanup
from webhooks.engine.profiles import profiles
from webhooks.engine.worker.countdowns import Countdowns, tick_of
from webhooks.engine.worker.lanes import Finished, Lane, LaneReport, Step
from webhooks.engine.worker.recorder import Recorder
from webhooks.models import Endpoint

logger = logging.getLogger("hooklane.rounds")

ROUND_REQUESTS = 250
ROUND_BYTES = 8 * 2**20
WORKER_BYTES = 64 * 2**20

# A round has a fixed cost, so under load the next one is left to fill. Each pair is the seconds to wait for
# each delivery of the last round, and the most. The longer wait of the two counts.
LINGERS = ((0.008, 0.025), (0.002, 0.05))
# Where deliveries wait for a limit and not for a round, a long wait would only slow them.
LINGERS_BEHIND = ((0.0001, 0.025),)
# A full worker waits this long before it passes a wake-up on to the others.
PASS_ON_SECONDS = 0.02
LANE_MESSAGE_SECONDS = 2

_UNSENDABLE: dict[str, str] = {
    Endpoint.Status.DISABLED: cleanup.DISABLED,
    Endpoint.Status.DELETED: cleanup.DELETED,
}


class Rounds:
    def __init__(self, queue: str) -> None:
        self.queue = queue
        self.countdowns = Countdowns(queue)
        self.stopping = False
        self._lanes: dict[tuple[int, int], Lane] = {}
        self._recorder = Recorder(self._after_recording)
        self._claiming = Semaphore()
        self._pending_wakes: set[float] = set()
        self._linger = 0.0

    def dispatch(self) -> None:
        with self._claiming:
            take_turn(then_pause=self._linger)
            capacity = self._capacity()
            if self.stopping or capacity.requests <= 0:
                self._wake_after(PASS_ON_SECONDS)
                return
            with borrowed_connection():
                claimed = claim(capacity)
                lanes = self._load(claimed)
            size = sum(lane.requests for lane in lanes.values())
            self._linger = _linger_after(size, is_behind=claimed.is_behind or claimed.left_work)
        if lanes:
            self._start(claimed.lease, lanes)
        if claimed.left_work:
            self._wake_after(0 if lanes else 5 * PASS_ON_SECONDS)
        if claimed.next_paced_start:
            self.countdowns.arm([tick_of(claimed.next_paced_start)])

    def run_lane(self, lease: int, number: int) -> LaneReport | None:
        """A message that comes twice, or too late, finds nothing to do."""
        lane = self._lanes.get((lease, number))
        return lane.run() if lane and not lane.started else None

    def settle(self, lease: int, reports: list[LaneReport]) -> None:
        self.countdowns.arm(tick for report in reports for tick in report["retry_ticks"])
        outcomes: Counter[str] = sum((Counter(report["outcomes"]) for report in reports), Counter())
        logger.debug("round settled", extra={"round": lease, "lanes": len(reports), "outcomes": outcomes})

    def finish(self, *, timeout: float) -> None:
        """At shutdown: waits for the requests in flight, and gives the rest back."""
        self.stopping = True
        with gevent.Timeout(timeout, False), self._claiming:
            _give_back(list(self._lanes.values()))
            while self._lanes:
                gevent.sleep(0.02)

    def _wake_after(self, seconds: float) -> None:
        """One timer for each delay, or every wake-up that a full worker gets would circle for ever."""

        def fire() -> None:
            self._pending_wakes.remove(seconds)
            wake()

        if seconds not in self._pending_wakes:
            self._pending_wakes.add(seconds)
            gevent.spawn_later(seconds, fire)

    def _capacity(self) -> Capacity:
        """Requests beyond a queue's base window get half of the worker, so those that hang leave the rest
        free. Young ones get less, so that queues which keep answering have some left too."""
        most, lanes, now = conf().concurrency, self._lanes.values(), clock.estimate()
        extra = sum(lane.extra_requests for lane in lanes)
        young_extra = sum(lane.extra_requests for lane in lanes if now - lane.claimed_at < STALL)
        held_bytes = sum(lane.bytes for lane in lanes)
        return Capacity(
            requests=min(most - sum(lane.requests for lane in lanes), ROUND_REQUESTS),
            extra_requests=min(most // 2 - extra, most * 2 // 5 - young_extra),
            bytes=min(WORKER_BYTES - held_bytes, ROUND_BYTES),
            extra_bytes=min(WORKER_BYTES * 3 // 4 - held_bytes, ROUND_BYTES),
        )

    def _load(self, claimed: Claim) -> dict[int, Lane]:
        entries = [pick.entry for chain in claimed.chains for pick in chain.picks]
        if not entries:
            return {}
        loaded = leased_deliveries.load(entries, claimed.lease)
        refusals = _refusals(list(loaded.values()))
        chains = defaultdict(list)
        for chain in claimed.chains:
            steps = [
                Step(pick, loaded[pk], refusals.get(pk))
                for pick in chain.picks
                if (pk := pick.entry.delivery_id) in loaded
            ]
            if steps:
                chains[chain.lane].append(steps)
        lanes = {number: Lane(its, claimed.until, self._recorder.add) for number, its in chains.items()}
        self._lanes |= {(claimed.lease, number): lane for number, lane in lanes.items()}
        return lanes

    def _start(self, lease: int, lanes: dict[int, Lane]) -> None:
        gevent.spawn_later(LANE_MESSAGE_SECONDS, _give_back, list(lanes.values()))
        header = [app.signature("hooklane.lane", (lease, number), queue=self.queue) for number in lanes]
        chord(header, app.signature("hooklane.settle", (lease,), queue=self.queue), app=app).apply_async()

    def _after_recording(self, batch: list[Finished]) -> None:
        self._lanes = {key: lane for key, lane in self._lanes.items() if lane.requests}
        if any(finished.frees_slot for finished in batch):
            wake()
        else:
            # Their queues have room again, and the rest of their chains may hang.
            self._wake_after(CHAIN_SECONDS)
        # These may be due before their round's slowest request lets it settle.
        results = (finished.result for finished in batch)
        soon = [
            r.ended_at + r.verdict.delay
            for r in results
            if r.verdict.delay and r.verdict.delay <= conf().timeout
        ]
        if soon:
            gevent.spawn(self.countdowns.arm, map(tick_of, soon))


def _linger_after(size: int, *, is_behind: bool) -> float:
    if size >= ROUND_REQUESTS:
        return 0
    return max(min(size * each, most) for each, most in (LINGERS_BEHIND if is_behind else LINGERS))


def _give_back(lanes: list[Lane]) -> None:
    for lane in lanes:
        lane.give_back()


def _refusals(loaded: list[LeasedDelivery]) -> dict[int, str]:
    refusals = {}
    by_profile = defaultdict(list)
    for delivery in loaded:
        status = delivery.target.status
        if status in _UNSENDABLE and not (delivery.entry.is_test and status == Endpoint.Status.DISABLED):
            refusals[delivery.entry.delivery_id] = _UNSENDABLE[status]
        else:
            by_profile[delivery.target.profile].append(delivery)
    for profile, its_deliveries in by_profile.items():
        refusals |= profiles()[profile].refusals(its_deliveries)
    return refusals
