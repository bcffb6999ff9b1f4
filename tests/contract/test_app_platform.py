"""Subscriptions to all apps, Hooklane's own events, broadcasts, usage, the catalogue and catching up."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.contract.checks import HOOKS, change, on_procfile, refusal, run_job
from tests.harness.api import EVENT_TYPE, data_of, eventually, throughout, unique
from tests.harness.receiver import Reply


@pytest.fixture
def watch(api):
    made = []

    def subscribe(url, **fields):
        made.append(data_of(api.post(HOOKS, {"name": "All", "allApps": True, "url": url, **fields})))
        return made[-1]

    yield subscribe
    for hook in made:
        data_of(api.delete(f"{HOOKS}/{hook['id']}"))


def counts(job):
    return job["status"], job["scheduled"], job["succeeded"], job["failed"]


def test_the_platform_gets_every_event_once_and_no_app_sees_its_subscription(api, receiver, watch):
    site = int(unique("")[1:], 16)
    app, _ = api.make_app(siteIds=[site]), api.make_app(siteIds=[site])
    hook = watch(receiver.url(), events=[EVENT_TYPE])
    sent = [
        app.publish(),
        api.publish(siteId=site),
        api.publish(siteId=site + 1),
        api.publish(broadcast=True),
    ]
    assert sorted(request.event_id for request in receiver.wait(count=4)) == sorted(sent)
    assert (hook["clientId"], hook["allApps"], app.api.list_all(HOOKS)) == (None, True, [])
    assert (
        data_of(app.api.get(f"/api/events/{sent[0]}"))["deliveries"]
        == app.api.list_all(f"{HOOKS}/deliveries")
        == []
    )
    refusal(app.api.get(f"{HOOKS}/{hook['id']}"), 404)
    body = {"name": "n", "url": receiver.url(), "allApps": True}
    refusal(app.api.post(HOOKS, body), 403)
    assert "either" in refusal(api.post(HOOKS, body | {"clientId": app.client_id}))

    data_of(api.put(f"{HOOKS}/{hook['id']}", {"status": "disabled"}))
    missed = [app.publish(), api.publish(siteId=site)]
    data_of(api.post(f"{HOOKS}/{hook['id']}/catch-up"))
    assert sorted(request.event_id for request in receiver.wait(count=6)) == sorted(sent + missed)


def test_hooklanes_own_events_reach_the_platform_alone(api, app, receiver, watch):
    watch(receiver.script("/failing", 404), events=["hooklane.*"])
    watch(
        receiver.url("/own"),
        events=["hooklane.*"],
        ordered=True,
        filter={"subscriptionId": {"$exists": True}},
    )
    everything = app.subscribe(receiver.url("/app"))
    hook = app.subscribe(receiver.script("/gone", 410), signMode="standard")
    change(app, hook, name="New")
    change(app, hook, name="New")
    app.publish()
    [failed] = app.wait_for_deliveries(status="failed")
    eventually(lambda: app.subscription(hook["id"])["autoDisabledAt"])
    change(app, hook, status="enabled")
    change(app, hook, status="disabled")
    data_of(app.api.delete(f"{HOOKS}/{hook['id']}"))

    def seen():
        own = [one.json for one in receiver.requests("/own") if one.json["clientId"] == app.client_id]
        return len(own) >= 8 and [(one["type"].removeprefix("hooklane."), one["data"]) for one in own]

    about = {"subscriptionId": hook["id"]}
    assert eventually(seen) == [
        ("subscription.created", {"subscriptionId": everything["id"]}),
        ("subscription.created", about),
        ("subscription.updated", about),
        ("delivery.failed", about | {"deliveryId": failed["id"]}),
        ("subscription.disabled", about | {"automatic": True}),
        ("subscription.updated", about),
        ("subscription.disabled", about | {"automatic": False}),
        ("subscription.deleted", about),
    ]
    run_job(app, everything, "catch-up")
    assert [one.json["type"] for one in receiver.requests("/app")] == [EVENT_TYPE]
    assert [one["type"] for one in app.api.list_all("/api/events")] == [EVENT_TYPE]
    own = "hooklane.delivery.failed"
    assert "allApps" in refusal(app.api.put(f"{HOOKS}/{everything['id']}", {"events": [own]}))
    assert "only Hooklane" in refusal(
        api.post("/api/events", {"type": own, "clientId": app.client_id, "data": 1})
    )


def test_a_broadcast_survives_a_crash_and_keeps_the_cap_of_five(make_stack, receiver, tmp_path):
    stack = make_stack()
    stack.api.define_event_type(EVENT_TYPE)
    lines = [f'{{"kind": "app", "clientId": "{n}", "name": "n"}}' for n in range(700)]
    for n in range(700):
        url = receiver.script(f"/{n}", Reply(delay=0.002))
        fields = f'"externalId": "a", "name": "n", "url": "{url}", "filter": {{"n": {int(n >= 100)}}}'
        lines.append(f'{{"kind": "subscription", "clientId": "{n}", {fields}}}')
    (tmp_path / "apps").write_text("\n".join(lines))
    stack.manage("import_setup", str(tmp_path / "apps"))

    event_id = stack.api.publish(broadcast=True)
    late = stack.api.make_app()
    late.subscribe(receiver.url("/late"))
    receiver.wait(count=20)
    stack.kill()
    assert stack.query("SELECT 1 FROM openplatform_broadcast")
    stack.start()

    eventually(lambda: data_of(stack.api.get(f"/api/events/{event_id}"))["counts"]["success"] == 600, 60)
    assert {one.path for one in receiver.requests()} == {f"/{n}" for n in range(100, 700)}
    assert stack.query("SELECT count(*) FROM webhooks_delivery") == [(600,)]
    assert receiver.peak() <= 5
    assert receiver.requests()[0].json["clientId"] is None
    refusal(late.api.get(f"/api/events/{event_id}"), 404)


def test_usage_counts_calls_with_or_without_a_cap_and_uses_none(api):
    capped, free = api.make_app(quota={"daily": 2}), api.make_app()
    for app in (capped, free, capped, free, capped):
        app.api.get(HOOKS)
    for app, limit in ((capped, 2), (free, 0)):
        path = f"/api/apps/{app.client_id}/usage"
        expected = {"daily": {"used": 2, "limit": limit}, "monthly": {"used": 2, "limit": 0}}
        assert data_of(app.api.get(path)) == data_of(api.get(path)) == expected
    refusal(capped.api.get(path), 404)


def test_an_external_id_is_unique_within_its_app(api, app, receiver):
    hook = app.subscribe(receiver.url(), externalId=7)
    other = app.subscribe(receiver.url())
    api.make_app().subscribe(receiver.url(), externalId="7")
    assert [one["id"] for one in app.api.list_all(HOOKS, externalId="7")] == [hook["id"]]
    refusal(app.api.post(HOOKS, {"name": "n", "url": receiver.url(), "externalId": "7"}), 409)
    refusal(app.api.put(f"{HOOKS}/{other['id']}", {"externalId": "7"}), 409)
    data_of(app.api.delete(f"{HOOKS}/{hook['id']}"))
    assert change(app, other, externalId="7")["externalId"] == "7"


def test_a_type_has_an_example_that_passes_its_schema_and_can_be_archived(api, app, receiver):
    code, schema = unique("kind"), {"properties": {"n": {"type": "integer"}}}
    path = f"/api/event-types/{code}"
    assert "example.n" in refusal(api.put(path, {"schema": schema, "example": {"n": "1"}}))
    api.define_event_type(code, schema=schema)
    hook = app.subscribe(receiver.url(), events=[code])
    test = f"{HOOKS}/{hook['id']}/test"
    assert "no example" in refusal(app.api.post(test, {"type": code}))
    api.define_event_type(code, example={"n": 1})
    assert "example breaks it" in refusal(api.put(path, {"schema": {"type": "string"}}))
    data_of(app.api.post(test, {"type": code}))
    assert (receiver.wait()[0].json["type"], receiver.wait()[0].json["data"]) == (code, {"n": 1})

    api.define_event_type(code, archived=True)
    assert "archived" in refusal(
        api.post("/api/events", {"type": code, "clientId": app.client_id, "data": {}})
    )
    assert "archived" in refusal(app.api.post(HOOKS, {"name": "n", "url": receiver.url(), "events": [code]}))
    assert change(app, hook, events=[code, EVENT_TYPE])["events"] == [code, EVENT_TYPE]
    assert app.deliveries(eventType=code)
    refusal(api.delete(path), 409)


def test_catch_up_covers_every_outage_and_no_test_and_sends_nothing_twice(app, receiver):
    hook = app.subscribe(receiver.script("/hook", 404))
    data_of(app.api.post(f"{HOOKS}/{hook['id']}/test"))
    sent = []
    for _ in range(2):
        change(app, hook, status="enabled")
        sent += app.publish_many(range(7))
        eventually(lambda: app.subscription(hook["id"])["autoDisabledAt"])
        sent += app.publish_many(range(3))
    app.wait_for_deliveries(15, "failed")
    before = len(receiver.requests())
    receiver.script("/hook", lambda request: 404 if request.event_id == sent[0] else Reply(delay=0.2))

    assert counts(run_job(app, hook, "catch-up", {})) == ("completed", 20, 19, 1)
    assert sorted(request.event_id for request in receiver.requests()[before:]) == sorted(sent)
    [failed] = app.deliveries(eventId=sent[0])
    receiver.script("/hook", 200)
    data_of(app.api.post(f"{HOOKS}/deliveries/{failed['id']}/resend"))
    assert counts(run_job(app, hook, "catch-up", {})) == ("completed", 0, 0, 0)


@on_procfile
def test_catch_up_gets_an_event_that_was_routed_before_it_and_committed_after(stack, app, receiver, tmp_path):
    hook = app.subscribe(receiver.url(), status="disabled")
    script = f"""
