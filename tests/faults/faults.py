"""The faults. Each strikes a stack under traffic, lasts about `seconds`, and returns once it is mended."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.faults.traffic import ORDERED, UNREACHABLE
from tests.harness.waiting import eventually
from webhooks.db.transactions import Lock

CLAIM_LOCK_HOLDERS = """
SELECT client_port FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND (classid::bigint << 32) + objid::bigint = %s AND granted = %s
  AND datname = current_database()
"""


@dataclass(frozen=True)
class Aftermath:
    # When a request that arrived may have gone unrecorded.
    risky_spans: list
    resumed_after: float


@dataclass(frozen=True)
class Fault:
    strike: Callable
    may_duplicate: bool
    # What callers may get meanwhile, in place of success.
    refusals: frozenset

    def inflict(self, traffic, seconds):
        before, began = traffic.refusals.copy(), time.monotonic()
        self.strike(traffic.stack, traffic, seconds)
        ended = time.monotonic()
        traffic.wait_for_flow()
        assert set(traffic.refusals - before) <= self.refusals, f"callers got {traffic.refusals - before}"
        risky_spans = [(began - lease_of(traffic.stack), ended)] if self.may_duplicate else []
        return Aftermath(risky_spans, time.monotonic() - ended)


FAULTS = {}
EMBEDDED_FAULTS = {}


def fault(*, may_duplicate=False, refusals=(), among=FAULTS):
    def register(strike):
        among[strike.__name__] = Fault(strike, may_duplicate, frozenset(refusals))
        return strike

    return register


def lease_of(stack):
    return float(stack.env.get("WEBHOOK_LEASE", 30))


def interruptions(stack):
    return stack.query("SELECT count(*) FROM webhooks_attempt WHERE fault = 'local'")[0][0]


def _worker_on(stack, port):
    for worker in stack.workers:
        if any(link.laddr.port == port for member in worker.family() for link in member.net_connections()):
            return worker
    return None


def _worker_in_mid_request(stack, traffic):
    """Its request is the ordered subscription's, and stays open until `receiver.release()`."""
    return eventually(lambda: _worker_on(stack, traffic.catch_a_request(ORDERED).sender_port), 90)


@fault()
def nothing(stack, traffic, seconds):
    time.sleep(seconds)


@fault(may_duplicate=True)
def worker_killed_in_mid_request(stack, traffic, seconds):
    worker = _worker_in_mid_request(stack, traffic)
    worker.kill()
    traffic.receiver.release()
    worker.start()


@fault()
def worker_terminated_in_mid_request(stack, traffic, seconds):
    worker = _worker_in_mid_request(stack, traffic)
    _terminate_then_answer(worker, traffic)
    worker.start()


@fault(may_duplicate=True)
def worker_frozen_in_mid_request(stack, traffic, seconds):
    worker, before = _worker_in_mid_request(stack, traffic), interruptions(stack)
    worker.freeze()
    try:
        traffic.receiver.release()
        eventually(lambda: interruptions(stack) > before, 2 * lease_of(stack) + 20, what="a takeover")
        traffic.wait_for_flow()
    finally:
        worker.thaw()


@fault(may_duplicate=True)
def worker_frozen_in_mid_claim(stack, traffic, seconds):
    worker = eventually(lambda: _freeze_the_next_claim(stack), 90, what="a worker to freeze in its claim")
    try:
        time.sleep(lease_of(stack))
        traffic.wait_for_flow()
    finally:
        worker.thaw()


def _freeze_the_next_claim(stack):
    """Makes a claim wait for its lock, and freezes its worker just before it gets that."""
    with stack.postgres.connect(stack.database) as database:

        def ports(*, granted):
            return [port for (port,) in database.execute(CLAIM_LOCK_HOLDERS, [Lock.CLAIM.value, granted])]

        database.execute("SELECT pg_advisory_lock(%s)", [Lock.CLAIM.value])
        port = eventually(lambda: ports(granted=False))[0]
        worker = _worker_on(stack, port)
        assert worker
        worker.freeze()
        database.execute("SELECT pg_advisory_unlock(%s)", [Lock.CLAIM.value])
        if ports(granted=True) == [port]:
            return worker
        worker.thaw()
        return None


@fault(refusals=[UNREACHABLE])
def web_killed(stack, traffic, seconds):
    stack.web.kill()
    stack.web.start()


@fault()
def beat_killed(stack, traffic, seconds):
    stack.beat.kill()
    time.sleep(seconds)
    traffic.wait_for_flow()
    stack.beat.start()


@fault()
def two_beats(stack, traffic, seconds):
    beats = stack.roles["beat"]
    if len(beats) == 1:
        stack.add("beat")
    else:
        beats[1].start()
    second = beats[1]
    eventually(lambda: "beat ready" in second.log(this_run=True), 90, what="the second beat")
    time.sleep(seconds)
    second.kill()


@fault()
def redis_flushed(stack, traffic, seconds):
    for _ in range(10):
        stack.redis.flush()
        time.sleep(seconds / 10)


@fault()
def redis_restarted_empty(stack, traffic, seconds):
    stack.redis.restart(empty=True)


@fault()
def redis_frozen(stack, traffic, seconds):
    stack.redis.freeze()
    try:
        time.sleep(seconds)
        traffic.wait_for_acceptance()
    finally:
        stack.redis.thaw()


@fault()
def redis_down(stack, traffic, seconds):
    stack.redis.process.kill()
    try:
        time.sleep(seconds)
        traffic.wait_for_acceptance()
    finally:
        stack.redis.start()


@fault(may_duplicate=True, refusals=[503])
def postgres_restarted(stack, traffic, seconds):
    refused = traffic.refusals[503]
    stack.postgres.stop()
    try:
        time.sleep(seconds)
        eventually(lambda: traffic.refusals[503] > refused, what="a 503")
    finally:
        stack.postgres.start()


@fault(may_duplicate=True, refusals=[UNREACHABLE], among=EMBEDDED_FAULTS)
def serve_killed(stack, traffic, seconds):
    traffic.catch_a_request(ORDERED)
    stack.process.kill()
    traffic.receiver.release()
    stack.start()


@fault(refusals=[UNREACHABLE], among=EMBEDDED_FAULTS)
def serve_terminated(stack, traffic, seconds):
    traffic.catch_a_request(ORDERED)
    _terminate_then_answer(stack.process, traffic)
    stack.start()


def _terminate_then_answer(process, traffic):
    answer = threading.Timer(0.7, traffic.receiver.release)
    answer.start()
    status = process.terminate()
    answer.join()
    assert status == 0, f"{process.name} ended with status {status}"
