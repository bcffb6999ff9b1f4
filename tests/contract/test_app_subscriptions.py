"""Creating, reading, changing and deleting subscriptions."""

import re

import pytest

from tests.contract.checks import HOOKS, MASK, SECRET, at_once, change, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually
from tests.harness.receiver import Reply


def test_a_new_subscription_has_its_defaults_and_shows_its_secret_once(app, receiver):
    answer = app.api.post(HOOKS, {"name": "Orders", "url": receiver.url()})

    created = data_of(answer)
    assert (answer.json()["code"], answer.json()["message"]) == (0, "success")
    secret = created.pop("secret")
    assert re.fullmatch("whsec_[0-9a-f]{48}", secret)
    assert created == {
        **dict.fromkeys(
            ["externalId", "bodyTemplate", "signature", "auth", "tls", "idleSeconds", "publicKey"]
        ),
        "allApps": False,
        "failurePolicy": "strict",
        "transport": "push",
        "id": created["id"],
        "clientId": app.client_id,
        "name": "Orders",
        "url": receiver.url(),
        "signMode": "hmacSha256",
        "events": [],
        "filter": {},
        "headers": {},
        "status": "enabled",
        "maxConcurrency": 100,
        "rateLimit": None,
        "ordered": False,
        "hasSecret": True,
        "secretMasked": MASK,
        "lastDeliveryAt": None,
        "consecutiveFailures": 0,
        "autoDisabledAt": None,
        "createdAt": created["createdAt"],
        "updatedAt": created["updatedAt"],
    }
    assert created["createdAt"].endswith("Z")
    assert app.subscription(created["id"]) == created
    assert app.api.list_all(HOOKS) == [created]


def test_a_platform_key_names_the_app_and_an_app_key_names_no_other(api, app, receiver):
    fields = {"name": "Hook", "url": receiver.url()}

    assert refusal(api.post(HOOKS, fields)).startswith("clientId")
    assert data_of(api.post(HOOKS, {**fields, "clientId": app.client_id}))["clientId"] == app.client_id
    refusal(app.api.post(HOOKS, {**fields, "clientId": api.make_app().client_id}), 403)


def test_lists_are_paged_newest_first_and_filtered(api, app, receiver):
    ids = [app.subscribe(receiver.url(f"/path{n}"), name=f"Hook {n}%")["id"] for n in range(12)]
    change(app, {"id": ids[0]}, status="disabled")

    def listed(client=app.api, **query):
        return [row["id"] for row in data_of(client.get(HOOKS, params=query))["list"]]

    page = data_of(app.api.get(HOOKS))
    assert (page["total"], page["page"], page["pageSize"]) == (12, 1, 10)
    assert listed() + listed(page=2) + listed(page=3) == ids[::-1]
    assert listed(status="disabled") == [ids[0]]
    assert listed(keyword="hook 3%") == listed(keyword="/PATH3") == [ids[3]]
    assert listed(api, clientId=app.client_id, pageSize=200, keyword="") == ids[::-1]
    for query in ({"page": 0}, {"pageSize": 201}, {"page": "x"}, {"status": "deleted"}):
        assert refusal(app.api.get(HOOKS, params=query)).startswith(next(iter(query)))


def test_an_update_changes_only_what_is_given_and_what_was_read_can_be_sent_back(api, app, receiver):
    hook = app.subscribe(receiver.url(), events=[EVENT_TYPE], headers={"X-Token": "hush-hush"}, rateLimit=9)
    before = app.subscription(hook["id"])

    renamed = data_of(app.api.patch(f"{HOOKS}/{hook['id']}", {"name": "New"}))
    echoed = change(app, hook, **{**renamed, "clientId": api.make_app().client_id})

    assert echoed == before | {"name": "New", "updatedAt": echoed["updatedAt"]}
    assert echoed["headers"] == {"X-Token": MASK}
    app.publish()
    assert receiver.wait()[0].headers["X-Token"] == "hush-hush"


