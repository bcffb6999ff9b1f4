"""A lane sends its chains side by side, and each chain's deliveries one at a time."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import TypedDict

import gevent
from gevent.event import Event
from msgspec import Struct

from webhooks.conf import conf
from webhooks.db import clock
from webhooks.engine.claim.queues import Pick
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.profiles import profiles
from webhooks.engine.tuning import CHAIN_SECONDS, PACING_SLACK
from webhooks.engine.verdicts import EXPIRED_LEASE, REFUSAL, RETURN, Outcome, Result, Verdict, judge
from webhooks.engine.worker.countdowns import tick_of
from webhooks.transport import client
from webhooks.transport.reply import Fault, Reply

logger = logging.getLogger("hooklane.lanes")

NOT_SENT = Reply(None)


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
            gevent.spawn_raw(self._send_chain, chain)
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
        if start_at is not None:
            gevent.sleep(start_at - clock.estimate())
        now = clock.estimate()
        if now + timeout > self.until or (start_at is not None and now > start_at + PACING_SLACK):
            return _returned(step)
        reply = _send(delivery, now, timeout)
        ended_at = clock.estimate()
        if reply.fault and ended_at > self.until:
            # Only a worker that was frozen gets here, and that is not the receiver's fault.
            reply = EXPIRED_LEASE
        return Result(delivery, reply, judge(delivery, reply), ended_at)


def _returned(step: Step) -> Result:
    return Result(step.delivery, NOT_SENT, RETURN, clock.estimate())


def _send(delivery: LeasedDelivery, now: float, timeout: float) -> Reply:
    target = delivery.target
    if target.obstacle:
        return Reply(None, fault=Fault.LOCAL, error=f"Not sent. {target.obstacle}")
    try:
        headers, body = profiles()[target.profile].request(delivery, target.credentials, now)
        return client.post(target.url, headers, body, timeout=timeout, hidden=target.never_logged)
    except Exception as error:
        logger.exception("could not send", extra={"delivery_id": delivery.entry.delivery_id})
        return Reply(
            None, fault=Fault.LOCAL, error=f"Interrupted by an internal error ({type(error).__name__})"
        )
