"""Memory with the largest events, and what grows over a long run: python -m benchmarks.bounds"""

import argparse
import statistics
import time
from collections.abc import Callable

import msgspec

from benchmarks.measuring import peak_memory
from benchmarks.payloads import Payload
from benchmarks.publisher import send
from benchmarks.service import Service
from benchmarks.sink import Sink
from tests.harness.api import EVENT_TYPE
from tests.harness.processes import Process
from tests.harness.stack import Embedded, Procfile

MOST_MEGABYTES = 300
# The last quarter of the run may exceed the second by this factor, plus a few.
GROWTH = 1.1
QUICK_RETRIES = {"OPEN_WEBHOOK_RETRY_DELAYS": "1,1", "OPEN_WEBHOOK_AUTO_DISABLE_FAILURES": 10**9}


def large_events(sink: Sink) -> bool:
    payload = Payload(EVENT_TYPE, msgspec.Raw(b'"' + b"x" * (2**20 - 200) + b'"'))
    with Procfile(workers=2) as stack, peak_memory(stack.workers) as megabytes:
        service = Service(stack, sink)
        apps = service.add_apps(100, 1, prefix="/hang/") + service.add_apps(20, 5, prefix="/slow/")
        send(stack.url, [service.batch([(app, payload)] * 10).request for app in apps], clients=2)
        sink.wait(20 * 5 * 10, "/slow/")
    print(
        f"1,200 events of 1 MiB, to 100 endpoints that hang and 100 slow ones: {megabytes[0]:.0f} MB a worker"
    )
    return megabytes[0] < MOST_MEGABYTES


def long_run(sink: Sink, minutes: float) -> bool:
    with Procfile(workers=2, env=QUICK_RETRIES) as procfile, Embedded(QUICK_RETRIES) as embedded:
        gauges = _gauges(procfile, embedded)
        traffic = [_traffic(Service(stack, sink)) for stack in (procfile, embedded)]
        samples, before, end = [], sink.count(), time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            for _ in range(20):
                for publish in traffic:
                    publish()
                time.sleep(0.05)
            samples.append({name: read() for name, read in gauges.items()})
    print(f"{sink.count() - before:,} requests in {minutes:g} minutes. The median of each quarter:")
    is_flat, quarter = True, len(samples) // 4
    for name in gauges:
        medians = [statistics.median(s[name] for s in samples[n * quarter :][:quarter]) for n in range(4)]
        print(f"| {name} | {' | '.join(f'{value:,.0f}' for value in medians)} |")
        is_flat &= medians[3] <= medians[1] * GROWTH + 3
    return is_flat


def _traffic(service: Service) -> Callable[[], None]:
    [quick] = service.add_apps(1, 5)
    others = [service.add_apps(1, 1, prefix=prefix)[0] for prefix in ("/slow/", "/fail/", "/hang/")]
    return lambda: service.publish_many([quick] * 4 + others, 1)


def _gauges(procfile: Procfile, embedded: Embedded) -> dict[str, Callable[[], float]]:
    redis = procfile.redis.client
    connections = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    return {
        "Redis keys": redis.dbsize,
        "Redis subscriptions": lambda: len(redis.pubsub_channels()) + redis.pubsub_numpat(),
        "Redis connections": lambda: redis.info("clients")["connected_clients"],
        "Database connections": lambda: procfile.query(connections)[0][0],
        "Open sockets and files, all processes": lambda: sum(map(_descriptors, procfile.processes)),
        "Largest worker, MB": lambda: max(worker.memory_bytes() for worker in procfile.workers) / 1e6,
        "Web, MB": lambda: procfile.web.memory_bytes() / 1e6,
        "Embedded, MB": lambda: embedded.process.memory_bytes() / 1e6,
        "Embedded, open sockets and files": lambda: _descriptors(embedded.process),
    }


def _descriptors(process: Process) -> int:
    return sum(member.num_fds() for member in process.family())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    with Sink() as sink:
        sink.behave("/hang/", hang=True)
        sink.behave("/slow/", delay=0.1)
        sink.behave("/fail/", status=500)
        if not all([large_events(sink), long_run(sink, minutes)]):
            raise SystemExit("Something grew past its bound.")


if __name__ == "__main__":
    main()
