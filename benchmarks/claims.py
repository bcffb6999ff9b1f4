"""The ceiling that the serialised claim sets for any number of workers: python -m benchmarks.claims"""

import os
import statistics
import time
from importlib import import_module

import django

from benchmarks.service import Service
from benchmarks.sink import Sink
from tests.harness.stack import Procfile

BACKLOG = 100_000
ROUNDS = 40
WIDE_OPEN = "UPDATE webhooks_queuehealth SET current_window = 100, rank = 0"


def main() -> None:
    print("| Endpoints with work | Round | Claim | Deliveries a second |\n| --- | --- | --- | --- |")
    with Sink() as sink, Procfile(workers=0, beats=0) as stack:
        os.environ.update(stack.environment(), DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        service = Service(stack, sink)
        for endpoints in (5, 200, 1000, 5000):
            stack.query("TRUNCATE webhooks_queueentry")
            service.publish_many(service.add_apps(endpoints, 1), BACKLOG // endpoints)
            stack.query(WIDE_OPEN)
            size, seconds = map(
                statistics.median, zip(*(_one_round(stack) for _ in range(ROUNDS)), strict=True)
            )
            print(
                f"| {endpoints:,} | {size:.0f} | {seconds * 1000:.1f} ms | {size / seconds:,.0f} |",
                flush=True,
            )


def _one_round(stack: Procfile) -> tuple[int, float]:
    """A worker's full room. Nothing is sent: the leased entries are dropped, as if they had succeeded."""
    claiming, rounds = (
        import_module(f"webhooks.engine.{name}") for name in ("claim.claiming", "worker.rounds")
    )
    room = claiming.Capacity(
        rounds.ROUND_REQUESTS, rounds.ROUND_REQUESTS, rounds.ROUND_BYTES, rounds.ROUND_BYTES
    )
    began = time.monotonic()
    claimed = claiming.claim(room)
    seconds = time.monotonic() - began
    stack.query("DELETE FROM webhooks_queueentry WHERE state = 'leased'")
    return sum(len(chain.picks) for chain in claimed.chains), seconds


if __name__ == "__main__":
    main()
