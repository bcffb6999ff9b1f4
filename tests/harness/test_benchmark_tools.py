"""A benchmark's figure counts only because these checks would have caught a wrong run."""

import hmac
import sys
from dataclasses import replace
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests

from benchmarks.measuring import has_our_signature, secret_for, verify_arrivals
from benchmarks.peers.convoy import CONVOY
from benchmarks.peers.hooklane import HOOKLANE
from benchmarks.peers.installing import go_program
from benchmarks.peers.sender import Unavailable
from benchmarks.peers.table import ROWS, render
from benchmarks.peers.workloads import checked_run
from benchmarks.publisher import encode_post, send, send_paced
from benchmarks.sink import Sink, WrongResult
from tests.harness.api import Api


@pytest.fixture(scope="module")
def running_sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def sink(running_sink):
    running_sink.reset()
    return running_sink


def post_signed(sink, path, secret):
    body = "Ж".encode() * 100_000
    digest = hmac.new(secret.encode(), b"1." + body, "sha256").hexdigest()
    headers = {"X-Zenith-Signature": f"t=1,v1={digest}", "X-Zenith-Event-Id": "first"}
    with Api(sink.url("", tls=True)) as client:
        client.post(path, data=body, headers=headers, verify=str(sink.ca_path)).raise_for_status()


def test_a_run_with_a_lost_doubled_or_stray_request_is_refused(sink):
    sink.behave("/a", tracked=True)
    for _ in range(2):
        post_signed(sink, "/a", secret_for("/a"))
    verify_arrivals(sink, {"/a": 2})
    assert sink.report().event_ids == {"/a": {"first": 2}}
    for expected in ({"/a": 1}, {"/a": 3}, {"/b": 2}, {}):
        with pytest.raises(WrongResult, match="requests to"):
            verify_arrivals(sink, expected)
    with pytest.raises(WrongResult, match="2 of 3"):
        sink.wait(3, patience=0.05)


def test_a_run_with_a_bad_signature_is_refused(sink):
    post_signed(sink, "/a", "another secret")
    with pytest.raises(WrongResult, match="signatures"):
        verify_arrivals(sink, {"/a": 1})


def test_a_refused_publish_ends_the_run(sink):
    sink.behave("/refusing", status=503)
    with pytest.raises(WrongResult, match="503"):
        send(sink.url(""), [encode_post("/refusing", "key", b"{}")] * 8, clients=4)


def test_a_path_can_hang_and_then_recover(sink):
    with Api(sink.url("")) as client:
        sink.behave("/flaky/", hang=True)
        with pytest.raises(requests.Timeout):
            client.post("/flaky/1", timeout=0.1)
        sink.behave("/flaky/", delay=0.01)
        assert client.post("/flaky/1").status_code == 200
    assert sink.count("/flaky/") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux answers at every loopback address")
def test_thousands_of_origins_are_distinct_and_on_loopback(sink):
    origins = [sink.new_origin() for _ in range(3000)]
    addresses = {ip_address(urlsplit(origin).hostname) for origin in origins}
    assert len(addresses) == 3000
    assert all(address.is_loopback for address in addresses)
    for origin in origins[::100]:
        send(origin, [encode_post("/crowd", "key", b"{}")], clients=1)
    assert sink.report().counts == {"/crowd": 30}


def test_every_stamped_request_gets_a_latency(sink):
    sink.behave("/timed", timed=True)
    send_paced(sink.url(""), lambda now: encode_post("/timed", "key", b'{"sentAt":%f}' % now), 25, 500, 4)
    latencies = sink.report().latencies["/timed"]
    assert len(latencies) == 25
    assert min(latencies) > 0


def run_of_one_delivery(sink, *, arrivals=("/a",), secret=None, attempts=1):
    log = []

    def publish():
        for path in arrivals:
            post_signed(sink, path, secret or secret_for(path))
        log.append(attempts)

    sender = SimpleNamespace(
        roles=dict, is_signed=has_our_signature, succeeded=lambda: len(log), logged_attempts=lambda: sum(log)
    )
    return checked_run(sink, sender, publish, {"/a": 1})


def test_a_peers_sound_run_counts(sink):
    assert run_of_one_delivery(sink).deliveries == 1


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"arrivals": ["/a", "/a"]}, "requests to /a"),
        ({"arrivals": ["/a", "/b"]}, "requests to /b"),
        ({"secret": "another secret"}, "signatures"),
        ({"attempts": 0}, "logged attempts"),
    ],
)
def test_a_peers_wrong_run_is_refused(sink, fault, complaint):
    with pytest.raises(WrongResult, match=complaint):
        run_of_one_delivery(sink, **fault)


@pytest.mark.parametrize(
    ("row", "figures", "cells"),
    [
        ("five", [900, 300, 100], "900/s | 300/s | 100/s | 3.00 x | met"),
        ("five", [900, 100, 600], "900/s | 100/s | 600/s | 1.50 x | missed"),
        ("p50", [10, 500, 40], "10 ms | 500 ms | 40 ms | 4.00 x | met"),
        ("p50", [10, 5, 40], "10 ms | 5 ms | 40 ms | 0.50 x | missed"),
        ("five", [900, 300], "900/s | 300/s | FAILED |  | "),
    ],
)
def test_the_ratio_is_to_the_best_peer_and_needs_every_figure(row, figures, cells):
    products = [HOOKLANE, CONVOY, replace(CONVOY, name="other")]
    measured = {(row, product.name): figure for product, figure in zip(products, figures, strict=False)}
    assert render([each for each in ROWS if each.name == row], products, measured).endswith(f"| {cells} |")


def test_a_peer_that_cannot_be_built_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="go is not installed"):
        go_program("example.invalid/peer", "v1.0.0", "cmd")
