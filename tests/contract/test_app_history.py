"""A platform's own event ids, what the log shows, sending again, and erasure."""

from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from tests.contract.checks import HOOKS, MASK, at_once, change, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually, unique
from tests.harness.receiver import Reply
from tests.harness.stack import Embedded


def ids_of(api, **filters):
    return [event["eventId"] for event in api.list_all("/api/events", **filters)]


def test_an_own_id_is_seen_everywhere_and_acts_as_an_idempotency_key(api, app, receiver):
    app.subscribe(receiver.url(), signMode="standard")
    own = unique("evt_A:1")
    event = {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1, "eventId": own}
    receipts = [data_of(one, 202) for one in at_once(api, [("POST", "/api/events", event)] * 4)]
    assert sorted(one["duplicate"] for one in receipts) == [False, True, True, True]
    assert {one["eventId"] for one in receipts} == {own}

    [request] = receiver.wait()
    assert (request.event_id, request.headers["webhook-id"], request.json["eventId"]) == (own, own, own)
    assert [one["eventId"] for one in app.wait_for_deliveries(eventId=own)] == ids_of(app.api) == [own]
    assert data_of(app.api.get(f"/api/events/{own}"))["data"] == 1
    assert "eventId" in refusal(api.post("/api/events", event | {"data": 2}), 409)
    assert "another app" in refusal(
        api.post("/api/events", event | {"clientId": api.make_app().client_id}), 409
    )
    for bad in ("", "a.b", "a" * 129, "é"):
        assert "eventId" in refusal(api.post("/api/events", event | {"eventId": bad}))


def test_an_id_may_repeat_in_a_batch_and_may_be_any_word(api, app):
    generated = app.publish(1)
    events = [
        {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1, "eventId": one}
        for one in ("batch", "batch", generated)
    ]
    receipts = data_of(api.post("/api/events/batch", {"events": events}), 202)["events"]
    assert [one["duplicate"] for one in receipts] == [False, True, True]
    assert data_of(api.get("/api/events/batch"))["eventId"] == "batch"
    data_of(api.delete("/api/events/batch"))
    assert ids_of(app.api) == [generated]


def test_lists_filter_by_time_type_and_recipient_within_the_callers_rights(api, receiver):
    site = int(unique("")[1:], 16)
    early = api.publish(siteId=site)
    app, other = api.make_app(siteIds=[site]), api.make_app()
    app.subscribe(receiver.url())
    first, foreign = app.publish(), other.publish()
    between = datetime.now(UTC).isoformat()
    second, third = app.publish(type="cms.content.updated"), api.publish(siteId=site)
    app.make_task().report("running")

    assert ids_of(app.api) == [third, second, first]
    assert ids_of(api, siteId=site) == [third, early]
    assert ids_of(api, clientId=other.client_id) == [foreign]
    assert ids_of(app.api, clientId=other.client_id) == ids_of(api, clientId="nobody") == []
    assert ids_of(app.api, type=EVENT_TYPE, since=between) == [third]
    assert ids_of(app.api, until=between) == [first]
    assert [one["eventId"] for one in app.deliveries(since=between)] == [third, second]
    assert [one["eventId"] for one in app.deliveries(until=between)] == [first]
    assert data_of(app.api.get(f"/api/events?since={quote(between, safe=':+')}"))["total"] == 2
    assert "since" in refusal(app.api.get("/api/events?since=2027-01-04T10:00"))
    assert "after until" in refusal(
        app.api.get("/api/events?since=2027-01-02T00:00Z&until=2027-01-01T00:00Z")
    )


def test_a_delivery_shows_its_request_as_it_was_sent(app, receiver):
    refusing = Reply(500, {"X-Trace": "t-1", "Set-Cookie": "id=hush", "X-Echo": "my-own-token"})
    basic = {"type": "basic", "username": "a", "password": "b"}
    url = receiver.script("/hook", refusing, 200)
    hook = app.subscribe(url, headers={"X-Token": "my-own-token"}, auth=basic, bodyTemplate={"n": "{{data}}"})
    app.publish("Zoë")
    [row] = app.wait_for_deliveries()
    change(app, hook, bodyTemplate="other", signMode="none", headers=None)

    shown, sent = app.delivery(row["id"]), receiver.requests()[-1]
    expected = {name: value for name, value in sent.headers.items() if name not in ("Host", "Content-Length")}
    assert shown["requestHeaders"] == expected | {"X-Token": MASK, "Authorization": MASK}
    assert shown["requestBody"] == sent.body.decode()
    failed, succeeded = (attempt["responseHeaders"] for attempt in shown["attempts"])
    assert failed == {"content-length": "0", "x-trace": "t-1", "set-cookie": "***", "x-echo": "***"}
    assert succeeded is None


def test_a_pulled_delivery_shows_what_was_handed_over(app):
    hook = app.subscribe(None, transport="pull")
    app.publish()
    [pulled] = data_of(app.api.post(f"{HOOKS}/{hook['id']}/pull"))["deliveries"]
    data_of(app.api.post(f"{HOOKS}/{hook['id']}/ack", {"receipts": [pulled["receipt"]]}))
    shown = app.delivery(pulled["id"])
    assert (shown["requestHeaders"], shown["requestBody"]) == (pulled["headers"], pulled["body"])


