"""Receivers that were written for other senders verify our requests, with their own libraries."""

import base64
import hmac
import json
import time

import pytest
import stripe
import svix.webhooks
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from gidgethub import sansio as github
from slack_sdk.signature import SignatureVerifier

from openplatform.forwarder import Forwarder
from tests.contract.checks import HOOKS, change, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually
from tests.harness.installation import user_python
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process

DATA = '{"id": 12345678901234567890.10,\n "name": "Zoë"}'
STRIPE = {
    "header": "Stripe-Signature",
    "value": "t={{timestamp}},v1={{signature}}",
    "content": "{{timestamp}}.{{body}}",
}
GITHUB = {"header": "X-Hub-Signature-256", "value": "sha256={{signature}}", "content": "{{body}}"}
SHOPIFY = {
    "header": "X-Shopify-Hmac-Sha256",
    "value": "{{signature}}",
    "content": "{{body}}",
    "encoding": "base64",
}
SLACK = {
    "header": "X-Slack-Signature",
    "value": "v0={{signature}}",
    "content": "v0:{{timestamp}}:{{body}}",
    "timestampHeader": "X-Slack-Request-Timestamp",
}


def publish_data(app):
    event = f'{{"type": "{EVENT_TYPE}", "clientId": "{app.client_id}", "data": {DATA}}}'
    return data_of(app.platform.post("/api/events", data=event.encode()), 202)["eventId"]


def stripe_accepts(request, secret):
    return stripe.WebhookSignature.verify_header(
        request.body.decode(), request.headers[STRIPE["header"]], secret, 300
    )


def ed25519_signatures_by(public_key, request):
    """The places of those that it verifies."""
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(public_key.removeprefix("whpk_")))
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(request.headers).encode() + request.body
    places = []
    for place, signature in enumerate(request.headers["webhook-signature"].split()):
        try:
            key.verify(base64.b64decode(signature.removeprefix("v1a,")), signed)
            places.append(place)
        except Exception:
            continue
    return places


def test_the_receivers_of_stripe_github_shopify_and_slack_change_nothing(app, receiver):
    secrets = {}
    for path, scheme in {"/stripe": STRIPE, "/github": GITHUB, "/shopify": SHOPIFY, "/slack": SLACK}.items():
        hook = app.subscribe(receiver.url(path), signMode="custom", signature=scheme, bodyTemplate="{{data}}")
        assert app.subscription(hook["id"])["signature"] == scheme
        secrets[path] = hook["secret"]
    publish_data(app)

    got = {request.path: request for request in receiver.wait(count=4)}
    assert {request.body for request in got.values()} == {DATA.encode()}
    assert not any("X-Zenith-Signature" in request.headers for request in got.values())
    assert stripe_accepts(got["/stripe"], secrets["/stripe"])
    github.validate_event(
        DATA.encode(), signature=got["/github"].headers[GITHUB["header"]], secret=secrets["/github"]
    )
    assert SignatureVerifier(secrets["/slack"]).is_valid_request(DATA.encode(), dict(got["/slack"].headers))
    expected = base64.b64encode(hmac.digest(secrets["/shopify"].encode(), DATA.encode(), "sha256")).decode()
    assert got["/shopify"].headers[SHOPIFY["header"]] == expected


def test_a_platform_that_leaves_svix_sets_defaults_once(make_embedded, receiver):
    defaults = {"signMode": "standard", "bodyTemplate": "{{data}}", "rateLimit": 50}
    defaults |= {"events": ["cms.*"], "filter": {"never": True}}
    env = {
        "OPEN_WEBHOOK_STANDARD_PREFIXES": "webhook, Svix",
        "OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS": json.dumps(defaults),
    }
    stack = make_embedded(env)
    app, everything = stack.api.make_app(), {"events": [], "filter": None}
    Forwarder(stack.url, stack.key, {"clientId": app.client_id}, None, print).subscribe()
    [listening] = app.api.list_all(HOOKS)
    assert (listening["events"], listening["filter"], listening["signMode"]) == ([], {}, "standard")
    hook = app.subscribe(receiver.url("/svix"), **everything)
    app.subscribe(receiver.url("/own"), signMode="hmacSha256", bodyTemplate=None, **everything)
    assert app.subscribe(None, transport="pull")["rateLimit"] is None
    publish_data(app)

    [request], [own] = receiver.wait("/svix"), receiver.wait("/own")
    for prefix in ("svix-", "webhook-"):
        headers = {name: value for name, value in request.headers.items() if name.startswith(prefix)}
        svix.webhooks.Webhook(hook["secret"]).verify(request.body, headers)
    assert request.body == DATA.encode()
    assert own.json["type"] == EVENT_TYPE
    assert "reserved" in refusal(app.api.put(f"{HOOKS}/{hook['id']}", {"headers": {"Svix-Id": "1"}}))


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS", '{"signMod": "standard"}', "did you mean signMode?"),
        ("OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS", '{"signMode": "custom"}', "needs a signature"),
        ("WEBHOOK_PROXY_URL", "socks5://user:hunter2@proxy", "expected http://"),
    ],
)
def test_a_bad_setting_stops_start_up(stack, name, value, cause):
    error = stack.manage("check", env={name: value}, check=False).stderr
    assert f"{name} is invalid" in error
    assert cause in error
    assert "hunter2" not in error


