"""What each caller sees, on both databases: whose rows, which of them, and how much of a URL."""

import pytest

from tests.contract.checks import HOOKS, change, refusal, task_refusal
from tests.harness.api import AGENT, EVENT_TYPE, data_of, eventually, unique

LOG, NOTICES = f"{HOOKS}/deliveries", "/api/notifications"


def ids(client, path, **filters):
    return [row["id"] for row in client.list_all(path, **filters)]


@pytest.fixture
def two_apps(api, app, receiver):
    """Each with a subscription, a failed delivery and its notice."""
    both = [app, api.make_app()]
    for one in both:
        one.hook, one.event_id = one.subscribe(receiver.script("/hook", 404)), one.publish()
    for one in both:
        one.rows = {HOOKS: one.hook["id"], LOG: one.wait_for_deliveries(status="failed")[0]["id"]}
        [one.rows[NOTICES]] = eventually(lambda one=one: ids(api, NOTICES, clientId=one.client_id))
    return both


def test_an_app_sees_only_its_own_rows_whatever_it_filters_by(api, two_apps):
    mine, theirs = two_apps

    for path, own in mine.rows.items():
        assert ids(mine.api, path) == ids(api, path, clientId=mine.client_id) == [own]
        assert ids(mine.api, path, clientId=theirs.client_id) == ids(api, path, clientId="nobody") == []
    for path in (LOG, NOTICES):
        assert ids(api, path, subscriptionId=theirs.hook["id"]) == [theirs.rows[path]]
        assert ids(mine.api, path, subscriptionId=theirs.hook["id"]) == []
    found = {"eventId": theirs.event_id, "eventType": EVENT_TYPE, "status": "failed"}
    assert (ids(api, LOG, **found), ids(mine.api, LOG, **found)) == ([theirs.rows[LOG]], [])
    assert ids(mine.api, LOG, eventType="app.test") == ids(mine.api, LOG, status="success") == []
    for path in (
        f"{HOOKS}/{theirs.hook['id']}",
        f"{LOG}/{theirs.rows[LOG]}",
        f"/api/events/{theirs.event_id}",
    ):
        refusal(mine.api.get(path), 404)
    assert data_of(mine.api.post(f"{LOG}/batch-retry", {"ids": [theirs.rows[LOG]]})) == {"scheduled": 0}
    task_refusal(mine.api.get(theirs.make_task().path), 403, "forbidden")


def test_only_a_caller_who_may_change_a_url_sees_it_whole(app, receiver):
    whole, masked = receiver.url("/in/T0K3N0123456789abcdefXYZ?key=hush"), receiver.url("/in/***?key=***")
    hook, task = app.subscribe(whole), app.make_task()
    task.register(whole)

    def rpc(client, method, **params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"taskId": task.id, **params}}
        return client.post(f"/a2a/{AGENT}", call).json()["result"]

    def urls(client):
        rows = [
            data_of(client.get(f"{HOOKS}/{hook['id']}")),
            *client.list_all(HOOKS),
            *data_of(client.get(f"{task.path}/webhooks"))["webhooks"],
            rpc(client, "GetTaskPushNotificationConfig", id="c"),
            *rpc(client, "ListTaskPushNotificationConfigs")["configs"],
        ]
        return [row["url"] for row in rows]

    rpc(app.api, "CreateTaskPushNotificationConfig", id="c", url=whole)
    change(app, hook, url=masked)

    with app.api.with_key(app.make_key(scopes=["open:webhook:view"])["key"]) as viewer:
        assert urls(viewer) == [masked] * 6
        assert ids(viewer, HOOKS, keyword="hush") == ids(viewer, HOOKS, keyword="T0K3N") == []
    assert urls(app.api) == [whole] * 6


def test_an_event_type_is_deleted_once_no_subscription_names_it(api, app, receiver):
    code = unique("Shop:orders/paid")
    api.define_event_type(code)
    hook = app.subscribe(receiver.url(), events=[code])

    assert refusal(api.delete(f"/api/event-types/{code}"), 409).startswith("code")
    change(app, hook, events=[])
    data_of(api.delete(f"/api/event-types/{code}"))

    refusal(api.delete(f"/api/event-types/{code}"), 404)