def test_resend_repeats_a_success_and_brings_a_retry_forward(api, app, receiver):
    hook = app.subscribe(receiver.script("/hook", Reply(429, {"Retry-After": "600"}), 200))
    event_id = app.publish()
    [waiting] = app.wait_for_deliveries(status="retrying")
    path = f"{HOOKS}/deliveries/{waiting['id']}/resend"
    assert data_of(app.api.post(path))["deliveryId"] == waiting["id"]
    assert app.wait_for_deliveries()[0]["attempt"] == 2

    new_id = data_of(app.api.post(path))["deliveryId"]
    new, old = app.wait_for_deliveries(2)
    assert (new["id"], new["resendOf"], new["eventId"], old["resendOf"]) == (
        new_id,
        old["id"],
        event_id,
        None,
    )
    assert len({request.body for request in receiver.wait(count=3)}) == 1
    refusal(api.make_app().api.post(path), 404)
    change(app, hook, status="disabled")
    assert "disabled" in refusal(app.api.post(path))


def dump_of(stack):
    if isinstance(stack, Embedded):
        tables = [name for (name,) in stack.query("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return repr([stack.query(f"SELECT * FROM {table}") for table in tables])
    return stack.postgres.dump(stack.database).decode()


def traces(stack, *words):
    dump = dump_of(stack)
    return [word for word in words if word in dump or word.encode().hex() in dump]


@pytest.fixture
def watcher(api, receiver):
    hook = data_of(api.post(HOOKS, {"name": "All", "allApps": True, "url": receiver.url("/all")}))
    yield hook
    api.delete(f"{HOOKS}/{hook['id']}")


def test_an_erased_event_leaves_no_byte_and_is_never_sent(stack, api, app, receiver, watcher):
    words = [unique(kind) for kind in ("person", "id", "key", "order")]
    echo = receiver.script("/echo", lambda request: Reply(404, {"X-Echo": words[0]}, request.body))
    app.subscribe(echo)
    pulling = app.subscribe(None, transport="pull")
    app.publish({"name": words[0]}, eventId=words[1], idempotencyKey=words[2], orderingKey=words[3])
    app.wait_for_deliveries(status="failed")
    assert traces(stack, *words) == words

    data_of(api.delete(f"/api/events/{words[1]}"))
    assert traces(stack, *words) == []
    assert app.deliveries() == app.api.list_all("/api/notifications") == []
    assert data_of(app.api.post(f"{HOOKS}/{pulling['id']}/pull"))["deliveries"] == []
    refusal(api.delete(f"/api/events/{words[1]}"), 404)
    refusal(app.api.delete(f"/api/events/{app.publish()}"), 403)


def test_erasure_finds_the_notices_of_a_subscription_that_was_deleted_first(stack, api, app, receiver):
    hook = app.subscribe(receiver.script("/hook", 404))
    erased, _ = app.publish_many(range(2))
    app.wait_for_deliveries(2, "failed")
    data_of(app.api.delete(f"{HOOKS}/{hook['id']}"))
    eventually(
        lambda: not stack.query("SELECT id FROM webhooks_delivery WHERE endpoint_id = %s", [hook["id"]])
    )

    def notices():
        return stack.query("SELECT id FROM openplatform_notice WHERE subscription_id = %s", [hook["id"]])

    data_of(api.delete(f"/api/events/{erased}"))
    assert len(notices()) == 1
    data_of(api.delete(f"/api/apps/{app.client_id}"))
    eventually(lambda: not notices())


def test_a_deleted_app_leaves_no_byte(stack, api, receiver, watcher):
    names = ["client", "name", "owner", "key", "hook", "path", "external", "filter", "template", "data"]
    names += ["task", "context", "reply"]
    w = {name: unique(name) for name in names}
    app = api.make_app(clientId=w["client"], name=w["name"], ownerEmail=f"{w['owner']}@example.com")
    app.make_key(name=w["key"])
    url = receiver.script(f"/{w['path']}", Reply(404, body=w["reply"].encode()))
    fields = {
        "filter": {"a": {"$ne": w["filter"]}},
        "bodyTemplate": w["template"],
        "externalId": w["external"],
    }
    hook = app.subscribe(url, name=w["hook"], **fields)
    app.publish({"a": w["data"]})
    task = app.make_task(task_id=w["task"], context_id=w["context"])
    task.register(url)
    task.report("running")
    app.wait_for_deliveries(status="failed")
    with api.with_key(None) as operator:
        operator.log_in(*stack.create_operator())
        form = {"csrfmiddlewaretoken": operator.session.cookies["csrftoken"]}
        assert operator.session.post(
            f"{stack.url}/admin/openplatform/subscription/{hook['id']}/test/", form
        ).ok
    assert traces(stack, *w.values()) == list(w.values())

    data_of(api.delete(f"/api/apps/{w['client']}"))

    def has_gone():
        assert traces(stack, *w.values()) == []
        return True

    eventually(has_gone)
