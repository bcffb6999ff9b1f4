"""How fast a worker prunes a seeded history: python -m benchmarks.retention"""

import argparse
import time

from benchmarks.measuring import require
from benchmarks.seed import SUBSCRIPTIONS_EACH, seed
from tests.harness.receiver import Receiver
from tests.harness.stack import Procfile
from tests.harness.waiting import eventually

OLD = "created_at < now() - interval '1 day 1 hour'"
# The seed gives each event five deliveries in a row. This keeps as many as are asked for.
THIN_OUT = """
WITH dropped AS (
    DELETE FROM webhooks_delivery WHERE state <> 'retrying' AND id %% %s >= %s RETURNING id
) DELETE FROM webhooks_attempt USING dropped WHERE delivery_id = dropped.id
"""


def measure(events: int, subscribers: int) -> str:
    with Receiver() as receiver, Procfile(workers=0, env={"WEBHOOK_RETENTION_DAYS": 1}) as stack:

        def number(sql: str) -> int:
            return int(stack.query(sql)[0][0])

        seed(stack, receiver.origin, finished=events * SUBSCRIPTIONS_EACH, waiting=1000)
        stack.query(THIN_OUT, [SUBSCRIPTIONS_EACH, subscribers])
        stack.query("VACUUM ANALYZE")
        last = number(f"SELECT max(id) FROM webhooks_event WHERE {OLD}")
        old_events = number(f"SELECT count(*) FROM webhooks_event WHERE id <= {last}")
        old_deliveries = number(f"SELECT count(*) FROM webhooks_delivery WHERE event_id <= {last}")

        def has_passed(event_id: int) -> bool:
            return not stack.query("SELECT 1 FROM webhooks_event WHERE id = %s", [event_id])

        first = number("SELECT min(id) FROM webhooks_event")
        worker = stack.add("worker")
        eventually(lambda: has_passed(first), what="pruning to begin")
        began, cpu = time.monotonic(), worker.cpu_seconds()
        eventually(lambda: has_passed(last), 3600, what="pruning to end")
        seconds, cpu = time.monotonic() - began, worker.cpu_seconds() - cpu

        require("old events", number(f"SELECT count(*) FROM webhooks_event WHERE id <= {last}"), 0)
        require(
            "old deliveries", number(f"SELECT count(*) FROM webhooks_delivery WHERE event_id <= {last}"), 0
        )
        require("waiting deliveries", number("SELECT count(*) FROM webhooks_queueentry"), 1000)
    rates = f"{old_events / seconds:,.0f} | {old_deliveries / seconds:,.0f}"
    return f"| {subscribers} | {rates} | {cpu / seconds:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    events = parser.parse_args().events
    print("| Subscribers | Events a second | Deliveries a second | Worker CPU |\n| --- | --- | --- | --- |")
    for subscribers in (1, SUBSCRIPTIONS_EACH):
        print(measure(events, subscribers), flush=True)


if __name__ == "__main__":
    main()
