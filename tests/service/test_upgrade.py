"""Data that the released version wrote, with deliveries unfinished, opens whole."""

import pytest

from tests.contract.checks import SECRET
from tests.harness.installation import RELEASED, ROOT, unpack_released
from tests.harness.receiver import Reply

TOKEN = "Zx81kQ0pLm4Ya7Rt2Vw9Hs3D"
LATER = Reply(503, {"Retry-After": "600"})


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    if not unpack_released(folder := tmp_path_factory.mktemp("released")):
        pytest.skip(f"needs the commit {RELEASED} in the repository's history")
    return folder


def test_the_released_versions_data_opens_whole_and_its_deliveries_finish(make_stack, released, receiver):
    stack = make_stack(fresh=True, source=released)
    app, task_app = stack.api.make_app(), stack.api.make_app()
    moved = Reply(302, {"Location": f"/elsewhere/{TOKEN[::-1]}"})
    url = receiver.script(f"/services/{TOKEN}", 404, LATER, 200) + "?key=abcdef"
    hook = app.subscribe(url, secret=SECRET, headers={"X-Token": "value"}, ordered=True)["id"]
    task_app.subscribe(receiver.script("/moved", moved))
    task = task_app.make_task()
    webhook = task.register(receiver.script(f"/task/{TOKEN}", LATER, 200))["webhook_id"]
    events = app.publish_many(range(4))
    task_app.publish()
    task.report("running")
    app.wait_for_deliveries(status="retrying")
    task.wait_for_deliveries(webhook, status="failed")
    task_app.wait_for_deliveries(status="failed")
    before = app.subscription(hook)
    assert before["consecutiveFailures"] == 1

    stack.stop()
    stack.run_from(ROOT)
    stack.manage("migrate")
    stack.start()

    assert app.subscription(hook).items() >= before.items()
    counts = [len(app.deliveries(status=status)) for status in ("failed", "retrying", "pending")]
    assert counts == [1, 1, 2]
    assert task.register(receiver.url(f"/task/{TOKEN}"))["webhook_id"] == webhook
    assert stack.api.get("/readyz").json()["encryption"] == "ok"
    stack.query("UPDATE webhooks_queueentry SET due_at = 0 WHERE state = 'waiting'")
    app.wait_for_deliveries(3)
    task.wait_for_deliveries(webhook)
    requests = receiver.requests(f"/services/{TOKEN}")
    assert [request.event_id for request in requests] == [events[0], events[1], *events[1:]]
    assert {(one.target[-6:], one.headers["X-Token"], one.is_signed_with(SECRET)) for one in requests} == {
        ("abcdef", "value", True)
    }
    stored = str(
        [
            stack.query(f"SELECT * FROM {table}")
            for table in ("webhooks_endpoint", "webhooks_attempt", "openplatform_notice")
        ]
    )
    assert "/elsewhere/" in stored
    assert [secret for secret in (TOKEN, TOKEN[::-1], "abcdef") if secret in stored] == []
