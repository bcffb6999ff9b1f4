"""Each button sends what it says, and no more."""

import re

from tests.contract.checks import HOOKS, change, on_embedded, run_job
from tests.harness.api import EVENT_TYPE, data_of, eventually
from tests.harness.receiver import Reply


def press_the_banners_button(portal, path):
    action = re.search(f'action="[^"]*({path}/[^"]*)">.*id="catch-up"', portal.get(path).text)[1]
    portal.send(action, portal.form())


@on_embedded
def test_an_endpoint_that_was_enabled_elsewhere_is_offered_what_it_missed(app, portal, receiver):
    hook = app.subscribe(receiver.script("/hook", 404, 200))
    path, failed = f"endpoints/{hook['id']}", app.publish()
    app.wait_for_deliveries(status="failed")
    change(app, hook, status="disabled")
    missed = app.publish()
    change(app, hook, status="enabled")
    assert f"{path}/catch-up" in portal.get(f"events/{missed}").text
    assert "every missed event" in portal.get(f"{path}/catch-up").text

    press_the_banners_button(portal, path)

    eventually(lambda: "Caught up:</strong> 2 of 2" in portal.get(path).text)
    assert {one["eventId"] for one in app.deliveries(status="success")} == {failed, missed}
    assert "It was disabled until" not in portal.get(path).text


def test_retrying_what_failed_leaves_the_tests_that_recover_retries(app, portal, receiver):
    hook = app.subscribe(receiver.script("/hook", 404, 404, 200))
    path = f"endpoints/{hook['id']}"
    test = data_of(app.api.post(f"{HOOKS}/{hook['id']}/test"))["deliveryId"]
    app.publish()
    app.wait_for_deliveries(2, "failed")

    press_the_banners_button(portal, path)

    eventually(lambda: "Retried what failed:</strong> 1 of 1" in portal.get(path).text)
    assert [one["id"] for one in app.deliveries(status="failed")] == [test]
    assert run_job(app, hook, "recover")["succeeded"] == 1


@on_embedded
def test_retrying_what_failed_sends_no_event_that_matches_only_since_an_edit(app, portal, receiver):
    hook = app.subscribe(receiver.script("/hook", 404, 500, 200), events=[EVENT_TYPE], filter={"n": 1})
    _, failed = app.publish_many([{"n": 0}, {"n": 1}])
    app.wait_for_deliveries(status="failed")
    change(app, hook, filter={})
    path = f"endpoints/{hook['id']}"

    press_the_banners_button(portal, path)

    eventually(lambda: "Retried what failed" in portal.get(path).text)
    assert [(one["eventId"], one["status"]) for one in app.deliveries()] == [(failed, "success")]
    assert "The receiver ran into an error of its own" in portal.get("").text


@on_embedded
def test_sending_a_tasks_retry_now_sends_it_once(stack, app, portal, receiver):
    task = app.make_task()
    webhook = task.register(receiver.script("/hook", Reply(503, {"Retry-After": "600"}), Reply(hold=True)))
    task.report("completed")
    task.wait_for_deliveries(webhook["webhook_id"], status="failed")
    [(pk,)] = stack.query("SELECT max(id) FROM webhooks_delivery WHERE profile = 'task'")

    page = portal.send("deliveries/resend", portal.form() | {"id": pk})

    assert "hx-trigger" in page.text
    receiver.release()
    assert task.wait_for_deliveries(webhook["webhook_id"]) == task.deliveries(webhook["webhook_id"])


@on_embedded
def test_a_disabled_endpoint_gives_the_time_of_that_and_blames_nobody(api, app, portal, receiver):
    hook = app.subscribe(receiver.url())
    disabled = data_of(api.put(f"{HOOKS}/{hook['id']}", {"status": "disabled"}))
    before = re.search("Disabled on <time datetime=[^ ]*", portal.get(f"endpoints/{hook['id']}").text)[0]
    change(app, hook, name="Edited since")

    page = portal.get(f"endpoints/{hook['id']}").text

    assert disabled["updatedAt"][:19] in before
    assert (before in page, "by you" in page) == (True, False)
