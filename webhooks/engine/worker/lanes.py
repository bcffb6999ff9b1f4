"""A lane sends its chains side by side, and each chain's deliveries one at a time."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TypedDict

import gevent
from gevent.event import Event
from msgspec import Struct

from webhooks.conf import conf
from webhooks.db import clock
from webhooks.engine import preparing, sent_requests
from webhooks.engine.claim.queues import Pick
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.tuning import CHAIN_SECONDS, GROWN_BYTES, LARGE_BODY, NO_ROOM_PAUSE, PACING_SLACK
from webhooks.engine.verdicts import EXPIRED_LEASE, REFUSAL, RETURN, Outcome, Result, Verdict, judge
from webhooks.engine.worker.countdowns import tick_of
from webhooks.engine.worker.spawning import spawn
from webhooks.transport import authenticated
from webhooks.transport.reply import Reply

NOT_SENT = Reply(None)

# Of the bodies in flight that are much larger than their events, which is all that the claim counted.
_grown_bytes = 0


class Step(Struct):
    pick: Pick
    delivery: LeasedDelivery
    refusal: str | None
    # The end of its URL's Retry-After.
    held_until: float


class LaneReport(TypedDict):
    outcomes: dict[str, int]
    retry_ticks: list[int]


class Finished(Struct):
    lane: "Lane"
    pick: Pick
    result: Result


class Lane:
    def __init__(self, chains: list[list[Step]], until: float, finish: Callable[[Finished], None]) -> None:
        self.until = until
        self.started = False
        self._chains = chains
        self._finish = finish
        self._done = Event()
        self._outcomes: Counter[str] = Counter()
        self._retry_ticks: set[int] = set()

        # What it takes of the worker's room, until each result is recorded.
        self.picks = {step.pick.entry.delivery_id: step.pick for chain in chains for step in chain}
        self.unfinished = len(self.picks)

    def run(self) -> LaneReport:
        self.started = True
        # The chains are let go, so that a request that hangs doesn't keep the others' bodies in memory.
        chains, self._chains = self._chains, []
        for chain in chains:
            spawn(partial(self._send_chain, chain))
        chains.clear()
        self._done.wait()
        return {"outcomes": dict(self._outcomes), "retry_ticks": list(self._retry_ticks)}

    def give_back(self) -> None:
        """For a lane whose message never came."""
        if not self.started:
            self.started = True
            for chain in self._chains:
                for step in chain:
                    self._hand_in(step, _returned(step))

    def release(self, finished: Finished, *, recorded: bool) -> None:
        verdict = finished.result.verdict
        del self.picks[finished.pick.entry.delivery_id]
        self._outcomes[verdict.outcome if recorded else "fenced"] += 1
        if recorded and verdict.delay:
            self._retry_ticks.add(tick_of(finished.result.ended_at + verdict.delay))
        if not self.picks:
            self._done.set()

    def _send_chain(self, chain: list[Step]) -> None:
        give_up_at = clock.estimate() + CHAIN_SECONDS
        timer = gevent.spawn_later(CHAIN_SECONDS, self._return_rest, chain) if len(chain) > 1 else None
        while chain:
            step = chain.pop(0)
            result = self._attempt(step)
            if result.ended_at > give_up_at:
                self._return_rest(chain)
            self._hand_in(step, result, frees_slot=not chain)
        if timer:
            timer.kill(block=False)

    def _return_rest(self, chain: list[Step]) -> None:
        while chain:
            step = chain.pop()
            self._hand_in(step, _returned(step), frees_slot=False)

    def _hand_in(self, step: Step, result: Result, *, frees_slot: bool = True) -> None:
        self.unfinished -= 1
        result.frees_slot = frees_slot
        self._finish(Finished(self, step.pick, result))

    def _attempt(self, step: Step) -> Result:
        delivery, start_at, timeout = step.delivery, step.pick.start_at, conf().timeout
        if step.refusal:
            return Result(delivery, Reply(None, error=step.refusal), REFUSAL, clock.estimate())
        if step.held_until and (wait := step.held_until - clock.estimate()) > 0:
            return Result(delivery, NOT_SENT, Verdict(Outcome.RETURNED, wait), clock.estimate())
        if not (delivery.target.url or delivery.target.obstacle):
            # It has turned to pull since the claim.
            return _returned(step)
        if start_at is not None:
            gevent.sleep(start_at - clock.estimate())
        now = clock.estimate()
        if now + timeout > self.until or (start_at is not None and now > start_at + PACING_SLACK):
            return _returned(step)
        if (reply := _send(delivery, now, timeout)) is None:
            return Result(delivery, NOT_SENT, Verdict(Outcome.RETURNED, NO_ROOM_PAUSE), now)
        ended_at = clock.estimate()
        if reply.fault and ended_at > self.until:
            # Only a worker that was frozen gets here, and that is not the receiver's fault.
            reply = EXPIRED_LEASE
        return Result(delivery, reply, judge(delivery, reply), ended_at)


def _returned(step: Step) -> Result:
    return Result(step.delivery, NOT_SENT, RETURN, clock.estimate())


def _send(delivery: LeasedDelivery, now: float, timeout: float) -> Reply | None:
    """None where the worker has no room for its body."""
    global _grown_bytes
    request, target = preparing.request_of(delivery, now), delivery.target
    if isinstance(request, Reply):
        return request
    grown = size if (size := len(request[1])) > delivery.entry.size + LARGE_BODY else 0
    if grown and _grown_bytes + grown > GROWN_BYTES:
        return None
    _grown_bytes += grown
    try:
        reply = authenticated.post(
            target.url,
            *request,
            timeout=timeout,
            hidden=target.never_logged,
            auth=target.credentials.auth,
            tls=target.credentials.tls,
            owner=target.id,
        )
        reply.request = sent_requests.for_the_log(target, request[0])
        return reply
    except Exception as error:
        return preparing.internal_error(delivery, error)
    finally:
        _grown_bytes -= grown
