"""What a bad day costs, at the default settings: python -m benchmarks.incidents"""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice

import psutil

from benchmarks.measuring import peak_memory, percentile
from benchmarks.payloads import SMALL
from benchmarks.publisher import send
from benchmarks.service import Service, Subscriber
from benchmarks.sink import Sink
from tests.harness.processes import Process
from tests.harness.receiver import HANG, Receiver, Reply
from tests.harness.stack import Procfile
from tests.harness.waiting import eventually

PAUSE = "INSERT INTO webhooks_pause VALUES (1, now())"
LOG_BYTES = """
SELECT sum(pg_total_relation_size(name::regclass))
FROM unnest(ARRAY['webhooks_event', 'webhooks_delivery', 'webhooks_attempt']) name
"""


def killed_worker(service: Service) -> None:
    stack = service.stack
    with Receiver() as receiver:
        app = stack.api.make_app()
        app.subscribe(receiver.script("/hook", 200, HANG, HANG, HANG, 200))
        stack.workers[1].terminate()
        app.publish()
        app.wait_for_deliveries()
        app.publish_many(range(3))
        receiver.wait(count=4)
        stack.workers[0].kill()
        killed_at = time.monotonic()
        stack.workers[1].start()
        published_at = time.monotonic()
        app.publish()
        arrived = receiver.wait(count=5, timeout=60)[-1].arrived
    print(
        f"A worker killed with three requests in flight: a new event arrived {arrived - killed_at:.1f} s "
        f"after the kill, and {arrived - published_at:.1f} s after it was published"
    )


def retry_after(service: Service) -> None:
    with Receiver() as receiver:
        app = service.stack.api.make_app()
        app.subscribe(receiver.script("/hook", Reply(429, {"Retry-After": "60"})))
        service.publish_many([Subscriber(app.client_id, [])], 5000)
        first = receiver.wait()[0].arrived
        time.sleep(first + 59 - time.monotonic())
        held = len(receiver.requests())
        resumed = receiver.wait(count=held + 1)[held].arrived - first
    print(f"429 with Retry-After: 60 and 5,000 queued: {held} sent, then nothing until {resumed:.1f} s")


def open_snapshot(service: Service) -> None:
    [app] = service.add_apps(1, 5)
    calls = [service.batch(list(zip([app] * 100, cycle(SMALL))))]
    with service.stack.postgres.connect(service.stack.database) as backup:
        service.run_calls(calls, 1)
        before = _idle_p50(service, app)
        backup.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT count(*) FROM webhooks_event")
        for total, more in ((200_000, 200_000), (1_000_000, 800_000)):
            for _ in range(more // 100_000):
                run = service.run_calls(calls * 200, 2)
            after = _idle_p50(service, app)
            print(
                f"After {total:,} deliveries under an open snapshot: idle p50 {after:.1f} ms, "
                f"{after / before:.2f} x the {before:.1f} ms before; the last went at {run.rate:,.0f}/s",
                flush=True,
            )


def huge_batch(service: Service) -> None:
    stack = service.stack
    [wide], [other] = service.add_apps(1, 1000), service.add_apps(1, 1)
    stack.query(PAUSE)
    request = service.batch(list(zip([wide] * 1000, cycle(SMALL)))).request
    before = _publish_ms(service, other, lambda took: len(took) < 100)
    with (
        peak_memory([stack.web]) as web,
        peak_memory([stack.postgres.process], _largest_private_bytes) as database,
        ThreadPoolExecutor() as threads,
    ):
        began = time.monotonic()
        batch = threads.submit(send, stack.url, [request], 1)
        meanwhile = _publish_ms(service, other, lambda _: not batch.done())
        batch.result()
    print(
        f"1,000 events to 1,000 subscriptions: {time.monotonic() - began:.0f} s, {web[0]:.0f} MB in web and "
        f"{database[0]:.0f} MB in PostgreSQL's largest process. Another publisher's p50 and p99 went from "
        f"{_spread(before)} to {_spread(meanwhile)}"
    )


def stuck_key(service: Service) -> None:
    with Receiver() as receiver:
        app = service.stack.api.make_app()
        url = receiver.script("/hook", lambda request: 500 if request.json["data"] == "stuck" else 200)
        app.subscribe(url, ordered=True)

        def median_ms() -> float:
            took = []
            for number in range(50):
                count, began = len(receiver.requests()), time.monotonic()
                app.publish(orderingKey=f"other {number}")
                took.append((receiver.wait(count=count + 1)[-1].arrived - began) * 1000)
                time.sleep(0.1)
            return statistics.median(took)

        before = median_ms()
        for _ in range(100):
            app.publish_many(["stuck"] * 1000, orderingKey="stuck")
        published_at = time.monotonic()
        ready = "SELECT 1 FROM webhooks_queueentry WHERE state = 'ready' LIMIT 1"
        eventually(lambda: not service.stack.query(ready), 120)
        caught_up = time.monotonic() - published_at
        print(
            f"Beside a stuck key with 100,000 behind it, other keys' p50 went from {before:.1f} ms to "
            f"{median_ms():.1f} ms. The claim had caught up {caught_up:.1f} s after the last was published"
        )


def disk(service: Service) -> None:
    for subscribers in (1, 5):
        [(before,)] = service.stack.query(LOG_BYTES)
        [app] = service.add_apps(1, subscribers)
        calls = [service.batch(list(zip([app] * 100, cycle(SMALL))))]
        run = service.run_calls(list(islice(cycle(calls), 500 // subscribers)), 2)
        [(after,)] = service.stack.query(LOG_BYTES)
        print(f"1 KB events to {subscribers}: {(after - before) / run.deliveries:,.0f} bytes a delivery")


def _largest_private_bytes(server: Process) -> float:
    """Of any one of its processes, since each would count the shared buffers again."""
    sizes = []
    for member in server.family():
        with suppress(psutil.NoSuchProcess):
            memory = member.memory_info()
            sizes.append(memory.rss - memory.shared)
    return max(sizes)


def _idle_p50(service: Service, app: Subscriber) -> float:
    service.sink.behave(app.paths[0], timed=True)
    service.run(lambda: service.publish_timed(app, rate=5, count=50), dict.fromkeys(app.paths, 50))
    service.sink.behave(app.paths[0])
    return percentile(service.latencies_ms(app.paths[0]), 50)


def _publish_ms(service: Service, app: Subscriber, goes_on: Callable[[list[float]], bool]) -> list[float]:
    request, took = service.single(app, SMALL[0]).request, []
    while goes_on(took):
        began = time.monotonic()
        send(service.stack.url, [request], 1)
        took.append((time.monotonic() - began) * 1000)
        time.sleep(0.02)
    return took


def _spread(took: list[float]) -> str:
    return f"{percentile(took, 50):.0f} and {percentile(took, 99):.0f} ms"


CASES = {
    case.__name__: case for case in (killed_worker, retry_after, open_snapshot, huge_batch, stuck_key, disk)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    for name in parser.parse_args().only:
        with Sink() as sink, Procfile(workers=2) as stack:
            CASES[name](Service(stack, sink))


if __name__ == "__main__":
    main()
