"""The API says why a delivery failed and why an event wasn't sent, and only of the caller's own rows."""

import random

from tests.contract.checks import HOOKS, change, refusal
from tests.harness.api import data_of
from tests.harness.receiver import Reply


def fate(client, hook, event_id):
    return client.get(f"{HOOKS}/{hook['id']}/events/{event_id}")


def test_a_delivery_and_its_attempts_say_why_they_failed(app, receiver):
    hook = app.subscribe(receiver.script("/hook", 503, 404))
    event_id = app.publish()
    [failed] = app.wait_for_deliveries(status="failed")

    detail = app.delivery(failed["id"])

    assert [one["explanation"]["reason"] for one in detail["attempts"]] == ["receiver_error", "rejected"]
    assert detail["explanation"]["reason"] == "failed"
    assert "after 2 attempts. The receiver has nothing at that path" in detail["explanation"]["text"]
    assert data_of(fate(app.api, hook, event_id)) == {
        "deliveryId": failed["id"],
        "explanation": detail["explanation"],
    }


def test_a_delivery_says_what_it_waits_for(app, receiver):
    app.subscribe(receiver.script("/hook", Reply(429, {"Retry-After": "600"})))
    app.publish()
    [waiting] = app.wait_for_deliveries(status="retrying")

    assert app.delivery(waiting["id"])["explanation"] == {
        "reason": "awaits_retry",
        "text": "The receiver asks for fewer requests. It waits for its next attempt.",
    }


def test_a_subscription_says_why_it_did_not_get_an_event(api, app, receiver):
    url, stranger = receiver.url(), api.make_app()
    hooks = {
        "other_type": app.subscribe(url, events=["cms.*"]),
        "filtered": app.subscribe(url, filter={"kind": "gift"}),
        "disabled": app.subscribe(url, status="disabled"),
        "missed": app.subscribe(url, status="disabled"),
    }
    event_id = app.publish({"kind": "sale"})
    change(app, hooks["missed"], status="enabled")
    hooks["created_later"], theirs = app.subscribe(url), stranger.subscribe(url)
    of_site = api.publish(siteId=random.randrange(2**62, 2**63))

    for reason, hook in hooks.items():
        told = data_of(fate(app.api, hook, event_id))
        assert (told["deliveryId"], told["explanation"]["reason"]) == (None, reason)
    for reason, others in {"other_recipient": event_id, "no_grant": of_site}.items():
        assert data_of(fate(api, theirs, others))["explanation"]["reason"] == reason
        refusal(fate(stranger.api, theirs, others), 404)
