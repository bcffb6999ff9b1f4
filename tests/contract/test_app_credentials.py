"""Basic, OAuth2, mutual TLS and a private CA."""

import base64
import gzip
import json
import time
from itertools import count
from urllib.parse import parse_qs

import pytest
import trustme
from cryptography.fernet import Fernet

from tests.contract.checks import HOOKS, MASK, change, refusal
from tests.harness.api import eventually
from tests.harness.receiver import HANG, Receiver, Reply

CLIENTS = trustme.CA()
CLIENTS_PEM = CLIENTS.cert_pem.bytes().decode()


def identity(name):
    issued = CLIENTS.issue_cert(name)
    certificate, key = issued.cert_chain_pems[0], issued.private_key_pem
    return {"clientCertificate": certificate.bytes().decode(), "clientKey": key.bytes().decode()}


def token_server(receiver, **fields):
    numbers = count(1)

    def issue(request):
        token = {"access_token": f"token-number-{next(numbers)}", "token_type": "Bearer", "expires_in": 3600}
        return Reply(body=json.dumps(token | fields).encode(), delay=0.1)

    return {
        "type": "oauth2",
        "tokenUrl": receiver.script("/token", issue),
        "clientId": "me",
        "clientSecret": "s3cret/+Key",
    }


def test_basic_credentials_are_sent_and_shown_masked(app, receiver):
    url = receiver.script(
        "/hook", lambda request: Reply(body=request.headers.get("Authorization", "").encode())
    )
    hook = app.subscribe(url, auth={"type": "basic", "username": "zoë", "password": "open sesame"})
    assert hook["auth"] == {"type": "basic", "username": "zoë", "password": MASK}
    change(app, hook, **app.subscription(hook["id"]))
    app.publish()
    encoded = base64.b64encode("zoë:open sesame".encode()).decode()
    assert receiver.wait()[0].headers["Authorization"] == f"Basic {encoded}"
    assert encoded not in app.wait_for_deliveries()[0]["responseBody"]

    assert change(app, hook, auth=None)["auth"] is None
    app.publish()
    assert "Authorization" not in receiver.wait(count=2)[1].headers


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
def test_a_token_may_come_compressed(app, receiver):
    token = "x" * 6000
    reply = Reply(
        body=gzip.compress(json.dumps({"access_token": token}).encode()), headers={"Content-Encoding": "gzip"}
    )
    app.subscribe(receiver.url(), auth=token_server(receiver) | {"tokenUrl": receiver.script("/gzip", reply)})
    app.publish()
    assert receiver.wait("/hook")[0].headers["Authorization"] == f"Bearer {token}"


def test_many_deliveries_fetch_one_token_in_each_worker(stack, app, receiver):
    as_some_servers_do = token_server(receiver, error=None, scope=7, expires_in="3600")
    hook = app.subscribe(receiver.url(), auth=as_some_servers_do | {"scope": "a b", "audience": "api"})
    assert hook["auth"]["clientSecret"] == MASK
    app.publish_many(range(1000))
    used = {request.headers["Authorization"] for request in receiver.wait("/hook", 1000)}
    asked = receiver.requests("/token")
    assert len(used) == len(asked) <= len(stack.workers)
    form = parse_qs(asked[0].body.decode())
    assert form == {"grant_type": ["client_credentials"], "scope": ["a b"], "audience": ["api"]}
    assert base64.b64decode(asked[0].headers["Authorization"].split()[1]) == b"me:s3cret%2F%2BKey"


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
def test_a_token_is_renewed_once_on_a_401_and_when_it_nearly_expires(app, receiver):
    hook = app.subscribe(receiver.script("/hook", 401, 200, 401), auth=token_server(receiver))
    app.publish()
    assert app.wait_for_deliveries()[0]["attempt"] == 1
    app.publish()
    assert app.wait_for_deliveries(status="failed")[0]["responseStatus"] == 401
    assert [request.headers["Authorization"][-1] for request in receiver.requests("/hook")] == list("1223")

    change(
        app,
        hook,
        url=receiver.url("/brief"),
        auth=token_server(receiver, expires_in=1) | {"clientAuth": "body"},
    )
    for number in (1, 2):
        time.sleep(number - 1)
        app.publish()
        assert receiver.wait("/brief", number)[-1].headers["Authorization"] == f"Bearer token-number-{number}"
    assert parse_qs(receiver.requests("/token")[-1].body.decode())["client_secret"] == ["s3cret/+Key"]


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
@pytest.mark.parametrize(
    "reply", [Reply(400, body=b"bad s3cret/+Key"), Reply(body=b"<html>"), Reply(body=b"[1]"), HANG]
)
def test_a_failure_to_get_a_token_is_retried_and_delays_nobody_else(app, receiver, reply):
    auth = token_server(receiver)
    receiver.script("/token", reply)
    hook = app.subscribe(receiver.url(), auth=auth)
    app.subscribe(receiver.url("/other"))
    app.publish_many(range(3))
    receiver.wait("/other", 3)
    assert reply is not HANG or receiver.in_flight("/token") == 1
    error = app.wait_for_deliveries(status="retrying")[0]["errorMessage"]
    assert "token URL" in error
    assert "s3cret" not in error
    assert not receiver.requests("/hook")
    token_server(receiver)
    app.wait_for_deliveries(3, subscriptionId=hook["id"])


