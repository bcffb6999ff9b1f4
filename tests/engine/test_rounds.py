"""The engine on real workers: its chord, its countdowns, and faults on our own side."""

import base64
import json

import pytest
from cryptography.fernet import Fernet

from tests.contract.checks import HOOKS, SECRET
from tests.harness.api import eventually
from tests.harness.receiver import HANG, HOLD, Reply
from tests.harness.stack import QUICK, SECRETS, Procfile


@pytest.fixture(scope="module")
def stack(postgres, redis):
    """No beat: nothing here may depend on a sweep."""
    with Procfile(workers=1, beats=0, env=QUICK) as service:
        yield service


def messages_until(monitor, task):
    """Celery's headers and body of each message, as Redis sees them pushed."""
    while True:
        command, _, rest = monitor.next_command()["command"].partition(" ")
        if command == "LPUSH":
            message = json.loads(rest.partition(" ")[2])
            yield message["headers"], json.loads(base64.b64decode(message["body"]))
            if message["headers"]["task"] == task:
                return


@pytest.mark.parametrize(("subscribers", "lanes"), [(2, 2), (9, 5)])
def test_one_event_becomes_a_chord_of_at_most_five_lanes(stack, app, receiver, subscribers, lanes):
    for number in range(subscribers):
        app.subscribe(receiver.script(f"/{number}", HOLD))

    with stack.redis.client.monitor() as monitor:
        app.publish()
        eventually(lambda: receiver.in_flight() == lanes)
        receiver.release()
        *sent, (_, [(reports, lease), *_]) = messages_until(monitor, "hooklane.settle")

    its_lanes = [(headers, options) for headers, (arguments, _, options) in sent if lease in arguments]
    assert [headers["task"] for headers, _ in its_lanes] == ["hooklane.lane"] * lanes
    assert len({headers["group"] for headers, _ in its_lanes}) == 1
    assert {options["chord"]["task"] for _, options in its_lanes} == {"hooklane.settle"}
    assert len(reports) == lanes
    app.wait_for_deliveries(subscribers)


def test_a_retry_that_is_due_soon_comes_by_a_countdown(stack, app, receiver):
    app.subscribe(receiver.script("/hook", Reply(503, {"Retry-After": "1"}), 200))

    with stack.redis.client.monitor() as monitor:
        app.publish()
        *_, (headers, _) = messages_until(monitor, "hooklane.due")

    assert headers["eta"]
    first, second = receiver.wait(count=2)
    assert second.arrived - first.arrived >= 1


def test_subscribers_that_hang_keep_no_event_from_a_healthy_one(make_procfile, receiver):
    app = make_procfile({"WEBHOOK_TIMEOUT": 60, "WEBHOOK_LEASE": 90}, workers=2, beats=0).api.make_app()
    app.subscribe(receiver.url("/healthy"))
    app.publish()
    app.wait_for_deliveries()
    for number in range(12):
        app.subscribe(receiver.script(f"/hangs/{number}", HANG))

    for _ in range(5):
        app.publish_many(range(40))

    receiver.wait("/healthy", 201)
    assert receiver.in_flight() <= 12 * 2


def test_secrets_are_rotated_to_a_new_key_and_without_their_key_nothing_is_sent(make_procfile, receiver):
    old, new = SECRETS["WEBHOOK_ENCRYPTION_KEYS"], Fernet.generate_key().decode()
    stack = make_procfile({"WEBHOOK_ENCRYPTION_KEYS": f"{old},{new}"}, beats=0)
    app = stack.api.make_app()
    hook = app.subscribe(receiver.url(), secret=SECRET, headers={"X-Token": "value"})

    wrong = stack.manage("rotate_encryption_key", env={"WEBHOOK_ENCRYPTION_KEYS": new}, check=False)
    stack.manage("rotate_encryption_key", env={"WEBHOOK_ENCRYPTION_KEYS": f"{new},{old}"})

    assert (wrong.returncode, "No key" in wrong.stderr) == (1, True)
    app.publish()
    [request] = receiver.wait()
    assert (request.is_signed_with(SECRET), request.headers["X-Token"]) == (True, "value")

    stack.restart({"WEBHOOK_ENCRYPTION_KEYS": old})
    app.publish()

    [failed] = app.wait_for_deliveries(status="failed")
    assert (failed["attempt"], len(app.delivery(failed["id"])["attempts"])) == (0, 10)
    assert "WEBHOOK_ENCRYPTION_KEYS" in failed["errorMessage"]
    assert (app.subscription(hook["id"])["consecutiveFailures"], len(receiver.requests())) == (0, 1)
    stack.restart({"WEBHOOK_ENCRYPTION_KEYS": new})
    app.api.post(f"{HOOKS}/deliveries/{failed['id']}/retry")
    assert receiver.wait(count=2)[1].is_signed_with(SECRET)
