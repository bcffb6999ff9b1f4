"""Apps, their keys, event types, and the events of sites."""

import random
import re
from datetime import UTC, datetime, timedelta

from django.apps import apps

from tests.contract.checks import HOOKS, change, refusal, run_job
from tests.harness.api import data_of, eventually, unique
from tests.harness.receiver import HOLD

OURS = ("webhooks", "openplatform")
CMS_TYPES = [f"cms.content.{verb}" for verb in ("published", "updated", "offline", "recycled", "deleted")]


def new_site():
    return random.randrange(2**62, 2**63)


def grant(api, app, *site_ids):
    data_of(api.put(f"/api/apps/{app.client_id}", {"siteIds": site_ids}))


def test_an_app_is_made_read_changed_and_listed(api):
    made = data_of(api.post("/api/apps", {"name": "Shop", "quota": {"daily": 5}, "siteIds": [2, 1, 2]}))
    path = f"/api/apps/{made['clientId']}"

    changed = data_of(api.put(path, {"ownerEmail": "dev@example.com", "quota": {"qps": 3}, "clientId": "x"}))

    assert (made["quota"], made["siteIds"]) == ({"qps": 0, "daily": 5, "monthly": 0}, [1, 2])
    assert changed == made | {
        "ownerEmail": "dev@example.com",
        "quota": {"qps": 3, "daily": 5, "monthly": 0},
        "updatedAt": changed["updatedAt"],
    }
    assert data_of(api.get(path)) == data_of(api.get("/api/apps"))["list"][0] == changed
    refusal(api.post("/api/apps", {"name": "Twin", "clientId": made["clientId"]}), 409)
    for fields in ({"clientId": "a/b"}, {"ownerEmail": "x"}, {"quota": {"qps": -1}}, {"siteIds": [0]}):
        assert refusal(api.post("/api/apps", {"name": "Bad", **fields})).startswith(next(iter(fields)))


def test_a_client_id_that_is_used_again_inherits_nothing(stack, api, app, receiver):
    hook = app.subscribe(receiver.script("/hook", 404))
    event_id = app.publish(idempotencyKey="first")
    app.wait_for_deliveries(status="failed")

    data_of(api.delete(f"/api/apps/{app.client_id}"))
    heir = api.make_app(clientId=app.client_id)

    refusal(app.api.get(HOOKS), 401)
    assert heir.api.list_all(HOOKS) == heir.deliveries() == heir.api.list_all("/api/notifications") == []
    refusal(heir.api.get(f"/api/events/{event_id}"), 404)
    assert heir.publish(idempotencyKey="first") != event_id
    eventually(lambda: api.get(f"/api/events/{event_id}").status_code == 404)
    eventually(
        lambda: not stack.query("SELECT 1 FROM webhooks_delivery WHERE endpoint_id = %s", [hook["id"]])
    )


def test_a_deleted_app_is_erased(stack, api, receiver):
    name, address, context = unique("name"), f"{unique('owner')}@example.com", unique("context")
    app = api.make_app(name=name, ownerEmail=address)
    app.subscribe(receiver.script("/hook", 404))
    hooked, bare = app.make_task(context_id=context), app.make_task()
    webhook = hooked.register(receiver.url("/task"))
    hooked.report("running")
    app.publish(context)
    hooked.wait_for_deliveries(webhook["webhook_id"])
    app.wait_for_deliveries(status="failed")
    bystander = api.make_app().make_task()
    its_webhook = bystander.register(receiver.url("/task"))
    bystander.report("running")
    traces = [name, address, context, app.client_id, hooked.id, bare.id]
    assert found_in_tables(stack, traces) == traces

    data_of(api.delete(f"/api/apps/{app.client_id}"))

    assert found_in_tables(stack, [name, address]) == []
    eventually(lambda: found_in_tables(stack, traces) == [])
    bystander.wait_for_deliveries(its_webhook["webhook_id"])


def found_in_tables(stack, texts):
    tables = [model._meta.db_table for model in apps.get_models() if model._meta.app_label in OURS]
    rows = str([stack.query(f"SELECT * FROM {table}") for table in tables])
    return [text for text in texts if text in rows]


