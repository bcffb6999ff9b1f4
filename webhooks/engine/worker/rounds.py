"""A worker's rounds: claim what it has room for, run that as a chord of lanes, and settle it.

The lanes go to the claiming worker's own queue. It has the room for them, and has read their bodies once.
"""

import logging
import time
from collections import Counter, defaultdict, deque

import gevent
from celery import chord
from gevent.lock import Semaphore

from webhooks.broker.app import BROKER_ERRORS, app
from webhooks.broker.waking import take_turn, wake
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.engine import leased_deliveries, preparing, tuning
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.choosing import TIERS, Bookmark, room_for
from webhooks.engine.claim.claiming import Claim, claim, first_turns
from webhooks.engine.claim.queues import HEALTHY
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.worker.alarm import Alarm
from webhooks.engine.worker.countdowns import Countdowns, tick_of
from webhooks.engine.worker.lanes import Finished, Lane, LaneReport, Step
from webhooks.engine.worker.recorder import Recorder

logger = logging.getLogger("hooklane.rounds")


class Rounds:
    def __init__(self, queue: str) -> None:
        self.queue = queue
        self.countdowns = Countdowns(queue)
        self.stopping = False
        self._lanes: dict[tuple[int, int], Lane] = {}
        self._recorder = Recorder(self._after_recording)
        self._claiming = Semaphore()
        self._bookmark = Bookmark()
        self._alarm = Alarm(wake)
        self._linger = 0.0
        self._claimed_at = 0.0
        self._locked_wait = 0.0
        # Whether a turn was due that this worker had no room for.
        self._left_work = False
        self._wants_own_claim = False
        # When queues that were not known to be healthy have answered.
        self._doubtful_answers: deque[float] = deque(maxlen=conf().concurrency)

    def dispatch(self) -> None:
        """For a wake-up, which may have come to any worker."""
        with self._claiming:
            take_turn(then_pause=self._linger)
            self._round()

    def look_back(self) -> None:
        self._bookmark.look_back()
        self._claim_soon()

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

    def _claim_soon(self) -> None:
        """For work that this worker has just made room for, and so needs no message to find."""
        if not self._wants_own_claim:
            self._wants_own_claim = True
            gevent.spawn(self._claim_own)

    def _claim_own(self) -> None:
        with self._claiming:
            gevent.sleep(max(self._claimed_at + self._linger - time.monotonic(), 0))
            self._wants_own_claim = False
            try:
                self._round()
            except (*UNAVAILABLE, *BROKER_ERRORS) as error:
                logger.warning("a claim is left to the next sweep: %s", error)

    def _round(self) -> None:
        began_at = clock.estimate()
        capacity = self._capacity(began_at)
        if self.stopping or capacity.requests <= 0:
            self._left_work = True
            self._alarm.set(tuning.PASS_ON)
            return
        self._claimed_at = time.monotonic()
        is_open = {tier: room_for(tier, capacity) > 0 for tier in TIERS}
        closed_for = tuning.DOUBTFUL_PACE if capacity.doubtful_starts <= 0 else tuning.PASS_ON_DOUBTFUL
        with borrowed_connection():
            claimed = claim(capacity, self._bookmark)
            lanes = self._load(claimed)
            if lanes:
                self._start(claimed.lease, lanes)
            turns = first_turns(capacity, self._bookmark)
        now = clock.estimate()
        # A turn that came during the claim has a wake-up of its own.
        self._left_work = capacity.requests <= 0 or any(due_at < began_at for due_at in turns.values())
        is_due = any(is_open[tier] and turns[tier] <= now for tier in turns)
        size = sum(pick.rank == HEALTHY for chain in claimed.chains for pick in chain.picks)
        self._linger = _linger_after(size, is_behind=claimed.is_behind)
        # Where a turn is due and yet nothing was visited, another worker has its queue.
        shortest, longest = tuning.LOCKED_WAITS
        is_locked_out = is_due and not claimed.visits
        self._locked_wait = min(max(2 * self._locked_wait, shortest), longest) if is_locked_out else 0
        for tier, due_at in turns.items():
            self._alarm.set(max(due_at - now, self._locked_wait if is_open[tier] else closed_for))

    def _capacity(self, now: float) -> Capacity:
        in_flight = (pick for lane in self._lanes.values() for pick in lane.picks.values())
        while self._doubtful_answers and self._doubtful_answers[0] < now - tuning.DOUBTFUL_MEMORY:
            self._doubtful_answers.popleft()
        return Capacity(conf().concurrency, in_flight, now, answers=len(self._doubtful_answers))

    def _load(self, claimed: Claim) -> dict[int, Lane]:
        entries = [pick.entry for chain in claimed.chains for pick in chain.picks]
        if not entries:
            return {}
        loaded = leased_deliveries.load(entries, claimed.lease)
        refusals = preparing.refusals(loaded.values())
        chains = defaultdict(list)
        for chain in claimed.chains:
            steps = [
                Step(pick, loaded[pk], refusals.get(pk), _held_until(loaded[pk], claimed))
                for pick in chain.picks
                if (pk := pick.entry.delivery_id) in loaded
            ]
            if steps:
                chains[chain.lane].append(steps)
        lanes = {number: Lane(its, claimed.until, self._recorder.add) for number, its in chains.items()}
        self._lanes |= {(claimed.lease, number): lane for number, lane in lanes.items()}
        return lanes

    def _start(self, lease: int, lanes: dict[int, Lane]) -> None:
        gevent.spawn_later(tuning.LANE_MESSAGE_PATIENCE, _give_back, list(lanes.values()))
        header = [app.signature("hooklane.lane", (lease, number), queue=self.queue) for number in lanes]
        chord(header, app.signature("hooklane.settle", (lease,), queue=self.queue), app=app).apply_async()

    def _after_recording(self, batch: list[Finished], made_work: bool) -> None:
        self._lanes = {key: lane for key, lane in self._lanes.items() if lane.picks}
        self._doubtful_answers += (
            one.result.ended_at for one in batch if one.pick.rank != HEALTHY and one.result.reply.status
        )
        if self.stopping:
            wake()
        elif made_work or self._left_work:
            self._claim_soon()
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
    if size >= tuning.ROUND_REQUESTS:
        return 0
    return max(
        min(size * each, most) for each, most in (tuning.LINGERS_BEHIND if is_behind else tuning.LINGERS)
    )


def _held_until(delivery: LeasedDelivery, claimed: Claim) -> float:
    url, until = claimed.held_urls.get(delivery.entry.queue_id, (0, 0))
    return until if until and delivery.entry.position > 0 and url == delivery.target.url_digest else 0


def _give_back(lanes: list[Lane]) -> None:
    for lane in lanes:
        lane.give_back()
