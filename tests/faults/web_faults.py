"""Faults that clients bring upon the web server. Other callers must notice nothing."""

import json
import time

from tests.faults.faults import fault
from tests.harness import slow_clients
from tests.harness.api import EVENT_TYPE

MOST_MEMORY_BYTES = 400e6


@fault()
def stalled_uploads(stack, traffic, seconds):
    _hold([slow_clients.publish_head(stack) + b"{", slow_clients.HALF_A_LOGIN] * 32, traffic, seconds)


@fault()
def idle_connections(stack, traffic, seconds):
    _hold([slow_clients.SILENCE, slow_clients.HALF_A_HEAD, slow_clients.ONE_CALL] * 700, traffic, seconds)


@fault()
def large_batches(stack, traffic, seconds):
    """Of 16 MB, one at a time."""
    event = {"type": EVENT_TYPE, "clientId": stack.api.make_app().client_id, "data": "x" * 16_000}
    batch = json.dumps({"events": [event] * 1000}).encode()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert stack.api.post("/api/events/batch", data=batch).status_code == 202
        assert stack.web.memory_bytes() < MOST_MEMORY_BYTES


def _hold(openings, traffic, seconds):
    with slow_clients.connections(traffic.stack, openings):
        time.sleep(seconds)
        traffic.wait_for_flow()
        with traffic.stack.api.with_key(None) as newcomer:
            assert newcomer.get("/healthz", timeout=10).status_code == 200
