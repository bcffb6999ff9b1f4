"""Deliveries through a real Squid."""

import json
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import program_or_skip
from tests.harness.api import eventually
from tests.harness.ports import LOOPBACK
from tests.harness.receiver import HANG, Receiver, Reply
from tests.harness.squid import LOGIN, Squid
from tests.harness.stack import QUICK, Embedded


@pytest.fixture(scope="module")
def net():
    program_or_skip("Squid", "squid")
    with ExitStack() as running:
        plain, direct, inside = (running.enter_context(Receiver()) for _ in range(3))
        secure, secure_inside = (running.enter_context(Receiver(tls=True)) for _ in range(2))
        squid = running.enter_context(Squid(plain.port, secure.port))
        env = {
            "WEBHOOK_PROXY_URL": f"http://{LOGIN}@{squid.address}",
            "WEBHOOK_NO_PROXY": f"{LOOPBACK}:{direct.port}",
            "WEBHOOK_CA_BUNDLE": secure.ca_path,
        }
        stack = running.enter_context(Embedded(QUICK | env))
        yield SimpleNamespace(**locals())


@pytest.fixture
def stack(net):
    return net.stack


def test_http_https_and_token_requests_go_through_it_on_reused_connections(net, app):
    token_url = net.plain.script("/token", Reply(body=json.dumps({"access_token": "abc"}).encode()))
    auth = {"type": "oauth2", "tokenUrl": token_url, "clientId": "a", "clientSecret": "b"}
    hooks = [
        app.subscribe(receiver.url("/a?b=c"), ordered=True, auth=auth) for receiver in (net.plain, net.secure)
    ]
    app.subscribe(net.direct.url())
    app.publish_many(range(10))
    app.wait_for_deliveries(30)

    for hook, receiver in zip(hooks, (net.plain, net.secure), strict=True):
        requests = receiver.requests("/a")
        assert all(one.is_signed_with(hook["secret"]) and one.target == "/a?b=c" for one in requests)
        assert len({one.connection for one in requests}) <= 2
        assert not {"Proxy-Authorization", "Via", "X-Forwarded-For"} & set(requests[0].headers)
    net.secure.stop()
    net.secure.start()
    eventually(lambda: f"CONNECT {LOOPBACK}:{net.secure.port}" in net.squid.log())
    assert [net.squid.log().count(f"POST {net.plain.url(path)}") for path in ("/a", "/token")] == [10, 2]
    assert net.direct.url() not in net.squid.log()


def test_the_documented_configuration_refuses_internal_addresses(net, app):
    for receiver in (net.inside, net.secure_inside):
        app.subscribe(receiver.url())
    app.publish()
    for row in app.wait_for_deliveries(2, "failed"):
        assert row["errorMessage"] == "the proxy refused to reach the receiver: HTTP 403 Forbidden"
    assert net.inside.connections_made == net.secure_inside.connections_made == 0


def test_the_one_deadline_holds(net, app):
    for receiver in (net.plain, net.secure):
        app.subscribe(receiver.script("/slow", HANG, 200))
    app.publish()
    for row in app.wait_for_deliveries(2):
        assert app.delivery(row["id"])["attempts"][0]["errorMessage"].startswith("timed out after 2 s")


def test_a_frozen_proxy_is_our_fault_and_the_probes_say_so(net, app):
    token_url = net.plain.script("/thawed", Reply(body=json.dumps({"access_token": "abc"}).encode()))
    auth = {"type": "oauth2", "tokenUrl": token_url, "clientId": "a", "clientSecret": "b"}
    # The first two have an open connection, and a tunnel, when it freezes.
    for receiver in (net.plain, net.secure):
        app.subscribe(receiver.url("/frozen"))
    app.publish()
    app.wait_for_deliveries(2)
    app.subscribe(net.secure.url("/frozen"), tls={"caCertificate": Path(net.secure.ca_path).read_text()})
    app.subscribe(net.plain.url("/frozen"), auth=auth)

    def errors():
        rows = app.deliveries(eventId=event_id)
        return len(rows) == 4 and all(row["errorMessage"] for row in rows) and rows

    net.squid.process.freeze()
    try:
        event_id = app.publish()
        for row in eventually(errors):
            assert (row["attempt"], "the proxy is down" in row["errorMessage"]) == (0, True)
        eventually(lambda: net.stack.api.get("/readyz").json()["proxy"] == "down")
    finally:
        net.squid.process.thaw()
    app.wait_for_deliveries(6)
    eventually(lambda: net.stack.api.get("/readyz").json()["proxy"] == "ok")


@pytest.mark.parametrize("fault", ["down", "login"])
def test_a_proxy_that_is_down_or_refuses_us_is_our_fault_and_the_probes_say_so(net, app, fault):
    hooks = [app.subscribe(receiver.url("/later")) for receiver in (net.plain, net.secure)]
    right = net.env["WEBHOOK_PROXY_URL"]
    if fault == "down":
        net.squid.process.kill()
    else:
        net.stack.restart({"WEBHOOK_PROXY_URL": right.replace("sesame", "barley")})
    try:
        app.publish()
        rows = app.wait_for_deliveries(2, "failed")
        assert all(row["attempt"] == 0 and "the proxy" in row["errorMessage"] for row in rows)
        assert [app.subscription(hook["id"])["consecutiveFailures"] for hook in hooks] == [0, 0]
        eventually(lambda: net.stack.api.get("/readyz").json()["status"] == "degraded")
        assert "hooklane_proxy_up 0" in net.stack.api.get("/metrics").text
    finally:
        net.squid.process.start() if fault == "down" else net.stack.restart({"WEBHOOK_PROXY_URL": right})
    app.publish()
    app.wait_for_deliveries(2)
    eventually(lambda: net.stack.api.get("/readyz").json()["status"] == "ok")
