"""The work behind each row, the same for every product. Each function returns one figure."""

import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import msgspec

from benchmarks.measuring import Bench, Run, Stopwatch, median_rate, percentile, require
from benchmarks.payloads import SMALL, Payload
from benchmarks.peers.sender import Event, Product, Sender
from benchmarks.publisher import send, send_paced
from benchmarks.service import Subscriber
from benchmarks.sink import Sink, WrongResult
from benchmarks.workloads import CROWD_APPS, CROWD_EVENTS_EACH, SINGLE_CLIENTS
from tests.harness.waiting import eventually

HANGING_ENDPOINTS = 3000
HANGING_EVENTS_EACH = 3
HEALTHY, TIMED, HANGING = "/healthy/", "/timed/", "/hanging/"
# A healthy app may have to wait for several rounds of timeouts.
PATIENCE = 120
# A timed run lasts about this many times as long as one event takes, if not longer.
RUN_IN_DELAYS = 10


def five(bench: Bench, product: Product) -> float:
    def run(sender: Sender, size: int) -> Run:
        return _run_bulk(bench.sink, sender, _events(sender.add_apps(1, 5, HEALTHY), size // 5 + 1))

    return _steady_rate(bench, product, run)


def single(bench: Bench, product: Product) -> float:
    def run(sender: Sender, size: int) -> Run:
        (app,) = sender.add_apps(1, 1, HEALTHY)
        requests = list(islice(cycle(sender.encode_single(app, payload) for payload in SMALL), size))
        publish = partial(send, sender.url, requests, SINGLE_CLIENTS)
        return checked_run(bench.sink, sender, publish, {app.paths[0]: size})

    return _steady_rate(bench, product, run)


def crowd(bench: Bench, product: Product) -> float:
    rates = []
    for _ in range(bench.runs):
        with product.start(bench, "throughput") as sender:
            apps = sender.add_apps(CROWD_APPS, 5, HEALTHY)
            run = _run_bulk(bench.sink, sender, _events(apps, CROWD_APPS * CROWD_EVENTS_EACH))
        print(f"  {run}", flush=True)
        rates.append(run.rate)
    return statistics.median(rates)


def idle_latency(bench: Bench, product: Product) -> float:
    with product.start(bench, "latency") as sender:
        app = _warm_timed_app(bench.sink, sender)
        runs = [_latencies_ms(bench, sender, app, rate=5) for _ in range(bench.runs)]
    return statistics.median(percentile(latencies, 50) for latencies in runs)


def beside_hanging(bench: Bench, product: Product) -> float:
    """The healthy app is timed from when the hanging endpoints' events have been accepted."""
    bench.sink.behave(HANGING, hang=True)
    figures = []
    for _ in range(bench.runs):
        with product.start(bench, "latency") as sender:
            dead = sender.add_apps(HANGING_ENDPOINTS, 1, HANGING)
            app = _warm_timed_app(bench.sink, sender)
            events = _events(dead, HANGING_ENDPOINTS * HANGING_EVENTS_EACH)
            send(sender.url, sender.encode_bulk(events), sender.bulk_clients)
            before = bench.sink.count(HANGING)
            figures.append(percentile(_latencies_ms(bench, sender, app, rate=40), 99))
            meanwhile = bench.sink.count(HANGING)
        print(f"  {before:,} requests hung before that, and {meanwhile:,} meanwhile", flush=True)
        if not before + meanwhile:
            raise WrongResult("no request reached a hanging endpoint")
    return statistics.median(figures)


def checked_run(
    sink: Sink, sender: Sender, publish: Callable[[], None], expected: Mapping[str, int], prefix: str = "/"
) -> Run:
    """Time `publish` until the `expected` deliveries, all that go under `prefix`, arrive and are logged."""
    total = sum(expected.values())
    logged_after = sender.succeeded() + total
    sink.reset()
    stopwatch = Stopwatch(sender.roles())
    publish()
    sink.wait(total, prefix, PATIENCE)
    eventually(lambda: sender.succeeded() >= logged_after, PATIENCE, what="the delivery log")
    run = stopwatch.stop(total)

    report = sink.report()
    for path in {*expected, *(path for path in report.counts if path.startswith(prefix))}:
        require(f"requests to {path}", report.counts.get(path, 0), expected.get(path, 0))
    require("valid signatures in the sample", sum(map(sender.is_signed, report.samples)), len(report.samples))
    require("logged attempts", sender.logged_attempts(), logged_after)
    return run


def _steady_rate(bench: Bench, product: Product, run: Callable[[Sender, int], Run]) -> float:
    """Each `run` should use a new app, as a peer may slow down with an endpoint's history."""
    with product.start(bench, "throughput") as sender:
        # A peer may delay every delivery by seconds, and that must not pass for a low rate.
        seconds = max(bench.seconds, RUN_IN_DELAYS * run(sender, 1).seconds)
        return median_rate(replace(bench, seconds=seconds), partial(run, sender))


def _events(apps: Sequence[Subscriber], count: int) -> list[Event]:
    return list(islice(zip(cycle(apps), cycle(SMALL)), count))


def _run_bulk(sink: Sink, sender: Sender, events: Sequence[Event]) -> Run:
    requests = sender.encode_bulk(events)
    expected = Counter(path for app, _ in events for path in app.paths)
    return checked_run(sink, sender, lambda: send(sender.url, requests, sender.bulk_clients), expected)


def _warm_timed_app(sink: Sink, sender: Sender) -> Subscriber:
    sink.behave(TIMED, timed=True)
    (app,) = sender.add_apps(1, 1, TIMED)
    _run_bulk(sink, sender, _events([app], 200))
    return app


def _latencies_ms(bench: Bench, sender: Sender, app: Subscriber, *, rate: int) -> list[float]:
    """From the start of each publish to its arrival."""
    (path,) = app.paths
    count = max(2, round(rate * bench.seconds))

    def stamped(now: float) -> bytes:
        data = msgspec.json.encode({"sentAt": now, "order": SMALL[0].data})
        return sender.encode_single(app, Payload(SMALL[0].type, msgspec.Raw(data)))

    def publish() -> None:
        send_paced(sender.url, stamped, count, rate, clients=max(1, rate // 10))

    checked_run(bench.sink, sender, publish, {path: count}, TIMED)
    latencies = [seconds * 1000 for seconds in bench.sink.report().latencies[path]]
    print(f"  p50 {percentile(latencies, 50):,.1f} ms, p99 {percentile(latencies, 99):,.1f} ms", flush=True)
    return latencies
