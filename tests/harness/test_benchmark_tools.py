"""A benchmark's figure counts only because these checks would have caught a wrong run."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest
import requests

from benchmarks.measuring import secret_for, verify_arrivals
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
