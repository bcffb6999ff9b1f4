"""The work behind each of Hooklane's rows. Every function starts a service and returns one figure."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

from benchmarks.measuring import Bench, Stopwatch, median_rate, percentile, secret_for
from benchmarks.payloads import SMALL, Payload, generated
from benchmarks.seed import seed
from benchmarks.service import Call, Service, Subscriber, running
from benchmarks.sink import ALLOW_ORIGINS
from tests.harness.stack import Procfile

BATCH_SIZE = 100
BATCH_CLIENTS = 2
SINGLE_CLIENTS = 16

# A multiple of the clients, so that one client makes all of a task's reports, in order.
TASKS = 20 * SINGLE_CLIENTS

ORDERING_KEYS = 1000
CROWD_APPS = 2000
CROWD_EVENTS_EACH = 3

SCALE_OUT_CONCURRENCY = 50
SCALE_OUT_DELAY = 0.25
SCALE_OUT_WAVES = 40
IDLE_SECONDS = 10


def batches(
    bench: Bench,
    *,
    apps: int = 1,
    subscribers: int,
    payloads: Sequence[Payload] = SMALL,
    embedded: bool = False,
) -> float:
    with running(bench, embedded=embedded) as service:
        for event_type in {payload.type for payload in payloads}:
            service.stack.api.define_event_type(event_type)
        return _batch_rate(bench, service, service.add_apps(apps, subscribers), payloads)


def ordering_keys(bench: Bench) -> float:
    with running(bench) as service:
        (app,) = service.add_apps(1, 1, ordered=True)
        events = (
            payload.event_for(app.client_id) | {"orderingKey": f"order-{key}"}
            for key, payload in zip(cycle(range(ORDERING_KEYS)), cycle(SMALL))
        )
        calls = [
            Call(
                service.post("/api/events/batch", {"events": list(islice(events, BATCH_SIZE))}),
                app.paths * BATCH_SIZE,
            )
            for _ in range(ORDERING_KEYS // BATCH_SIZE)
        ]
        return _rate(bench, service, cycle(calls), BATCH_SIZE, BATCH_CLIENTS)


def mixed(bench: Bench) -> float:
    """Skewed apps, mixed sizes, TLS, receivers that take their time, and some that fail."""
    chance = random.Random(1)
    env = {"WEBHOOK_CA_BUNDLE": bench.sink.ca_path, "OPEN_WEBHOOK_AUTO_DISABLE_FAILURES": 10**9}
    with running(bench, env=env) as service:
        apps = []
        for delay_ms in (5, 30, 120):
            bench.sink.behave(f"/takes{delay_ms}/", delay=delay_ms / 1000)
            for subscribers in (1, 2, 3, 8):
                apps += service.add_apps(20, subscribers, prefix=f"/takes{delay_ms}/", tls=subscribers < 3)
        bench.sink.behave("/fails/", status=404)
        apps += service.add_apps(10, 2, prefix="/fails/")
        chance.shuffle(apps)
        weights = [1 / (rank + 5) for rank in range(len(apps))]
        payloads = [*generated(300), *SMALL, *generated(4000, 20), *generated(50_000, 2)]
        calls = [
            service.batch(
                list(
                    zip(
                        chance.choices(apps, weights, k=BATCH_SIZE),
                        chance.choices(payloads, k=BATCH_SIZE),
                        strict=True,
                    )
                )
            )
            for _ in range(40)
        ]
        return _rate(
            bench, service, cycle(calls), round(statistics.mean(len(c.paths) for c in calls)), BATCH_CLIENTS
        )


def large_batches(bench: Bench) -> float:
    return batches(bench, subscribers=5, payloads=bench.large_payloads)


def crowd(bench: Bench) -> float:
    """Each run has a new service, which has sent nothing yet."""
    rates = []
    for _ in range(bench.runs):
        with running(bench, env=ALLOW_ORIGINS) as service:
            apps = service.add_apps(CROWD_APPS, 5, own_origins=True)
            events = list(zip(apps * CROWD_EVENTS_EACH, cycle(SMALL)))
            calls = [service.batch(events[n : n + BATCH_SIZE]) for n in range(0, len(events), BATCH_SIZE)]
            run = service.run_calls(calls, BATCH_CLIENTS)
            print(f"  {run}; {bench.sink.report().connections:,} connections", flush=True)
            rates.append(run.rate)
    return statistics.median(rates)


def slow_tls_receivers(bench: Bench) -> float:
    bench.sink.behave("/slow/", delay=0.1)
    with running(bench, env={"WEBHOOK_CA_BUNDLE": bench.sink.ca_path}) as service:
        apps = service.add_apps(20, 5, prefix="/slow/", tls=True)
        # Opening about a thousand TLS connections takes seconds, and happens once. It is shown apart.
        opening = service.run_calls([service.batch(list(zip(apps * 5, cycle(SMALL))))] * 24, BATCH_CLIENTS)
        print(f"  From cold, with {bench.sink.report().connections:,} handshakes: {opening}", flush=True)
        return _batch_rate(bench, service, apps)


def stored_backlog(bench: Bench) -> float:
    with Procfile(bench.workers) as stack:
        started = time.monotonic()
        seed(stack, bench.sink.url("/seeded"))
        print(f"  Seeded in {time.monotonic() - started:.0f} s", flush=True)
        service = Service(stack, bench.sink)
        return _batch_rate(bench, service, service.add_apps(1, 5))


def scale_out(bench: Bench, *, workers: int, delay: float = SCALE_OUT_DELAY) -> float:
    bench.sink.behave("/scale/", delay=delay)
    # A run's first and last requests leave workers partly idle, which must not be much of it.
    bench = replace(bench, seconds=max(bench.seconds, SCALE_OUT_WAVES * delay), runs=1)
    with running(bench, workers=workers, env={"WEBHOOK_CONCURRENCY": SCALE_OUT_CONCURRENCY}) as service:
        return _batch_rate(bench, service, service.add_apps(200, 1, prefix="/scale/"))


def single_events(bench: Bench) -> float:
    with running(bench) as service:
        (app,) = service.add_apps(1, 1)
        calls = cycle([service.single(app, payload) for payload in SMALL])
        return _rate(bench, service, calls, 1, SINGLE_CLIENTS)


def task_reports(bench: Bench) -> float:
    with running(bench) as service:
        app = service.stack.api.make_app()
        tasks = {f"/task/{number}": app.make_task() for number in range(TASKS)}
        for path, task in tasks.items():
            task.register(bench.sink.url(path), secret=secret_for(path))
        calls = cycle(
            Call(service.post(f"{task.path}/status", {"status": status}), [path])
            for status in ("running", "input_required")
            for path, task in tasks.items()
        )
        return _rate(bench, service, calls, 1, SINGLE_CLIENTS)


def wide_fan_out(bench: Bench) -> float:
    """Seconds for one event to reach 1,000 subscribers."""
    bench.sink.behave("/wide/", delay=0.02)
    with running(bench) as service:
        (app,) = service.add_apps(1, 1000, prefix="/wide/")
        seconds = []
        for _ in range(bench.runs):
            run = service.run_calls([service.single(app, SMALL[0])], clients=1)
            print(f"  {run}", flush=True)
            seconds.append(run.seconds)
        return statistics.median(seconds)


def latency(bench: Bench, *, rate: float, percent: int) -> float:
    """Milliseconds from the start of a publish to its arrival."""
    bench.sink.behave("/timed/", timed=True)
    with running(bench) as service:
        (app,) = service.add_apps(1, 1, prefix="/timed/")
        (path,) = app.paths

        def measure(seconds: float) -> float:
            count = max(2, round(rate * seconds))
            run = service.run(lambda: service.publish_timed(app, rate=rate, count=count), {path: count})
            delays = service.latencies_ms(path)
            print(f"  p50 {percentile(delays, 50):.1f} ms, p99 {percentile(delays, 99):.1f} ms; {run}")
            return percentile(delays, percent)

        print("  Warming up:", end="")
        measure(1)
        return statistics.median(measure(bench.seconds) for _ in range(bench.runs))


def idle_cpu(bench: Bench) -> float:
    """Percent of one core, for Hooklane's processes, PostgreSQL and Redis together, after some work."""
    with running(bench) as service:
        (app,) = service.add_apps(1, 5)
        service.run_calls([service.single(app, payload) for payload in SMALL], clients=1)
        roles = {role: group for role, group in service.roles().items() if role != "receiver"}
        time.sleep(2)
        totals = []
        for _ in range(bench.runs):
            stopwatch = Stopwatch(roles)
            time.sleep(IDLE_SECONDS)
            run = stopwatch.stop(0)
            shares = {role: 100 * run.cpu_seconds[role] / run.seconds for role in roles}
            print("  " + ", ".join(f"{role} {share:.1f}%" for role, share in shares.items()), flush=True)
            totals.append(sum(shares.values()))
        return statistics.median(totals)


def _batch_rate(
    bench: Bench, service: Service, apps: list[Subscriber], payloads: Sequence[Payload] = SMALL
) -> float:
    events = zip(cycle(random.Random(0).sample(apps, len(apps))), cycle(payloads))
    calls = [service.batch(list(islice(events, BATCH_SIZE))) for _ in range(30)]
    return _rate(bench, service, cycle(calls), len(calls[0].paths), BATCH_CLIENTS)


def _rate(bench: Bench, service: Service, calls: Iterator[Call], deliveries_each: int, clients: int) -> float:
    return median_rate(
        bench, lambda size: service.run_calls(list(islice(calls, size // deliveries_each + 1)), clients)
    )