BAD_FIELDS = [
    {"name": ""},
    {"name": 5},
    {"name": "x" * 201},
    {"name": "a\0b"},
    {"url": "ftp://127.0.0.1/"},
    {"url": "http://user:password@127.0.0.1/"},
    {"url": "http://127.0.0.1/a\\b"},
    {"url": "http://127.0.0.2/"},
    {"signMode": "rsa"},
    {"status": "deleted"},
    {"events": "order.created"},
    {"events": ["order.creatd"]},
    {"events": ["*.created"]},
    {"headers": {"Host": "x"}},
    {"headers": {"X-Zenith-Event": "x"}},
    {"headers": {"webhook-id": "x"}},
    {"headers": {"X-A": "a\nX: b"}},
    {"headers": {"X-A": "€"}},
    {"headers": {"X-A": 1}},
    {"headers": {"X-Never-Stored": MASK}},
    {"filter": {"a..b": 1}},
    {"filter": {"a": []}},
    {"filter": {"a": {"b": 1}}},
    {"filter": {"a": "\0"}},
    {"maxConcurrency": 0},
    {"maxConcurrency": 1.5},
    {"maxConcurrency": None},
    {"rateLimit": 0},
    {"rateLimit": 10**30},
    {"ordered": "yes"},
    {"secret": "too short"},
    {"evnts": []},
]


def test_a_bad_value_is_refused_by_its_field_and_nothing_is_stored(app, receiver):
    hook = app.subscribe(receiver.url(), events=[EVENT_TYPE])
    before = app.api.list_all(HOOKS)

    for fields in BAD_FIELDS:
        created = app.api.post(HOOKS, {"name": "Hook", "url": receiver.url(), **fields})
        changed = app.api.put(f"{HOOKS}/{hook['id']}", {"name": "Changed", **fields})
        for answer in (created, changed):
            assert refusal(answer).startswith(next(iter(fields))), fields

    assert app.api.list_all(HOOKS) == before
    assert "enabled, disabled" in refusal(app.api.put(f"{HOOKS}/{hook['id']}", {"status": "ENABLED"}))
    assert EVENT_TYPE in refusal(app.api.put(f"{HOOKS}/{hook['id']}", {"events": ["order.creatd"]}))


def test_the_catalogue_needs_only_a_key(app):
    client = app.api.with_key(app.make_key(scopes=[])["key"])

    labels = {kind["code"]: kind["label"] for kind in data_of(client.get(f"{HOOKS}/events"))}

    assert all(labels[f"app.{name}"] for name in ("test", "call.failed", "quota.warning", "scope.denied"))
    assert sum(code.startswith("cms.content.") for code in labels) == 5


@pytest.mark.parametrize("chosen", [{}, {"secret": SECRET}])
def test_a_regenerated_secret_replaces_the_old_one_at_once(app, receiver, chosen):
    hook = app.subscribe(receiver.url())
    app.publish()
    app.wait_for_deliveries()

    new = data_of(app.api.post(f"{HOOKS}/{hook['id']}/regenerate-secret", chosen))
    app.publish()

    assert new == {"id": hook["id"], "secret": chosen.get("secret", new["secret"])}
    request = receiver.wait(count=2)[1]
    assert (request.is_signed_with(new["secret"]), request.is_signed_with(hook["secret"])) == (True, False)


def test_a_deleted_subscription_is_gone_at_once_and_its_log_soon_after(stack, app, receiver):
    hook = app.subscribe(receiver.script("/hook", Reply(503, {"Retry-After": "600"})))
    app.publish_many(range(20))
    app.wait_for_deliveries(status="retrying")

    assert data_of(app.api.delete(f"{HOOKS}/{hook['id']}")) is None

    refusal(app.api.get(f"{HOOKS}/{hook['id']}"), 404)
    assert app.deliveries() == []
    eventually(
        lambda: not stack.query("SELECT 1 FROM webhooks_delivery WHERE endpoint_id = %s", [hook["id"]])
    )


def test_the_limit_on_subscriptions_holds_when_creations_race(make_procfile, receiver):
    app = make_procfile({"OPEN_WEBHOOK_MAX_SUBSCRIPTIONS": 3}, workers=0, beats=0).api.make_app()

    answers = at_once(app.api, [("POST", HOOKS, {"name": "Hook", "url": receiver.url()})] * 8)

    assert sorted(answer.status_code for answer in answers) == [200] * 3 + [400] * 5