import openplatform, pathlib, time
from django.db import transaction
with transaction.atomic():
    openplatform.publish("{EVENT_TYPE}", "late", client_id="{app.client_id}")
    pathlib.Path("{tmp_path}/routed").touch()
    while not pathlib.Path("{tmp_path}/commit").exists():
        time.sleep(0.02)
"""
    with ThreadPoolExecutor() as threads:
        publisher = threads.submit(stack.manage, "shell", "-c", script)
        try:
            eventually((tmp_path / "routed").exists)
            assert run_job(app, hook, "catch-up", {})["scheduled"] == 0
        finally:
            (tmp_path / "commit").touch()
        publisher.result()
    assert receiver.wait()[0].json["data"] == "late"
    throughout(lambda: len(app.deliveries()) == 1, 0.3)


def test_catch_up_covers_what_was_in_flight_and_replays_a_batch_in_its_order(app, receiver):
    hook = app.subscribe(receiver.script("/hook", Reply(404, hold=True), 200), ordered=True)
    first = app.publish()
    receiver.wait()
    change(app, hook, status="disabled")
    missed = [unique("event") for _ in range(8)]
    app.platform.publish_batch(
        {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1, "eventId": one} for one in missed
    )

    data_of(app.api.post(f"{HOOKS}/{hook['id']}/catch-up", {}))
    receiver.release()

    assert [request.event_id for request in receiver.wait(count=10)] == [first, first, *missed]