def test_a_key_is_shown_once_and_can_be_revoked_or_expire(api, app):
    keys = f"/api/apps/{app.client_id}/keys"
    made = app.make_key(name="CI")
    brief = app.make_key(expiresAt=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())

    assert re.fullmatch("oag_[0-9a-f]{64}", made["key"])
    assert (made["prefix"], made["scopes"]) == (
        made["key"][:12],
        ["open:webhook:view", "open:webhook:manage"],
    )
    assert made["key"] not in api.get(keys).text
    data_of(api.with_key(made["key"]).get(HOOKS))
    data_of(api.delete(f"{keys}/{made['id']}"))
    refusal(api.with_key(made["key"]).get(HOOKS), 401)
    eventually(lambda: api.with_key(brief["key"]).get(HOOKS).status_code == 401)


def test_an_app_key_may_hold_any_scope_but_the_platforms(api, app):
    assert app.make_key(scopes=["shop:order:view"])["scopes"] == ["shop:order:view"]
    for scope in (
        "open:app:manage",
        "open:event:publish",
        "open:task:write",
        "open:metrics:view",
        "*",
        "open:x",
    ):
        assert refusal(api.post(f"/api/apps/{app.client_id}/keys", {"scopes": [scope]})).startswith("scopes")


def test_an_event_type_is_added_and_changed(api):
    code = unique("invoice.paid")

    assert api.define_event_type(code)["label"] == code
    api.define_event_type(code, description="When money arrives")

    shown = api.define_event_type(code, label="Paid")
    assert shown == {
        "code": code,
        "label": "Paid",
        "description": "When money arrives",
        "schema": None,
        "example": None,
        "archived": False,
    }
    assert refusal(api.put("/api/event-types/a b", {})).startswith("code")


def test_a_sites_events_reach_only_the_apps_that_hold_it(api, receiver):
    site = new_site()
    first, second, outsider = (api.make_app(siteIds=sites) for sites in ([site], [1, site], [1]))
    for app in (first, second, outsider):
        hook = app.subscribe(receiver.url(f"/{app.client_id}"), events=["cms.*"])

    ids = [api.publish(type=code, siteId=site) for code in CMS_TYPES]
    api.publish(type=CMS_TYPES[0], siteId=new_site())

    for app in (first, second):
        bodies = [request.json for request in receiver.wait(f"/{app.client_id}", 5)]
        assert sorted(body["type"] for body in bodies) == sorted(CMS_TYPES)
        assert all((body["clientId"], body["scope"]) == (None, {"siteId": site}) for body in bodies)
        shown = data_of(app.api.get(f"/api/events/{ids[0]}"))
        assert [row["clientId"] for row in shown["deliveries"]] == [app.client_id]
    refusal(outsider.api.get(f"/api/events/{ids[0]}"), 404)
    grant(api, outsider, site)
    refusal(outsider.api.get(f"/api/events/{ids[0]}"), 404)
    assert run_job(outsider, hook, "replay-missed")["scheduled"] == len(outsider.deliveries()) == 0


def test_an_app_that_loses_a_site_gets_nothing_more_of_it_by_any_way(api, receiver):
    site = new_site()
    app = api.make_app(siteIds=[site])
    hook = app.subscribe(receiver.script("/hook", 404, HOLD), ordered=True, events=["cms.*"])
    failed, _, queued = (api.publish(type=CMS_TYPES[0], siteId=site) for _ in range(3))
    [delivery] = app.wait_for_deliveries(status="failed")
    receiver.wait(count=2)

    grant(api, app)
    receiver.release()

    assert app.wait_for_deliveries(status="failed", eventId=queued)[0]["attempt"] == 0
    assert app.api.list_all(f"{HOOKS}/deliveries") == app.api.list_all("/api/notifications") == []
    refusal(app.api.get(f"/api/events/{failed}"), 404)
    refusal(app.api.post(f"{HOOKS}/deliveries/{delivery['id']}/retry"), 404)
    assert refusal(api.post(f"{HOOKS}/deliveries/{delivery['id']}/retry")).startswith("siteId")
    late = app.subscribe(receiver.url("/late"), events=["cms.*"])
    assert run_job(app, hook, "recover")["scheduled"] == run_job(app, late, "replay-missed")["scheduled"] == 0
    assert len(receiver.requests()) == 2

    change(app, hook, status="disabled")
    api.publish(type=CMS_TYPES[0], siteId=site)
    grant(api, app, site)
    assert run_job(app, late, "replay-missed")["scheduled"] == 3
