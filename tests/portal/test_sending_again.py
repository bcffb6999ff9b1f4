"""Each button sends what it says, and no more."""

from tests.contract.checks import change, on_embedded
from tests.harness.api import EVENT_TYPE, eventually
from tests.harness.receiver import Reply


@on_embedded
def test_retrying_what_failed_sends_no_event_that_matches_only_since_an_edit(app, portal, receiver):
    hook = app.subscribe(receiver.script("/hook", 404, 500, 200), events=[EVENT_TYPE], filter={"n": 1})
    _, failed = app.publish_many([{"n": 0}, {"n": 1}])
    app.wait_for_deliveries(status="failed")
    change(app, hook, filter={})
    path = f"endpoints/{hook['id']}"

    portal.send(f"{path}/catch-up", portal.form())

    eventually(lambda: "Caught up" in portal.get(path).text)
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