def test_ed25519_shows_only_its_public_key_and_rotates_it_with_an_overlap(app, receiver):
    own = Ed25519PrivateKey.generate()
    private = "whsk_" + base64.b64encode(own.private_bytes_raw()).decode()
    hook = app.subscribe(receiver.url(), signMode="ed25519", secret=private)
    assert hook["publicKey"] == "whpk_" + base64.b64encode(own.public_key().public_bytes_raw()).decode()
    assert private[5:] not in json.dumps(hook)
    app.publish()
    assert ed25519_signatures_by(hook["publicKey"], receiver.wait()[0]) == [0]

    new = data_of(app.api.post(f"{HOOKS}/{hook['id']}/regenerate-secret", {"overlapSeconds": 60}))[
        "publicKey"
    ]
    assert app.subscription(hook["id"])["publicKey"] == new
    app.publish()
    request = receiver.wait(count=2)[1]
    assert [ed25519_signatures_by(key, request) for key in (hook["publicKey"], new)] == [[0], [1]]
    assert change(app, hook, signMode="standard")["publicKey"] is None
    assert change(app, hook, signMode="ed25519")["publicKey"] == new


def test_an_overlap_needs_a_header_with_room_for_two_signatures(app, receiver):
    hook = app.subscribe(receiver.url(), events=[EVENT_TYPE], signMode="custom", signature=GITHUB)
    path = f"{HOOKS}/{hook['id']}/regenerate-secret"
    assert "one signature only" in refusal(app.api.post(path, {"overlapSeconds": 60}))
    change(app, hook, signature=STRIPE)
    new = data_of(app.api.post(path, {"overlapSeconds": 60}))["secret"]
    app.publish()
    assert all(stripe_accepts(receiver.wait()[0], secret) for secret in (hook["secret"], new))
    plain = change(app, hook, signMode=None)
    assert (plain["signMode"], plain["signature"]) == ("hmacSha256", None)


def test_each_attempt_uses_the_current_template_and_too_large_a_body_disables_nothing(app, receiver):
    hook = app.subscribe(receiver.url(), bodyTemplate=["{{data}}"] * 3)
    app.publish_many(["a" * 700_000] * 6)
    failed = app.wait_for_deliveries(6, "failed")
    assert "bodyTemplate" in failed[0]["errorMessage"]
    assert change(app, hook, bodyTemplate={"text": "Paid: {{type}}"})["consecutiveFailures"] == 0

    data_of(app.api.post(f"{HOOKS}/deliveries/{failed[0]['id']}/retry"))
    [request] = receiver.wait()
    assert request.json == {"text": f"Paid: {EVENT_TYPE}"}
    assert request.is_signed_with(hook["secret"])


def test_a_filter_and_a_template_keep_their_digits(app, receiver):
    fields = '"filter":{"id":{"$gt":12345678901234567890.09}},"bodyTemplate":{"z":1.10,"a":"{{data.id}}"}'
    made = app.api.post(HOOKS, data=f'{{"name":"n","url":"{receiver.url()}",{fields}}}'.encode())
    shown = app.api.get(f"{HOOKS}/{data_of(made)['id']}").text
    assert all(field in shown for field in fields.split(',"bodyTemplate"'))
    app.publish({"id": 12345678901234567890})
    publish_data(app)
    assert receiver.wait()[0].body == b'{"z":1.10,"a":12345678901234567890.10}'
    assert len(app.deliveries()) == 1


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
@pytest.mark.parametrize("fields", [{"signMode": "ed25519"}, {"signMode": "custom", "signature": SLACK}])
def test_listen_verifies_the_other_modes(stack, app, tmp_path, fields):
    port = free_port()
    url = f"http://{LOOPBACK}:{port}/"
    hook, other = app.subscribe(url, **fields), app.subscribe(url, **fields)
    options = [
        "--port",
        str(port),
        "--secret",
        hook["publicKey"] or hook["secret"],
        "--signature",
        json.dumps(SLACK),
    ]
    command = [user_python(), "manage.py", "listen", *options]
    listener = Process("listen", command, tmp_path, stack.environment(), cwd=stack.folder / "source")
    listener.is_ready = lambda: "Listening" in listener.log()
    listener.start()
    try:
        app.publish()
        app.wait_for_deliveries(subscriptionId=hook["id"])
        app.wait_for_deliveries(status="failed", subscriptionId=other["id"])
        eventually(lambda: "signature valid" in listener.log() and "INVALID" in listener.log())
    finally:
        listener.kill()


def test_tolerant_rides_out_a_404_and_disables_after_five_days_without_a_success(stack, app, receiver):
    hook = app.subscribe(
        receiver.script("/hook", *[404] * 8, 200), failurePolicy="tolerant", signMode="standard"
    )
    app.publish_many(range(8))
    app.wait_for_deliveries(8)

    receiver.script("/hook", 410)
    app.publish_many(range(6))
    assert {row["attempt"] for row in app.wait_for_deliveries(6, "failed")} == {6}
    assert app.subscription(hook["id"])["status"] == "enabled"

    long_ago = time.time() - 5 * 86_400 - 1
    stack.query(
        "UPDATE webhooks_endpointhealth SET failing_since = %s WHERE endpoint_id = %s", [long_ago, hook["id"]]
    )
    app.publish()
    eventually(lambda: app.subscription(hook["id"])["autoDisabledAt"])

    change(app, hook, status="enabled")
    app.publish()
    app.wait_for_deliveries(8, "failed")
    assert app.subscription(hook["id"])["status"] == "enabled"
