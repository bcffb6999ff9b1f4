"""Faults of Redis: it forgets, is away, or answers a ping and takes no message."""

import time

from tests.faults.faults import fault
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.servers import Redis
from tests.harness.waiting import eventually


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


def wait_for_broker(stack, state):
    def is_reported():
        report = stack.api.get("/readyz").json()
        return report["broker"] == state and (state == "ok" or report["status"] == "degraded")

    eventually(is_reported, what=f"/readyz to call the broker {state}")


def _endure(stack, traffic, seconds, state):
    wait_for_broker(stack, state)
    assert "hooklane_broker_up 0.0" in stack.api.get("/metrics").text
    time.sleep(seconds)
    traffic.wait_for_acceptance()


@fault()
def redis_demoted(stack, traffic, seconds):
    with Redis() as primary:
        stack.redis.client.replicaof(LOOPBACK, primary.port)
        try:
            _endure(stack, traffic, seconds, "read-only")
        finally:
            stack.redis.client.replicaof("NO", "ONE")
    wait_for_broker(stack, "ok")


@fault()
def redis_replaced(stack, traffic, seconds):
    """A new primary takes over the address, and the open connections stay with the old one, now a replica."""
    old = stack.redis
    try:
        with Redis() as new:
            old.client.replicaof(LOOPBACK, new.port)
            _endure(stack, traffic, seconds, "read-only")
            old.client.config_set("port", free_port())
            new.client.config_set("port", old.port)
            wait_for_broker(stack, "ok")
            traffic.wait_for_flow()
            [(now,)] = stack.query("SELECT now()")
            swept = "SELECT 1 FROM webhooks_heartbeat WHERE role = 'beat' AND seen_at > %s"
            eventually(lambda: stack.query(swept, [now]), what="a sweep through the new primary")
    finally:
        old.restart(empty=True)


@fault()
def redis_full(stack, traffic, seconds):
    stack.redis.client.config_set("maxmemory", 1)
    try:
        _endure(stack, traffic, seconds, "full")
    finally:
        stack.redis.client.config_set("maxmemory", 0)
    wait_for_broker(stack, "ok")
