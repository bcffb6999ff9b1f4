from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.faults.catalogue import EMBEDDED_FAULTS
from tests.harness.api import data_of, eventually
from tests.harness.stack import QUICK, Embedded


@pytest.fixture(scope="module")
def service():
    with Embedded(env=QUICK) as stack:
        yield stack


def test_only_what_a_killed_serve_had_in_flight_comes_twice(service, survive):
    assert survive(service, EMBEDDED_FAULTS["serve_killed"]).duplicates >= 1


def test_a_serve_that_is_told_to_stop_doubles_nothing(service, survive):
    balance = survive(service, EMBEDDED_FAULTS["serve_terminated"])

    assert (balance.interrupted, balance.duplicates) == (0, 0)


def test_a_replay_job_and_unfinished_deliveries_outlive_a_crash(service, receiver):
    app = service.api.make_app()
    missed = [event_id for _ in range(2) for event_id in app.publish_many(range(600))]
    hook = app.subscribe(receiver.url())["id"]
    # Nothing is sent, and the job's second batch cannot commit, so the crash finds it half done.
    service.query("INSERT INTO webhooks_pause (id, created_at) VALUES (1, '2020-01-01 00:00:00')")
    service.query("""
        CREATE TRIGGER halt BEFORE UPDATE ON openplatform_replayjob WHEN old.scheduled > 0
        BEGIN SELECT RAISE(ABORT, 'halted'); END
    """)
    path = f"/api/app-webhooks/{hook}"
    job = data_of(app.api.post(f"{path}/replay-missed", {"since": "2020-01-01T00:00:00Z"}))["jobId"]

    def progress():
        return data_of(app.api.get(f"{path}/jobs/{job}"))

    assert eventually(lambda: progress()["scheduled"]) < len(missed)

    service.kill()
    service.query("DROP TRIGGER halt")
    service.query("DELETE FROM webhooks_pause")
    service.start()

    eventually(lambda: progress()["status"] == "completed")
    assert progress()["scheduled"] == len(missed)
    eventually(lambda: service.query("SELECT count(*) FROM webhooks_queueentry") == [(0,)], 60)
    assert sorted(request.event_id for request in receiver.requests()) == sorted(missed)


def test_a_disk_that_refuses_writes_gives_503_and_loses_nothing(service, survive):
    assert survive(service, EMBEDDED_FAULTS["disk_refuses_writes"]).deliveries


def test_a_serve_that_stops_sends_its_callers_away_and_answers_none_with_500(service):
    service.start()
    stalled, busy = (HTTPConnection(service.url.removeprefix("http://")) for _ in range(2))
    stalled.request(
        "POST", "/api/events", b"{", {"Content-Length": "99", "Authorization": f"Bearer {service.key}"}
    )

    def is_sent_away():
        busy.request("GET", "/healthz")
        with busy.getresponse() as reply:
            return reply.read() and reply.will_close

    assert not is_sent_away()
    with ThreadPoolExecutor() as threads:
        stopping = threads.submit(service.process.terminate)
        eventually(is_sent_away)
        with pytest.raises(ConnectionError):
            stalled.getresponse()
    assert stopping.result() == 0
