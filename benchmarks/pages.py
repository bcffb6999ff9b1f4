"""Pages and API lists at a million deliveries: python -m benchmarks.pages"""

import argparse
import itertools
import statistics
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks.seed import EVENT_TYPES, seed
from tests.harness.api import Api, data_of
from tests.harness.receiver import Receiver
from tests.harness.stack import Procfile

LIMIT_MS = 300
SLOWEST_SHOWN = 8

NOTICES = """
INSERT INTO openplatform_notice
    (app_id, type, subscription_id, delivery_id, detail, auto_disabled, created_at)
SELECT tenant_id, 'open-platform.webhook.delivery_failed', endpoint_id, id, 'HTTP 404', false, finished_at
FROM webhooks_delivery WHERE state = 'failed' ORDER BY id
"""
TASKS = """
INSERT INTO webhooks_task
    (task_id, agent_id, context_id, tenant_id, client_id, status, created_at, changed_at)
SELECT uuid, 'agent', uuid, app.id, client_id, 'completed', event.created_at, event.created_at
FROM webhooks_event event JOIN openplatform_app app ON audience = 'app:' || app.id ORDER BY event.id
"""
# With the seeded ones, a million. They have no deliveries.
MORE_EVENTS = """
INSERT INTO webhooks_event (uuid, type, audience, body, created_at)
SELECT gen_random_uuid(), type, CASE WHEN copy = 1 THEN 'site:' || id % 10 + 1 ELSE audience END, body,
       created_at + copy * interval '1 second'
FROM webhooks_event, generate_series(1, 4) copy ORDER BY created_at
"""
# A week of the counters that the dashboard draws.
TALLIES = """
INSERT INTO webhooks_tally (minute, profile, name, value)
SELECT extract(epoch FROM now())::integer / 60 - age, profile, name, 100 * random()
FROM generate_series(1, 7 * 24 * 60) age, unnest(ARRAY['app', 'task']) profile,
     unnest(ARRAY['succeeded', 'retried', 'failed', 'duration_ms', 'within_10', 'within_25', 'within_50',
                  'within_100', 'within_250', 'within_500']) name
"""
HOURS = """
INSERT INTO webhooks_endpointhour (endpoint_id, hour, succeeded, retried, failed)
SELECT id, extract(epoch FROM now())::integer / 3600 - age, 300 * random(), 20 * random(), 5 * random()
FROM webhooks_endpoint, generate_series(0, 7 * 24) age
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portal", action="store_true", help="the portal, of one app that has them all")
    is_portal = parser.parse_args().portal
    with Receiver() as receiver, Procfile(workers=1) as stack, Api(stack.url, stack.key) as api:
        client_ids = seed(stack, receiver.origin, apps=1 if is_portal else 100)
        for statement in (NOTICES, TASKS, MORE_EVENTS, TALLIES, HOURS, "VACUUM ANALYZE", "CHECKPOINT"):
            stack.query(statement)
        if is_portal:
            portal = Api(data_of(api.post("/api/portal-links", {"clientId": client_ids[0]}))["url"])
            slowest = _report("The portal", portal, _portal_paths(stack))
        else:
            api.log_in(*stack.operator)
            # Apart, and under no limit: it counts all that it would send.
            _report("Restore's form", api, iter(["/admin/webhooks/dashboard/restore/"]))
            owner = api.with_key(data_of(api.post(f"/api/apps/{client_ids[0]}/keys", {}))["key"])
            slowest = max(
                _report("Admin pages", api, (f"/admin/{path}" for path in _admin_paths(stack))),
                _report("API lists, platform key", api, _api_paths(stack, client_ids)),
                _report("API lists, the busiest app's key", owner, _api_paths(stack, client_ids[:1])),
            )
        for path in ("/api/app-webhooks/1", f"/api/apps/{client_ids[0]}"):
            print(f"{_ms(api, 'DELETE', path):7.0f} ms  DELETE {path}")
    if slowest > LIMIT_MS:
        raise SystemExit(f"The slowest took more than {LIMIT_MS} ms.")


def _report(title: str, client: Api, paths: Iterator[str]) -> float:
    """Returns the slowest one's time."""
    times = sorted(((_median_ms(client, path), path) for path in paths), reverse=True)
    print(f"{title}: {len(times)}, median {statistics.median(ms for ms, _ in times):.0f} ms. Slowest:")
    print(*(f"{ms:7.0f} ms  {path}" for ms, path in times[:SLOWEST_SHOWN]), sep="\n", flush=True)
    return times[0][0]


