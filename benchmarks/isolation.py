"""A healthy endpoint's latency beside receivers that hang: python -m benchmarks.isolation"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import peak_memory, percentile
from benchmarks.service import Service, Subscriber
from benchmarks.sink import ALLOW_ORIGINS, Sink
from tests.harness.stack import Procfile
from tests.harness.waiting import eventually

LIMIT_MS = 100
RATE = 40
# Long enough for the hung requests to time out, and for others to take their places, twice.
SECONDS = 25
DEAD = "/dead/"

# What goes on while the healthy endpoint is measured. It may return a remark.
Meanwhile = Callable[[], str | None]


def alone(service: Service, healthy: Subscriber) -> Meanwhile:
    """Nothing"""
    return lambda: None


def hanging(service: Service, healthy: Subscriber) -> Meanwhile:
    """3,000 endpoints begin to hang, with ten deliveries each"""
    apps = service.add_apps(600, 5, prefix=DEAD)
    return lambda: service.publish_many(apps, 10)


def many_hanging(service: Service, healthy: Subscriber) -> Meanwhile:
    """20,000 endpoints begin to hang, with five each"""
    apps = service.add_apps(4000, 5, prefix=DEAD)
    return lambda: service.publish_many(apps, 5)


def known_to_hang(service: Service, healthy: Subscriber) -> Meanwhile:
    """3,000 endpoints have timed out"""
    service.publish_many(service.add_apps(600, 5, prefix=DEAD), 10)
    unproven = "SELECT 1 FROM webhooks_queuehealth WHERE rank = 1 LIMIT 1"
    eventually(lambda: not service.stack.query(unproven), 300)

    def newcomers() -> str:
        service.sink.behave("/new/", timed=True)
        apps = service.add_apps(10, 1, prefix="/new/")
        for app in apps:
            service.publish_timed(app, rate=1, count=1)
            time.sleep(1.5)
        service.sink.wait(len(apps), "/new/")
        slowest = max(service.latencies_ms(app.paths[0])[0] for app in apps)
        return f"a new subscription's first event takes {slowest:.0f} ms at most"

    return newcomers


def one_app(service: Service, healthy: Subscriber) -> Meanwhile:
    """One app's 700 subscriptions hang, with 300 events each"""
    service.publish_many(service.add_apps(1, 700, prefix=DEAD), 300)
    return lambda: None


def many_origins(service: Service, healthy: Subscriber) -> Meanwhile:
    """Another app's task has 3,000 webhooks that hang, each at its own origin"""
    task = service.stack.api.make_app().make_task()
    urls = [service.sink.new_origin() + DEAD for _ in range(3000)]
    service.post_all((f"{task.path}/webhooks", {"url": url}) for url in urls)
    for status in ("running", "completed"):
        task.report(status)
    return lambda: None


def busy_then_hanging(service: Service, healthy: Subscriber) -> Meanwhile:
    """200 endpoints that were healthy and busy begin to hang"""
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


CASES = {
    case.__name__: case
    for case in (
        *(alone, hanging, many_hanging, known_to_hang, one_app, many_origins),
        *(busy_then_hanging, backlog, comeback, tasks, sharing),
    )
}


def measure(case: Callable[[Service, Subscriber], Meanwhile]) -> float:
    with Sink() as sink, Procfile(1, env=ALLOW_ORIGINS) as stack, peak_memory(stack.workers) as megabytes:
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
    print("| Beside it | p50 | p99 | Worst | Worker |\n| --- | --- | --- | --- | --- |")
    if max([measure(CASES[name]) for name in names]) > LIMIT_MS:
        raise SystemExit(f"A p99 was over {LIMIT_MS} ms.")


if __name__ == "__main__":
    main()
