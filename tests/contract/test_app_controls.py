"""Sign modes, rotation, wildcards, filters, schemas, limits and order."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import standardwebhooks
import stripe

from tests.contract.checks import HOOKS, SECRET, change, refusal, seconds_between
from tests.harness.api import data_of, eventually, throughout, unique
from tests.harness.receiver import HOLD, Reply


def standard_accepts(request, secret):
    try:
        return bool(standardwebhooks.Webhook(secret).verify(request.body, dict(request.headers)))
    except standardwebhooks.WebhookVerificationError:
        return False


def stripe_accepts(request, secret):
    try:
        header = request.headers["X-Zenith-Signature"]
        return stripe.WebhookSignature.verify_header(request.body.decode(), header, secret, 300)
    except stripe.SignatureVerificationError:
        return False


@pytest.mark.parametrize(
    ("mode", "accepts"), [("standard", standard_accepts), ("hmacSha256", stripe_accepts)]
)
def test_either_secret_verifies_during_an_overlap_and_only_the_new_one_after(app, receiver, mode, accepts):
    hook = app.subscribe(receiver.url(), signMode=mode)

    def rotate(seconds):
        return data_of(app.api.post(f"{HOOKS}/{hook['id']}/regenerate-secret", {"overlapSeconds": seconds}))

    def accepted(*secrets):
        sent = len(receiver.requests())
        app.publish()
        request = receiver.wait(count=sent + 1)[-1]
        return [accepts(request, one["secret"]) for one in secrets]

    second = rotate(600)
    assert accepted(hook, second) == [True, True]
    third = rotate(1)
    time.sleep(1)
    assert accepted(hook, second, third) == [False, False, True]
    assert refusal(app.api.post(f"{HOOKS}/{hook['id']}/regenerate-secret", {"overlapSeconds": -1}))


def test_standard_mode_has_its_own_headers_needs_a_base64_secret_and_obeys_410(app, receiver):
    hook = app.subscribe(receiver.script("/hook", 410), signMode="standard")
    event_id = app.publish()

    app.wait_for_deliveries(status="failed")

    [request] = receiver.requests()
    assert (request.headers["webhook-id"], "X-Zenith-Signature" in request.headers) == (event_id, False)
    assert app.subscription(hook["id"])["status"] == "disabled"
    plain = app.subscribe(receiver.url(), secret=SECRET)
    assert refusal(app.api.put(f"{HOOKS}/{plain['id']}", {"signMode": "standard"})).startswith("signMode")


def test_a_wildcard_covers_types_that_are_added_later(api, app, receiver):
    noun = unique("noun")
    app.subscribe(receiver.url(), events=[f"{noun}.*"])

    for code in (f"{noun}.made", f"{noun}.part.made", f"{noun}s.made", noun):
        api.define_event_type(code)
        app.publish(type=code)

    assert [row["eventType"] for row in app.deliveries()] == [f"{noun}.part.made", f"{noun}.made"]


def test_a_filter_needs_every_path_to_match_by_json_type(app, receiver):
    hook = app.subscribe(receiver.url(), filter={"content.channelId": [1, "4"], "draft": None})
    passing = [{"content": {"channelId": value}, "draft": None} for value in (1, 1.0, "4", [2, 1])]
    failing = [{"content": {"channelId": value}, "draft": None} for value in ("1", True, 4, [2], {}, None)]
    failing += [{"content": {"channelId": 1}}, {"content.channelId": 1, "draft": None}, [], 1, None]

    ids = app.publish_many(passing + failing)

    assert sorted(row["eventId"] for row in app.deliveries()) == sorted(ids[:4])
    change(app, hook, filter=None)
    assert app.publish("anything") == app.deliveries()[0]["eventId"]


def test_data_must_meet_its_types_schema_which_developers_can_read(api, app):
    code = unique("invoice")
    line = {"type": "object", "properties": {"price": {"multipleOf": 0.01}, "sku": {"pattern": "^(a+)+$"}}}
    schema = {"properties": {"lines": {"items": {"$ref": "#/$defs/line"}}}, "$defs": {"line": line}}
    api.define_event_type(code, schema=schema)

    def publish(**line):
        return api.post(
            "/api/events", {"type": code, "clientId": app.client_id, "data": {"lines": [{}, line]}}
        )

    data_of(publish(price=19.99, sku="aa"), 202)
    assert refusal(publish(price=0.001)).startswith("data.lines[1].price: ")
    assert refusal(publish(sku="a" * 100 + "!")).startswith("data.lines[1].sku: ")
    assert {kind["code"]: kind["schema"] for kind in data_of(app.api.get(f"{HOOKS}/events"))}[code] == schema
    api.define_event_type(code, schema=None)
    data_of(publish(price=0.001), 202)


def test_a_bad_schema_is_refused_on_save_and_no_reference_is_fetched(api, receiver):
    path = f"/api/event-types/{unique('invoice')}"

    for schema in ({"type": "text"}, [], {"$ref": receiver.url()}, {"$ref": "#"}, {"pattern": "("}):
        assert refusal(api.put(path, {"schema": schema})).startswith("schema"), schema

    refusal(api.get(path), 404)
    assert receiver.connections_made == 0


def fails_once(request):
    return Reply(500 if request.headers["X-Zenith-Attempt"] == "1" else 200, delay=0.02)


def test_max_concurrency_is_reached_and_never_passed_retries_included(app, receiver):
    app.subscribe(receiver.script("/hook", HOLD, HOLD, HOLD, fails_once), maxConcurrency=3)
    app.subscribe(receiver.url("/other"))
    app.publish_many(range(30))

    receiver.wait("/other", 30)
    receiver.release()

    assert max(row["attempt"] for row in app.wait_for_deliveries(60)) == 2
    assert receiver.peak("/hook") == 3


def test_a_rate_limit_holds_over_a_backlog_retries_included_and_waiting_uses_no_attempt(app, receiver):
    hook = app.subscribe(receiver.script("/hook", fails_once), rateLimit=20)
    app.publish_many(range(25))

    deliveries = app.wait_for_deliveries(25)

    assert {row["attempt"] for row in deliveries} == {2}
    # By the sender's clock, as a busy receiver sees requests late, and so in bunches.
    starts = sorted(
        seconds_between(hook["createdAt"], one["createdAt"])
        for row in deliveries
        for one in app.delivery(row["id"])["attempts"]
    )
    assert (
        min(later - earlier for earlier, later in zip(starts, starts[hook["rateLimit"] :], strict=False))
        > 0.9
    )


def test_ordered_deliveries_keep_each_publishers_order_through_retries(api, app, receiver):
    def answer(request):
        first_try = request.headers["X-Zenith-Attempt"] == "1"
        return Reply(500 if first_try and request.json["data"][1] == 7 else 200, delay=0.002)

    app.subscribe(receiver.script("/hook", answer), ordered=True)

    def publish(publisher):
        with api.with_key(api.key) as client:
            for number in range(0, 12, 3):
                client.publish(clientId=app.client_id, data=[publisher, number])
                event = {"type": "order.created", "clientId": app.client_id}
                client.publish_batch(event | {"data": [publisher, number + more]} for more in (1, 2))

    with ThreadPoolExecutor() as threads:
        list(threads.map(publish, range(4)))

    app.wait_for_deliveries(48)
    arrived = [request.json["data"] for request in receiver.requests()]
    for publisher in range(4):
        assert [n for who, n in arrived if who == publisher] == [*range(8), *range(7, 12)]
    assert sum(earlier == later for earlier, later in pairwise(arrived)) == 4
    assert receiver.peak() == 1


def test_an_ordered_delivery_holds_back_later_ones_but_not_a_manual_retry(app, receiver):
    app.subscribe(receiver.script("/hook", 404, Reply(503, {"Retry-After": "600"}), 200), ordered=True)
    failed, _, held = app.publish_many(range(3))
    app.wait_for_deliveries(status="retrying")

    app.api.post(f"{HOOKS}/deliveries/{app.deliveries(eventId=failed)[0]['id']}/retry")

    eventually(lambda: app.deliveries(status="success"))
    throughout(lambda: held not in [request.event_id for request in receiver.requests()], 0.6)


def test_ordering_keys_keep_their_own_order_and_a_stuck_one_holds_back_no_other(api, app, receiver):
    def answer(request):
        key, number = request.json["data"]
        fails_once = number == 2 and request.headers["X-Zenith-Attempt"] == "1"
        return HOLD if key == "stuck" else Reply(500 if fails_once else 200)

    app.subscribe(receiver.script("/hook", answer), ordered=True)
    event, keys = {"type": "order.created", "clientId": app.client_id}, ["stuck", "Ж", 42, None]

    ids = api.publish_batch(event | {"orderingKey": key, "data": [key, n]} for n in range(4) for key in keys)

    app.wait_for_deliveries(12)
    arrived = [request.json["data"] for request in receiver.requests()]
    for key in keys[1:]:
        assert [n for its_key, n in arrived if its_key == key] == [0, 1, 2, 2, 3]
    assert {n for key, n in arrived if key == "stuck"} == {0}
    assert data_of(api.get(f"/api/events/{ids[2]}"))["orderingKey"] == "42"
    assert "orderingKey" not in receiver.requests()[0].json


@pytest.mark.parametrize("key", ["", "k" * 257, "a\0", 1.5, ["a"], True])
def test_a_bad_ordering_key_is_refused_by_name(api, app, key):
    event = {"type": "order.created", "clientId": app.client_id, "data": 1, "orderingKey": key}
    assert refusal(api.post("/api/events", event)).startswith("orderingKey: ")


def test_retry_after_holds_a_subscriptions_other_deliveries_until_its_url_changes(app, receiver):
    hook = app.subscribe(receiver.script("/hook", Reply(429, {"Retry-After": "600"})), maxConcurrency=1)

    *_, last = app.publish_many(range(5))

    app.wait_for_deliveries(status="retrying")
    throughout(lambda: len(receiver.requests()) == 1, 0.6)
    [held] = app.deliveries(eventId=last)
    assert (held["attempt"], app.delivery(held["id"])["explanation"]["reason"]) == (0, "retry_after")
    change(app, hook, url=receiver.url("/new"))
    receiver.wait("/new", 4)


def test_retry_after_holds_the_task_webhooks_of_that_url_alone(app, receiver):
    busy = receiver.script("/busy", Reply(429, {"Retry-After": "2"}), 200)
    first, second, third = tasks = [app.make_task() for _ in range(3)]
    hooks = [task.register(url) for task, url in zip(tasks, [busy, busy, receiver.url()], strict=True)]
    first.report("running")
    first.wait_for_deliveries(hooks[0]["webhook_id"], status="failed")

    second.report("running")
    third.report("running")

    [other], (refused, *later) = receiver.wait("/hook"), receiver.wait("/busy", 3)
    assert min(request.arrived for request in later) > max(refused.arrived + 1.9, other.arrived)
    [delivery] = second.wait_for_deliveries(hooks[1]["webhook_id"])
    assert delivery["attempt_num"] == 1
