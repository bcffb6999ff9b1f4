"""Faults that clients bring upon the web server. Other callers must notice nothing."""

import time

from tests.faults.faults import EMBEDDED_FAULTS, fault
from tests.harness import slow_clients


@fault()
@fault(among=EMBEDDED_FAULTS)
def stalled_uploads(stack, traffic, seconds):
    _hold([slow_clients.publish_head(stack) + b"{", slow_clients.HALF_A_LOGIN] * 32, traffic, seconds)


@fault()
@fault(among=EMBEDDED_FAULTS)
def idle_connections(stack, traffic, seconds):
    _hold([slow_clients.SILENCE, slow_clients.HALF_A_HEAD, slow_clients.ONE_CALL] * 700, traffic, seconds)


def _hold(openings, traffic, seconds):
    with slow_clients.connections(traffic.stack, openings):
        time.sleep(seconds)
        traffic.wait_for_flow()
        with traffic.stack.api.with_key(None) as newcomer:
            assert newcomer.get("/healthz", timeout=10).status_code == 200
