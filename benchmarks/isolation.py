"""A healthy endpoint's latency beside receivers that hang: python -m benchmarks.isolation"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import peak_memory, percentile
from benchmarks.service import Service, Subscriber
from benchmarks.sink import Sink
from tests.harness.stack import Procfile

LIMIT_MS = 250
RATE = 40
# Long enough for the hung requests to time out, and for others to take their places, twice.
SECONDS = 25
DEAD = "/dead/"

# What goes on while the healthy endpoint is measured. It may return a remark.
Meanwhile = Callable[[], str | None]


def hanging(service: Service, healthy: Subscriber) -> Meanwhile:
    """200 endpoints hang, with 100 deliveries each"""
    apps = service.add_apps(200, 1, prefix=DEAD)
    return lambda: service.publish_many(apps, 100)


def busy_then_hanging(service: Service, healthy: Subscriber) -> Meanwhile:
    """The same, when they were healthy and busy until then"""
    service.sink.behave(DEAD, delay=0.05)
    apps = service.add_apps(200, 1, prefix=DEAD)
    service.publish_many(apps, 300)
    service.sink.wait(200 * 190, DEAD)
    return lambda: service.sink.behave(DEAD, hang=True)


def backlog(service: Service, healthy: Subscriber) -> Meanwhile:
    """One endpoint hangs, with a backlog of 500,000"""
    service.publish_many(service.add_apps(1, 1, prefix=DEAD), 500_000)
    return lambda: None


def comeback(service: Service, healthy: Subscriber) -> Meanwhile:
    """That endpoint comes back, and its backlog drains"""
    backlog(service, healthy)

    def drain() -> str:
        service.sink.behave(DEAD)
        service.sink.wait(service.sink.count(DEAD) + 100, DEAD)
        began, before = time.monotonic(), service.sink.count(DEAD)
        time.sleep(10)
        return f"drains at {(service.sink.count(DEAD) - before) / (time.monotonic() - began):,.0f}/s"

    return drain


def tasks(service: Service, healthy: Subscriber) -> Meanwhile:
    """10,000 task webhooks of its own app point at one hanging URL"""
    path, ids = "/api/v1/agents/bench/tasks", [f"task-{number}" for number in range(10_000)]
    service.post_all((path, {"client_id": healthy.client_id, "task_id": task_id}) for task_id in ids)
    service.post_all((f"{path}/{task_id}/webhooks", {"url": service.sink.url(DEAD)}) for task_id in ids)
    service.post_all((f"{path}/{task_id}/status", {"status": "completed"}) for task_id in ids)
    return lambda: None


def sharing(service: Service, healthy: Subscriber) -> Meanwhile:
    """20 hanging subscribers share each of its events"""
    fields = {"clientId": healthy.client_id, "name": "Dead"}
    service.post_all(
        ("/api/app-webhooks", fields | {"url": service.sink.url(f"{DEAD}{n}")}) for n in range(20)
    )
    return lambda: None


CASES = {case.__name__: case for case in (hanging, busy_then_hanging, backlog, comeback, tasks, sharing)}


def measure(case: Callable[[Service, Subscriber], Meanwhile]) -> float:
    with Sink() as sink, Procfile(workers=2) as stack, peak_memory(stack.workers) as megabytes:
        service = Service(stack, sink)
        sink.behave(DEAD, hang=True)
        [healthy] = service.add_apps(1, 1, prefix="/healthy/")
        service.publish_many([healthy], 20)
        sink.wait(20)
        sink.behave("/healthy/", timed=True)
        meanwhile = case(service, healthy)
        with ThreadPoolExecutor() as threads:
            remark = threads.submit(meanwhile)
            service.publish_timed(healthy, rate=RATE, count=RATE * SECONDS)
        sink.wait(20 + RATE * SECONDS, "/healthy/")
        delays = service.latencies_ms(healthy.paths[0])
    figures = [f"{ms:.0f} ms" for ms in (percentile(delays, 50), percentile(delays, 99), max(delays))]
    work = "; ".join(filter(None, [case.__doc__, remark.result()]))
    print(f"| {work} | {' | '.join(figures)} | {megabytes[0]:.0f} MB |", flush=True)
    return percentile(delays, 99)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    names = parser.parse_args().only
    print("| Beside it | p50 | p99 | Worst | Largest worker |\n| --- | --- | --- | --- | --- |")
    if max([measure(CASES[name]) for name in names]) > LIMIT_MS:
        raise SystemExit(f"A p99 was over {LIMIT_MS} ms.")


if __name__ == "__main__":
    main()
