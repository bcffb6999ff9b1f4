"""Timed runs: their size, their CPU use, and the checks without which a figure doesn't count."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.payloads import Payload
from benchmarks.sink import Sample, Sink, WrongResult
from tests.harness.processes import Process
from tests.harness.signatures import is_signed


@dataclass(frozen=True)
class Bench:
    """What every row shares."""

    sink: Sink
    workers: int
    runs: int
    seconds: float
    large_payloads: list[Payload]


@dataclass(frozen=True)
class Run:
    deliveries: int
    seconds: float
    cpu_seconds: Mapping[str, float]

    @property
    def rate(self) -> float:
        return self.deliveries / self.seconds

    def __str__(self) -> str:
        costs = {role: seconds / self.deliveries * 1e6 for role, seconds in self.cpu_seconds.items()}
        parts = ", ".join(f"{role} {cost:,.0f}" for role, cost in costs.items())
        return (
            f"{self.deliveries:,} in {self.seconds:.2f} s, {self.rate:,.0f}/s; "
            f"CPU µs each: {parts}, total {sum(costs.values()):,.0f}"
        )


class Stopwatch:
    """Wall time and CPU time by role since it was made. This process counts as the publisher."""

    def __init__(self, roles: Mapping[str, Sequence[Process]]) -> None:
        self._roles = roles
        self._cpu_before = self._cpu_seconds()
        self._own_cpu_before = time.process_time()
        self.started = time.monotonic()

    def stop(self, deliveries: int) -> Run:
        seconds = time.monotonic() - self.started
        own = time.process_time() - self._own_cpu_before
        used = {role: total - self._cpu_before[role] for role, total in self._cpu_seconds().items()}
        return Run(deliveries, seconds, {**used, "publisher": own})

    def _cpu_seconds(self) -> dict[str, float]:
        return {role: sum(each.cpu_seconds() for each in group) for role, group in self._roles.items()}


def median_rate(bench: Bench, run: Callable[[int], Run]) -> float:
    """Deliveries a second, where `run(n)` makes about n. Untimed runs warm up and find the size."""
    latest = run(200)
    while latest.seconds < bench.seconds / 5:
        latest = run(max(2 * latest.deliveries, round(latest.rate * bench.seconds / 4)))
    rates: list[float] = []
    while len(rates) < bench.runs:
        latest = run(round(latest.rate * bench.seconds))
        # A run this short was sized from a service that was still warming up.
        counts = latest.seconds > bench.seconds * 0.6
        print(f"  {'' if counts else 'Too short to count: '}{latest}", flush=True)
        if counts:
            rates.append(latest.rate)
    return statistics.median(rates)


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


@contextmanager
def peak_memory(
    processes: Sequence[Process], bytes_of: Callable[[Process], float] = Process.memory_bytes
) -> Iterator[list[float]]:
    """Gives a list that holds, at the end, the most megabytes that any of them had."""
    peak, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            peak[0] = max(peak[0], *(bytes_of(process) / 1e6 for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def secret_for(path: str) -> str:
    return f"benchmark-secret-for-{path}"


def has_our_signature(sample: Sample) -> bool:
    header = sample.headers.get("x-zenith-signature") or sample.headers.get("x-beeos-signature", "")
    return is_signed(header, sample.body, secret_for(sample.path))


def verify_arrivals(
    sink: Sink, expected: Mapping[str, int], signed: Callable[[Sample], bool] = has_our_signature
) -> None:
    """Each path got just its `expected` count, and the sampled requests are signed with its secret."""
    report = sink.report()
    for path in {*expected, *report.counts}:
        require(f"requests to {path}", report.counts.get(path, 0), expected.get(path, 0))
    require("valid signatures in the sample", sum(map(signed, report.samples)), len(report.samples))


def require(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise WrongResult(f"expected {expected} {what}, found {found}")
