"""Clients that stall, crowd or overfeed the web server delay only themselves."""

import json
import select
import socket
import time

import pytest

from tests.faults.catalogue import FAULTS
from tests.faults.reconciliation import reconcile
from tests.faults.traffic import Traffic
from tests.faults.web_faults import MOST_MEMORY_BYTES
from tests.harness import slow_clients
from tests.harness.api import EVENT_TYPE, Api
from tests.harness.slow_clients import connections, publish_head, read_until_closed
from tests.harness.stack import QUICK, Embedded, Procfile

IMPATIENT = {"WEB_IDLE_TIMEOUT": 2, "WEB_BODY_TIMEOUT": 1}
PATIENT = {"WEB_IDLE_TIMEOUT": 600, "WEB_BODY_TIMEOUT": 600}


def web_alone(request, env):
    if request.param == "embedded":
        return Embedded(QUICK | env)
    request.getfixturevalue("postgres")
    request.getfixturevalue("redis")
    return Procfile(workers=0, beats=0, env=QUICK | env)


@pytest.fixture(scope="module", params=["embedded", "procfile"])
def impatient(request):
    with web_alone(request, IMPATIENT) as stack:
        yield stack


@pytest.fixture(scope="module", params=["embedded", "procfile"])
def short_of_files(request):
    """No deadline passes here, so whoever is served is served meanwhile."""
    stack = web_alone(request, PATIENT)
    stack.web.command = ["/bin/sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *stack.web.command]
    with stack:
        yield stack


def event_of(stack, data="sample"):
    return {"type": EVENT_TYPE, "clientId": stack.api.make_app().client_id, "data": data}


def test_idle_connections_heads_and_bodies_have_deadlines(impatient):
    idle = [slow_clients.SILENCE, slow_clients.HALF_A_HEAD, slow_clients.ONE_CALL]
    uploads = [
        publish_head(impatient) + b"{",
        publish_head(impatient, "Transfer-Encoding: chunked") + b"1\r\n{\r\n",
        slow_clients.HALF_A_LOGIN,
    ]

    with connections(impatient, [*idle, *uploads]) as links:
        replies = [read_until_closed(link) for link in links]

    assert [reply[9:12] for reply in replies[2:]] == [b"200", b"408", b"408", b"408"]
    assert json.loads(replies[3].partition(b"\r\n\r\n")[2])["message"].startswith("body: it stopped")
    assert "Traceback" not in impatient.logs()


def test_a_body_that_drips_is_refused_and_one_that_is_only_slow_is_taken(impatient):
    body = json.dumps(event_of(impatient, "x" * 500_000)).encode()
    head = publish_head(impatient, f"Content-Length: {len(body)}")

    with connections(impatient, [head, head]) as (dripping, steady):
        # For longer than either timeout.
        for start in range(0, len(body), 20_000):
            steady.sendall(body[start : start + 20_000])
            if not select.select([dripping], [], [], 0)[0]:
                dripping.sendall(b" ")
            time.sleep(0.1)

        assert select.select([dripping], [], [], 0)[0]
        assert (dripping.recv(12)[9:], steady.recv(12)[9:]) == (b"408", b"202")


def test_a_body_that_is_cut_short_is_not_taken_for_a_whole_one(impatient):
    body = json.dumps(event_of(impatient)).encode()

    with connections(impatient, [publish_head(impatient) + body]) as [link]:
        link.shutdown(socket.SHUT_WR)

        assert b"broke before it was complete" in read_until_closed(link)


def test_a_chunked_body_is_read_though_its_client_offers_an_upgrade(impatient):
    body = json.dumps(event_of(impatient)).encode()
    head = publish_head(impatient, "Transfer-Encoding: chunked\r\nConnection: upgrade\r\nUpgrade: h2c")

    with connections(impatient, [head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)]) as [link]:
        assert link.recv(12)[9:] == b"202"


@pytest.mark.parametrize(("idle", "uploads"), [(0, 32), (0, 300), (1100, 0), (2100, 0)])
def test_newcomers_are_served_beside_a_crowd(short_of_files, idle, uploads):
    event = event_of(short_of_files)
    crowd = [slow_clients.SILENCE] * idle + [publish_head(short_of_files) + b"{"] * uploads

    with connections(short_of_files, crowd), Api(short_of_files.url, short_of_files.key) as newcomer:
        assert newcomer.get("/healthz").status_code == 200
        assert newcomer.post("/api/events", event).status_code == 202
        assert newcomer.get("/admin/login/").status_code == 200


@pytest.mark.parametrize("name", ["stalled_uploads", "idle_connections"])
def test_traffic_flows_beside_slow_clients(stack, name):
    with Traffic(stack) as traffic:
        balance = reconcile(traffic, FAULTS[name].inflict(traffic, 0).risky_spans)

    assert balance.duplicates == 0


def test_large_bodies_leave_no_memory_behind_whether_taken_or_refused(short_of_files):
    stack, event = short_of_files, event_of(short_of_files, "x" * 16_000)
    batch = json.dumps({"events": [event] * 1000}).encode()
    unknown = batch.replace(EVENT_TYPE.encode(), b"no.such")
    sizes = []

    for body, status in [(batch, 202)] * 4 + [(unknown, 400), (batch[:-1], 400)] * 10:
        assert stack.api.post("/api/events/batch", data=body).status_code == status
        sizes.append(stack.web.memory_bytes())

    assert max(sizes) < MOST_MEMORY_BYTES