def _portal_paths(stack: Procfile) -> Iterator[str]:
    [(event_id,)] = stack.query("SELECT uuid FROM webhooks_event WHERE id = 100000")
    [(type_id,)] = stack.query("SELECT max(id) FROM openplatform_eventtype")
    yield from ("", "endpoints/new", "endpoints/1", "endpoints/5?span=week", "endpoints/1/edit")
    yield from (f"events/{event_id}", "deliveries/1", "catalogue", f"catalogue/{type_id}", "notices", "usage")
    yield from ("tasks", "tasks/1", f"tasks?q={event_id}", "tasks?q=none")
    day, fortnight = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (1, 14))
    for log in ("events", "deliveries"):
        yield from (f"{log}?id={event_id}", f"{log}?before=5000")
        for query in _combined(
            ["endpoint=1"],
            [f"status={status}" for status in ("pending", "retrying", "succeeded", "failed")],
            [f"type={code}" for code in (EVENT_TYPES[-1], "app.test")],
            [f"since={day}", f"until={fortnight}"],
        ):
            yield f"{log}?{query}"


def _admin_paths(stack: Procfile) -> Iterator[str]:
    [(event_id,)] = stack.query("SELECT uuid FROM webhooks_event WHERE id = 100000")
    yield from ("", "?span=day", "?span=week", f"webhooks/dashboard/search/?q={event_id}")
    for model in ("app", "apikey", "eventtype", "subscription", "notice"):
        yield from (f"openplatform/{model}/", f"openplatform/{model}/1/change/")
    yield from ("openplatform/app/100/change/", "openplatform/subscription/500/change/")
    for model in ("event", "delivery", "task"):
        yield from (
            f"webhooks/{model}/{rest}" for rest in ("", "1/change/", "?before=5000", "?app=1", "?app=100")
        )
    yield from ("webhooks/task/?status=failed", "webhooks/taskwebhook/", "openplatform/notice/?kind=disabled")
    statuses = ("pending", "retrying", "succeeded", "failed", "unfinished")
    for query in _combined(
        [f"status={status}" for status in statuses],
        [f"event_type={code}" for code in (EVENT_TYPES[0], EVENT_TYPES[-1], "app.test")],
        ["app=1", "app=100", "endpoint=1", "endpoint=500", "queue=1", "contract=app", "contract=task"],
    ):
        yield f"webhooks/delivery/?{query}"
    day, fortnight = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%d %H:%M}" for days in (1, 14))
    spans = [f"since={day}", f"until={fortnight}", f"since={fortnight}&until={day}"]
    for query in _combined(spans, ["status=failed", "status=succeeded", "app=1", "app=100", "endpoint=1"]):
        yield f"webhooks/delivery/?{query}"
    for query in _combined(spans, [f"type={EVENT_TYPES[-1]}", "app=1", "app=100", "site=1"]):
        yield f"webhooks/event/?{query}"


def _api_paths(stack: Procfile, client_ids: list[str]) -> Iterator[str]:
    [(event_id,)] = stack.query("SELECT uuid FROM webhooks_event WHERE audience = 'app:1' LIMIT 1")
    deliveries = "/api/app-webhooks/deliveries"
    yield from (
        "/api/app-webhooks",
        "/api/app-webhooks?keyword=hook",
        "/api/notifications",
        "/api/event-types",
    )
    yield from (f"/api/events/{event_id}", f"{deliveries}?eventId={event_id}")
    yield from (f"{deliveries}?pageSize=200&page={page}" for page in (1, 1000, 2750, 5000))
    for query in _combined(
        [f"status={status}" for status in ("pending", "retrying", "success", "failed")],
        [f"eventType={code}" for code in (EVENT_TYPES[0], EVENT_TYPES[-1], "app.test")],
        [f"clientId={client_ids[0]}", f"clientId={client_ids[-1]}", "subscriptionId=1", "subscriptionId=500"],
    ):
        yield f"{deliveries}?{query}"
    day, fortnight = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%MZ}" for days in (1, 14))
    spans = [f"since={day}", f"since={fortnight}", f"until={fortnight}", f"since={fortnight}&until={day}"]
    apps = [f"clientId={client_ids[0]}", f"clientId={client_ids[-1]}"]
    for query in _combined(spans, ["status=failed", "status=success", "subscriptionId=1", *apps]):
        yield f"{deliveries}?{query}"
    types = [f"type={code}" for code in (EVENT_TYPES[0], EVENT_TYPES[-1], "app.test")]
    yield from (f"/api/events?{query}" for query in _combined(spans, types, [*apps, "siteId=1"]))


def _combined(*filters: list[str]) -> Iterator[str]:
    """Every query with at most one value of each filter."""
    return ("&".join(filter(None, chosen)) for chosen in itertools.product(*(["", *one] for one in filters)))


def _median_ms(api: Api, path: str) -> float:
    return statistics.median(_ms(api, "GET", path) for _ in range(3))


def _ms(api: Api, method: str, path: str) -> float:
    began = time.monotonic()
    response = api.request(method, path, allow_redirects=True)
    response.raise_for_status()
    return (time.monotonic() - began) * 1000


if __name__ == "__main__":
    main()
