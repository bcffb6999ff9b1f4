"""Pull subscriptions, and `listen --from` on top of them."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import openplatform
from tests.contract.checks import HOOKS, change, on_procfile, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually, throughout
from tests.harness.installation import user_python
from tests.harness.processes import Process
from tests.harness.signatures import is_signed
from webhooks.models import QueueEntry


def pull(api, hook, **fields):
    return data_of(api.post(f"{HOOKS}/{hook['id']}/pull", fields))["deliveries"]


def ack(api, hook, deliveries):
    receipts = [one["receipt"] for one in deliveries]
    return data_of(api.post(f"{HOOKS}/{hook['id']}/ack", {"receipts": receipts}))["acknowledged"]


def bodies(deliveries):
    return [one["body"] for one in deliveries]


@pytest.fixture
def hook(app):
    return app.subscribe(None, transport="pull", events=[EVENT_TYPE], bodyTemplate="{{data}}")


def test_what_is_pulled_is_signed_and_logged_as_a_push_is(app, hook):
    assert hook["url"] is None
    change(app, hook, filter={"n": {"$gt": 0}})
    app.publish_many({"n": n} for n in range(4))
    assert app.delivery(app.deliveries()[0]["id"])["explanation"]["reason"] == "awaits_pull"

    first, second = pulled = pull(app.api, hook, limit=2)
    assert bodies(pulled) == ['{"n": 1}', '{"n": 2}']
    assert is_signed(first["headers"]["X-Zenith-Signature"], first["body"].encode(), hook["secret"])
    assert bodies(pull(app.api, hook)) == ['{"n": 3}']
    assert pull(app.api, hook) == []
    assert [ack(app.api, hook, some) for some in ([first, first], [first, second])] == [1, 1]
    logged = app.delivery(first["id"])
    assert (logged["status"], logged["attempt"], len(logged["attempts"])) == ("success", 1, 1)
    assert app.subscription(hook["id"])["lastDeliveryAt"]


def test_one_that_is_not_acknowledged_is_offered_again_until_its_attempts_are_spent(stack, app, hook):
    app.publish()
    [late] = pull(app.api, hook, ackSeconds=1)
    [again] = eventually(lambda: pull(app.api, hook))
    assert (again["id"], again["attempt"], ack(app.api, hook, [late])) == (late["id"], 2, 0)
    for attempt in range(3, 8):
        stack.query(
            "UPDATE webhooks_queueentry SET due_at = %s WHERE delivery_id = %s", [time.time() - 1, late["id"]]
        )
        if attempt < 7:
            assert eventually(lambda: pull(app.api, hook))[0]["attempt"] == attempt
    [failed] = app.wait_for_deliveries(status="failed")
    assert (failed["attempt"], "not acknowledged" in failed["errorMessage"]) == (6, True)
    data_of(app.api.post(f"{HOOKS}/deliveries/{failed['id']}/retry"))
    assert ack(app.api, hook, pull(app.api, hook)) == 1


def test_consumers_never_hold_one_delivery_at_once(app, hook):
    app.publish_many(range(600))

    def consume(_):
        taken = []
        with app.api.with_key(app.key) as api:
            while some := pull(api, hook, limit=7):
                taken += bodies(some)
                assert ack(api, hook, some) == len(some)
        return taken

    with ThreadPoolExecutor(6) as threads:
        assert sorted(int(body) for taken in threads.map(consume, range(6)) for body in taken) == list(
            range(600)
        )


def test_order_holds_within_each_key(app, hook):
    change(app, hook, ordered=True)
    for key in "ab":
        app.publish_many([f"{key}1", f"{key}2", f"{key}3"], orderingKey=key)
    a1, b1 = pull(app.api, hook)
    assert pull(app.api, hook) == []
    ack(app.api, hook, [b1])
    [b2] = pull(app.api, hook)
    ack(app.api, hook, [a1, b2])
    assert bodies([a1, b1, b2, *pull(app.api, hook)]) == ['"a1"', '"b1"', '"b2"', '"a2"', '"b3"']


def test_the_transport_can_change_with_deliveries_waiting(app, hook, receiver):
    app.publish("waiting")
    assert "url: is required" in refusal(app.api.put(f"{HOOKS}/{hook['id']}", {"transport": "push"}))
    change(app, hook, transport="push", url=receiver.script("/hook", 500))
    assert receiver.wait()[0].json == "waiting"
    assert "pushed" in refusal(app.api.post(f"{HOOKS}/{hook['id']}/pull"))
    assert change(app, hook, transport="pull")["url"] is None
    assert bodies(eventually(lambda: pull(app.api, hook))) == ['"waiting"']


def test_only_its_own_app_with_the_right_to_manage_pulls(api, app, hook):
    stranger = api.make_app()
    viewer = api.with_key(app.make_key(scopes=["open:webhook:view"])["key"])
    app.publish()
    path = f"{HOOKS}/{hook['id']}"
    refusal(stranger.api.post(f"{path}/pull"), 404)
    refusal(viewer.post(f"{path}/pull"), 403)
    assert "limit" in refusal(app.api.post(f"{path}/pull", {"limit": 0}))
    assert "receipts[0]" in refusal(app.api.post(f"{path}/ack", {"receipts": ["x"]}))
    assert ack(stranger.api, stranger.subscribe(None, transport="pull"), pull(app.api, hook)) == 0
    change(app, hook, status="disabled")
    assert "disabled" in refusal(app.api.post(f"{path}/pull"))


def test_a_temporary_one_goes_when_nobody_pulls(stack, app):
    idle, busy = (app.subscribe(None, transport="pull", idleSeconds=60) for _ in range(2))
    pull(app.api, busy)
    stack.query(
        "UPDATE webhooks_endpoint SET updated_at = '2020-01-01 00:00:00' WHERE id IN (%s, %s)",
        [idle["id"], busy["id"]],
    )
    eventually(lambda: [one["id"] for one in app.api.list_all(HOOKS)] == [busy["id"]])


@on_procfile
def test_listen_forwards_live_events_and_leaves_nothing_behind(stack, app, receiver, tmp_path):
    forward_to = receiver.script("/hook", 200, 500).removeprefix("http://")
    options = [
        "--from",
        f"{stack.url}/",
        "--key",
        stack.key,
        "--app",
        app.client_id,
        "--forward-to",
        forward_to,
    ]
    command = [user_python(), "manage.py", "listen", *options]
    listener = Process("listen", command, tmp_path, {"PYTHONUTF8": "1"}, cwd=stack.folder / "source")
    listener.is_ready = lambda: "Listening" in listener.log()
    listener.start()
    try:
        app.publish_many(["Zoë\x1b", "refused"])
        request = receiver.wait(count=2)[0]
        assert request.is_signed_with(re.search(r"whsec_\w+", listener.log())[0])
        assert request.json["data"] == "Zoë\x1b"
        app.wait_for_deliveries()
        throughout(lambda: len(app.deliveries(status="success")) == 1, 0.3)
        assert "forwarded -> 500" in listener.log()
        assert listener.terminate() == 0
    finally:
        listener.kill()
    assert app.api.list_all(HOOKS) == []
    assert (
        "401" in stack.manage("listen", "--from", stack.url, "--key", "oag_" + "0" * 64, check=False).stderr
    )


@pytest.mark.django_db(transaction=True)
def test_a_late_receipt_is_refused_even_before_a_sweep():
    openplatform.put_event_type(EVENT_TYPE)
    shop = openplatform.create_app(name="Shop", client_id="shop")
    hook = openplatform.create_subscription(shop, name="Pulls", transport="pull")
    openplatform.publish(EVENT_TYPE, {}, client_id="shop")
    [pulled] = openplatform.pull(hook)
    QueueEntry.objects.update(due_at=time.time() - 1)

    assert openplatform.acknowledge(hook, receipts=[pulled.receipt]) == 0
