"""What a claim costs as the endpoints with work grow in number: python -m benchmarks.claims"""

import os
import statistics
import time
from importlib import import_module

import django

from tests.harness.stack import Procfile

ENDPOINTS = (5, 200, 1000, 5000, 50_000)
BACKLOG = 500_000
ROUNDS = 60

# The claim reads neither the log nor the endpoints, so they are left out.
SEED = """
TRUNCATE webhooks_queueentry, webhooks_turn, webhooks_queuehealth, webhooks_queue CASCADE;
INSERT INTO webhooks_queue (id, tenant_id, shared_origin, max_concurrency, ordered, first_attempts_in_order,
                            base_window)
SELECT n, n, '', 100, false, false, 2 FROM generate_series(1, {endpoints}) n;
INSERT INTO webhooks_queuehealth (queue_id, current_window, rank, latency_ms, answered_at, next_start_at)
SELECT id, 100, 0, 1, 0, 0 FROM webhooks_queue;
INSERT INTO webhooks_queueentry (delivery_id, queue_id, endpoint_id, event_id, position, due_at, size,
                                 attempt_count, interruptions, is_test, state)
SELECT n, 1 + mod(n, {endpoints}), 1 + mod(n, {endpoints}), n, n, 0, 1024, 0, 0, false, 'ready'
FROM generate_series(1, {backlog}) n;
INSERT INTO webhooks_turn (queue_id, due_at, position, tier) SELECT id, id, 0, 0 FROM webhooks_queue;
"""


def main() -> None:
    print("| Endpoints with work | Round | Claim | Ratio |\n| --- | --- | --- | --- |")
    with Procfile(workers=0, beats=0) as stack:
        os.environ.update(stack.environment(), DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        first = 0.0
        for endpoints in ENDPOINTS:
            stack.query(SEED.format(endpoints=endpoints, backlog=BACKLOG))
            size, seconds = _median_round(stack)
            first = first or seconds
            print(
                f"| {endpoints:,} | {size:.0f} | {seconds * 1000:.1f} ms | {seconds / first:.2f} |",
                flush=True,
            )


def _median_round(stack: Procfile) -> tuple[float, float]:
    """An idle worker's. Nothing is sent: the leased entries are dropped, as if they had succeeded."""
    capacity, choosing, claiming = (
        import_module(f"webhooks.engine.claim.{name}") for name in ("capacity", "choosing", "claiming")
    )
    bookmark, sizes, took = choosing.Bookmark(), [], []
    for _ in range(ROUNDS):
        began = time.monotonic()
        room = capacity.Capacity(1200, [], time.time())
        claimed = claiming.claim(room, bookmark)
        claiming.first_turns(room, bookmark)
        took.append(time.monotonic() - began)
        sizes.append(sum(len(chain.picks) for chain in claimed.chains))
        stack.query("DELETE FROM webhooks_queueentry WHERE state = 'leased'")
    return statistics.median(sizes), statistics.median(took)


if __name__ == "__main__":
    main()
