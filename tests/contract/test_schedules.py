"""The two retry schedules, at their defaults, and the header prefixes."""

import pytest

from tests.contract.checks import SECRET, seconds_between
from tests.harness.api import eventually
from tests.harness.receiver import Reply
from tests.harness.stack import Embedded

MINUTE, HOUR = 60, 3600


@pytest.fixture(scope="module")
def stack():
    prefixes = {"OPEN_WEBHOOK_HEADER_PREFIX": "X-Acme", "TASK_WEBHOOK_HEADER_PREFIX": "X-Jobs"}
    with Embedded({"WEBHOOK_SWEEP_INTERVAL": "0.1", **prefixes}) as service:
        yield service


def delays(stack, read_delay):
    """Reads each wait, and then brings its retry forward."""
    for attempt in range(1, 6):
        yield round(eventually(lambda: read_delay(attempt)))  # noqa: B023
        stack.query("UPDATE webhooks_queueentry SET due_at = 0 WHERE state = 'waiting'")
        stack.query("UPDATE webhooks_queuehealth SET held_until = 0")
        stack.query("UPDATE webhooks_turn SET due_at = due_at - 3600")


def app_delay(app, attempt):
    row = app.delivery(app.deliveries()[0]["id"])
    assert (row["attempt"], row["status"]) == (attempt, "retrying")
    return seconds_between(row["attempts"][-1]["createdAt"], row["nextRetryAt"])


def test_app_webhooks_wait_1_5_30_180_and_720_minutes(stack, app, receiver):
    app.subscribe(receiver.script("/hook", 500))
    app.publish()

    waits = list(delays(stack, lambda attempt: app_delay(app, attempt)))

    assert waits == pytest.approx([MINUTE, 5 * MINUTE, 30 * MINUTE, 3 * HOUR, 12 * HOUR], abs=2)
    assert app.wait_for_deliveries(status="failed")[0]["attempt"] == 6


def test_task_webhooks_wait_two_hours_in_fourth_place_and_then_end_as_dead_letters(stack, app, receiver):
    task = app.make_task()
    webhook_id = task.register(receiver.script("/hook", 404))["webhook_id"]
    task.report("completed")

    def delay(attempt):
        [row] = task.deliveries(webhook_id)
        assert (row["attempt_num"], row["status"]) == (attempt, "failed")
        return seconds_between(row["last_attempted_at"], row["next_attempt_at"])

    waits = list(delays(stack, delay))

    assert waits == pytest.approx([MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 12 * HOUR], abs=2)
    assert task.wait_for_deliveries(webhook_id, status="dead_letter")[0]["attempt_num"] == 6


def test_retry_after_on_429_or_503_lengthens_a_delay_to_an_hour_at_most(stack, app, receiver):
    asked = [(429, 200), (503, 10), (500, 3000), (429, 10**6), (503, 10**6)]
    app.subscribe(receiver.script("/hook", *(Reply(status, {"Retry-After": wait}) for status, wait in asked)))
    app.publish()

    waits = list(delays(stack, lambda attempt: app_delay(app, attempt)))

    assert waits == pytest.approx([200, 5 * MINUTE, 30 * MINUTE, 3 * HOUR, 12 * HOUR], abs=2)


def test_a_platform_can_send_under_its_own_name(app, receiver):
    app.subscribe(receiver.url("/app"))
    task = app.make_task()
    task.register(receiver.url("/task"), secret=SECRET)
    app.publish()
    task.report("running")

    for path, prefix in (("/app", "X-Acme-"), ("/task", "X-Jobs-")):
        names = [name for name in receiver.wait(path)[0].headers if name.startswith("X-")]
        assert f"{prefix}Signature" in names
        assert all(name.startswith(prefix) for name in names)
