"""The faults. Each strikes a stack under traffic, lasts about `seconds`, and returns once it is mended."""

import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.faults.traffic import ORDERED, UNREACHABLE
from tests.harness.servers import find_program
from tests.harness.waiting import eventually

WAITING_CLAIMS = """
SELECT client_port FROM pg_stat_activity
WHERE wait_event_type = 'Lock' AND query LIKE '%OF h SKIP LOCKED%' AND datname = current_database()
"""


@dataclass(frozen=True)
class Recovery:
    # When a request that arrived may have gone unrecorded.
    risky_spans: list
    resumed_after: float


@dataclass(frozen=True)
class Fault:
    strike: Callable
    may_duplicate: bool
    # What callers may get meanwhile, in place of success.
    refusals: frozenset

    @property
    def name(self):
        return self.strike.__name__

    def inflict(self, traffic, seconds):
        before, began = traffic.refusals.copy(), time.monotonic()
        self.strike(traffic.stack, traffic, seconds)
        ended = time.monotonic()
        traffic.wait_for_flow()
        assert set(traffic.refusals - before) <= self.refusals, f"callers got {traffic.refusals - before}"
        risky_spans = [(began - lease_of(traffic.stack), ended)] if self.may_duplicate else []
        return Recovery(risky_spans, time.monotonic() - ended)


def fault(*, may_duplicate=False, refusals=()):
    return lambda strike: Fault(strike, may_duplicate, frozenset(refusals))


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
    """Makes a claim wait at the statement that locks its queues, and freezes its worker there."""
    with stack.postgres.connect(stack.database) as database, database.transaction():
        database.execute("LOCK TABLE webhooks_pause")
        time.sleep(0.1)
        if not (waiting := stack.query(WAITING_CLAIMS)):
            return None
        port = waiting[0][0]
        worker = _worker_on(stack, stack.relay.client_ports[port] if hasattr(stack, "relay") else port)
        worker.freeze()
        return worker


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


@fault(may_duplicate=True, refusals=[503])
def postgres_restarted(stack, traffic, seconds):
    stack.postgres.stop()
    try:
        _wait_until_refused(stack, traffic, seconds)
    finally:
        stack.postgres.start()


@fault(may_duplicate=True, refusals=[503])
def postgres_silent(stack, traffic, seconds):
    """The stack reaches PostgreSQL through `stack.relay`."""
    [(began,)] = stack.query("SELECT now()")
    stack.relay.silence()
    alive = "SELECT count(*) FROM webhooks_heartbeat WHERE role <> 'probe' AND seen_at > %s + interval '1 s'"
    eventually(lambda: stack.query(alive, [began]) == [(len(stack.workers) + 1,)], 45, what="all to resume")


@fault(may_duplicate=True, refusals=[503])
def postgres_read_only(stack, traffic, seconds):
    stack.postgres.set_read_only(True)
    try:
        _wait_until_refused(stack, traffic, seconds)
    finally:
        stack.postgres.set_read_only(False)


def _wait_until_refused(stack, traffic, seconds):
    refused = traffic.refusals[503]
    time.sleep(seconds)
    eventually(lambda: traffic.refusals[503] > refused, what="a 503")
    assert stack.api.get("/readyz").status_code == 503


@fault()
def clocks_wrong(stack, traffic, seconds):
    """A worker is 20 s ahead, and another worker and beat are 120 s behind. They stay so."""
    for process, offset in zip([*stack.workers, stack.beat], ("+20", "-120", "-120"), strict=True):
        process.terminate()
        process.env |= wrong_clock(offset)
        process.start()
    time.sleep(seconds)


def wrong_clock(offset):
    command = [find_program("faketime"), "-m", "-f", offset, "printenv", "LD_PRELOAD"]
    library = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return {
        "LD_PRELOAD": library,
        "FAKETIME": offset,
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "PYTHONPATH": str(Path(__file__).with_name("wrong_clock")),
    }


@fault(may_duplicate=True, refusals=[503])
def disk_refuses_writes(stack, traffic, seconds):
    serve = psutil.Process(stack.process.pid)
    usual = serve.rlimit(psutil.RLIMIT_FSIZE)
    serve.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
    try:
        _wait_until_refused(stack, traffic, seconds)
    finally:
        serve.rlimit(psutil.RLIMIT_FSIZE, usual)


@fault(may_duplicate=True, refusals=[UNREACHABLE])
def serve_killed(stack, traffic, seconds):
    traffic.catch_a_request(ORDERED)
    stack.process.kill()
    traffic.receiver.release()
    stack.start()


@fault(refusals=[UNREACHABLE])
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
