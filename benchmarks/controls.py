"""What the delivery controls, the gate and the Python interface cost: python -m benchmarks.controls"""

import argparse
import statistics
import time
from bisect import bisect_left
from collections.abc import Callable

from benchmarks.measuring import Stopwatch, percentile, require
from benchmarks.payloads import SMALL
from benchmarks.publisher import send
from benchmarks.service import Service, Subscriber
from benchmarks.sink import Sink
from tests.harness.api import data_of
from tests.harness.receiver import Receiver, Reply, Request
from tests.harness.stack import Procfile
from tests.harness.waiting import eventually

HOOKS = "/api/app-webhooks"
PAUSE = "INSERT INTO webhooks_pause VALUES (1, now())"


def routing(service: Service) -> None:
    service.stack.query(PAUSE)
    others = {
        "no other": [],
        "995 on other topics": [{"events": [f"other{n}.*"]} for n in range(995)],
        "995 with filters": [{"filter": {"customer.name": f"name{n}"}} for n in range(995)],
        "995 with operators": [
            {"filter": {"$or": [{"customer.name": {"$prefix": f"name{n}-"}}, {"total": {"$gt": 10**9 + n}}]}}
            for n in range(995)
        ],
    }
    for name, settings in others.items():
        [app] = service.add_apps(1, 5)
        fields = {"clientId": app.client_id, "name": "Other", "url": service.sink.url("/other")}
        service.post_all((HOOKS, fields | one) for one in settings)
        calls = service.single(app, SMALL[0]), service.batch([(app, SMALL[0])] * 100)
        single, batch = (_median_ms(lambda: send(service.stack.url, [one.request], 1)) for one in calls)  # noqa: B023
        print(f"Five matching subscriptions and {name}: one event {single:.1f} ms, 100 events {batch:.1f} ms")


def rate_limits(service: Service) -> None:
    for limit in (5, 100, 1000):
        with Receiver() as receiver:
            app = service.stack.api.make_app()
            app.subscribe(receiver.script("/hook", _fails_at_times), rateLimit=limit)
            service.publish_many([Subscriber(app.client_id, [])], 14 * limit)
            time.sleep(1)
            stopwatch = Stopwatch({"workers": service.stack.workers})
            time.sleep(10)
            cpu = stopwatch.stop(0).cpu_seconds["workers"] * 10
            data_of(service.stack.api.delete(f"/api/apps/{app.client_id}"))
        times = [request.arrived for request in receiver.requests() if request.arrived > stopwatch.started]
        busiest = max(bisect_left(times, moment + 1) - index for index, moment in enumerate(times))
        rate = (len(times) - 1) / (times[-1] - times[0])
        print(
            f"rateLimit {limit}: {rate:.1f}/s, {busiest} in the busiest second; workers {cpu:.0f}% of a core"
        )


def concurrency(service: Service) -> None:
    for fields, events in (
        ({"maxConcurrency": 7}, 1500),
        ({"maxConcurrency": 50}, 5000),
        ({"ordered": True}, 200),
    ):
        with Receiver() as receiver:
            app = service.stack.api.make_app()
            app.subscribe(receiver.script("/hook", Reply(delay=0.02)), **fields)
            service.publish_many([Subscriber(app.client_id, [])], events)
            first, *_, last = receiver.wait(count=events, timeout=120)
        rate = events / (last.arrived - first.arrived)
        print(f"{fields}, a receiver that takes 20 ms: at most {receiver.peak()} at once, {rate:,.0f}/s")


def replays(service: Service, count: int = 100_000) -> None:
    api, sink = service.stack.api, service.sink
    [live], [app] = service.add_apps(1, 1, prefix="/live/"), service.add_apps(1, 1, status="disabled")
    path = f"{HOOKS}/{api.list_all(HOOKS, clientId=app.client_id)[0]['id']}"
    sink.behave("/live/", timed=True)
    service.publish_many([app], count)
    data_of(api.put(path, {"status": "enabled"}))
    for kind in ("replay-missed", "recover"):
        sink.reset()
        began = time.monotonic()
        for _ in range(2):
            data_of(api.post(f"{path}/{kind}", {"since": "2020-01-01T00:00:00Z"}))
        call_ms = (time.monotonic() - began) * 500
        service.publish_timed(live, rate=40, count=600)
        sink.wait(count, app.paths[0])
        seconds = time.monotonic() - began
        eventually(lambda: not service.stack.query("SELECT 1 FROM webhooks_queueentry LIMIT 1"))
        require("requests after two calls", sink.count(app.paths[0]), count)
        p99 = percentile(service.latencies_ms(live.paths[0]), 99)
        print(
            f"{kind} of {count:,}: the call {call_ms:.0f} ms, sent in {seconds:.0f} s, live p99 {p99:.0f} ms"
        )
        service.stack.query("UPDATE webhooks_delivery SET state = 'failed', trouble = 'failed'")


def gate(service: Service) -> None:
    for quota in ({}, {"qps": 10**6, "daily": 10**9, "monthly": 10**9}):
        client = service.stack.api.make_app(quota=quota).api
        took = _median_ms(lambda: data_of(client.get("/api/event-types/app.test")), 300)  # noqa: B023
        print(f"A call by an app {'with' if quota else 'without'} quotas: {took:.2f} ms")


def python(service: Service) -> None:
    [app] = service.add_apps(1, 1)
    script = f"from benchmarks.from_python import main; main({app.client_id!r})"
    print(service.stack.manage("shell", "-v0", "-c", script).stdout, end="")


def _fails_at_times(request: Request) -> int:
    return 500 if hash(request.event_id) % 10 == 0 and request.headers["X-Zenith-Attempt"] == "1" else 200


def _median_ms(call: Callable[[], object], times: int = 50) -> float:
    took = []
    for _ in range(times):
        began = time.monotonic()
        call()
        took.append((time.monotonic() - began) * 1000)
    return statistics.median(took)


CASES = {case.__name__: case for case in (routing, rate_limits, concurrency, replays, gate, python)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    for name in parser.parse_args().only:
        with Sink() as sink, Procfile(workers=2, env={"OPEN_WEBHOOK_RETRY_DELAYS": "1"}) as stack:
            CASES[name](Service(stack, sink))


if __name__ == "__main__":
    main()