def test_each_subscription_has_its_own_identity_and_its_own_ca(app):
    with Receiver(tls=True, clients_ca=CLIENTS_PEM) as receiver:
        ca = {"caCertificate": receiver.ca_path.read_text()}
        # As they come out of a web form or a YAML file.
        pasted = {name: pem.replace("\n", " ") for name, pem in identity("b.example").items()}
        first = app.subscribe(receiver.url("/a.example"), tls=identity("a.example") | ca)
        app.subscribe(receiver.url("/b.example"), tls=pasted | ca)
        nameless = app.subscribe(receiver.url("/nameless"), tls=ca)
        untrusting = app.subscribe(receiver.url("/untrusting"), tls=identity("c.example"))
        assert first["tls"] == dict.fromkeys(["clientCertificate", "clientKey", "caCertificate"], MASK)
        change(app, first, tls=first["tls"])
        app.publish_many(range(4))

        app.wait_for_deliveries(8)
        failed = app.wait_for_deliveries(4, "failed", subscriptionId=untrusting["id"])
        assert "not trusted" in failed[-1]["errorMessage"]
        eventually(lambda: all(row["attempt"] for row in app.deliveries(subscriptionId=nameless["id"])))
        shown = [(one.path, one.client_certificate["subjectAltName"][0][1]) for one in receiver.requests()]
        assert sorted(shown) == [("/a.example", "a.example")] * 4 + [("/b.example", "b.example")] * 4


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
def test_what_cannot_work_is_refused_on_save(app, receiver):
    one, other, https = (
        identity("a.example"),
        identity("b.example"),
        receiver.url().replace("http:", "https:"),
    )
    basic = {"type": "basic", "username": "a", "password": "b"}
    scheme = {"header": "X-Sig", "value": "{{signature}}", "content": "{{body}}"}
    for fields, message in [
        ({"tls": one | {"clientKey": other["clientKey"]}}, "tls: clientKey does not match"),
        ({"tls": {"clientKey": one["clientKey"]}}, "together"),
        ({"tls": one | {"clientKey": MASK}}, "clientKey has no stored value"),
        ({"tls": {"caCertificate": "junk"}}, "tls.caCertificate: must be PEM"),
        ({"tls": {"verify": False}}, "tls.verify: unknown field"),
        ({"tls": one, "url": receiver.url()}, "needs an https:// URL"),
        ({"auth": {"type": "digest"}}, "auth.type: must be one of basic, oauth2"),
        ({"auth": basic | {"username": "a:b"}}, "colon"),
        ({"auth": basic | {"scope": "x"}}, "auth.scope: unknown field"),
        ({"auth": basic, "headers": {"authorization": "x"}}, "set by headers already"),
        (
            {"auth": token_server(receiver) | {"tokenUrl": "http://127.0.0.2/"}},
            "auth.tokenUrl: the host 127.0.0.2 is blocked",
        ),
        ({"auth": {"type": "oauth2", "clientId": "a", "clientSecret": "b"}}, "auth: needs tokenUrl"),
        ({"signMode": "custom"}, "signature: is required"),
        ({"signature": scheme}, "only for the signMode custom"),
        ({"signMode": "custom", "signature": scheme | {"content": "{{timestamp}}"}}, "must hold {{body}}"),
        (
            {"signMode": "custom", "signature": scheme | {"content": "{{timestamp}}{{body}}"}},
            "timestampHeader",
        ),
        ({"signMode": "custom", "signature": scheme | {"value": "{{signature}}\r\nX: 1"}}, "signature.value"),
        ({"signMode": "custom", "signature": scheme | {"header": "Host"}}, "signature.header"),
        ({"signMode": "custom", "signature": scheme | {"header": "x-zenith-event"}}, "every delivery"),
        ({"transport": "pull"}, "url: must be null"),
        ({"transport": "pull", "url": None, "auth": basic}, "auth: must be null"),
        ({"url": None}, "url: is required"),
        ({"idleSeconds": 60}, "only for the transport pull"),
    ]:
        assert message in refusal(app.api.post(HOOKS, {"name": "n", "url": https} | fields))
    assert app.api.list_all(HOOKS) == []


def test_they_are_stored_encrypted_and_outlive_a_change_of_key(make_embedded, receiver):
    old, new = (Fernet.generate_key().decode() for _ in range(2))
    stack = make_embedded({"WEBHOOK_ENCRYPTION_KEYS": old})
    app, own = stack.api.make_app(), identity("a.example")
    with Receiver(tls=True, clients_ca=CLIENTS_PEM) as secure:
        tls = own | {"caCertificate": secure.ca_path.read_text()}
        hook = app.subscribe(secure.url(), tls=tls, auth=token_server(receiver), signMode="ed25519")
        stored = b"".join(path.read_bytes() for path in stack.data_dir.glob("*.sqlite3*"))
        assert not any(text in stored for text in (b"s3cret", b"PRIVATE KEY", b"whsk_"))

        stack.manage("rotate_encryption_key", env={"WEBHOOK_ENCRYPTION_KEYS": f"{new},{old}"})
        stack.restart({"WEBHOOK_ENCRYPTION_KEYS": new})
        app.publish()
        assert secure.wait()[0].headers["Authorization"] == "Bearer token-number-1"
        assert app.subscription(hook["id"])["publicKey"] == hook["publicKey"]


def test_a_masked_token_url_is_kept_whole_or_refused_when_edited(app, receiver):
    hook = app.subscribe(
        receiver.url(), auth=token_server(receiver) | {"tokenUrl": receiver.url("/token?key=hush")}
    )
    edited = hook["auth"] | {"tokenUrl": hook["auth"]["tokenUrl"].replace("/token", "/v2")}

    assert "give the whole URL" in refusal(app.api.put(f"{HOOKS}/{hook['id']}", {"auth": edited}))
    change(app, hook, auth=hook["auth"])
    app.publish()
    assert receiver.wait("/token")[0].target == "/token?key=hush"
