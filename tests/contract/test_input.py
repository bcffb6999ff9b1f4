"""Input is read as it was meant, or refused with its cause: names, times, encodings and idempotency keys."""

import gzip
import json
import random
import re
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.contract.checks import HOOKS, TASKS, on_procfile, refusal, run_job, task_refusal
from tests.contract.test_access import ROUTES
from tests.harness.api import EVENT_TYPE, data_of, unique
from webhooks.time_input import read_time

EVENTS, BATCH = "/api/events", "/api/events/batch"
GZIP = {"Content-Encoding": "gzip"}
TEN_O_CLOCK = [
    "2027-01-04T10:00Z",
    "2027-01-04T10Z",
    "20270104T100000Z",
    "2027-01-04t10:00:00z",
    "2027-01-04 18:00:00+08",
    "2027-01-04T15:30:00,000000000+0530",
    "2027-W01-1T05:00−05:00",
    "2027-004T10:00Z",
    "2027-01-04T10.5+00:30",
    "2027-01-03T24:00-10:00",
    "2027-01-04T09:59:60Z",
]


def event_for(app, **fields):
    return {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1, **fields}


def message_of(answer):
    return task_refusal(answer, 400, "invalid_param") if "/v1/" in answer.url else refusal(answer)


@on_procfile
def test_every_route_refuses_an_unknown_parameter_or_field(api, app, receiver):
    """`test_access` holds that ROUTES lists them all."""
    task = app.make_task()
    ids = {"app": app.client_id, "hook": app.subscribe(receiver.url())["id"], "event": app.publish()}
    ids |= {"agent": "agent_test", "task": task.id}
    for method, pattern, *_ in ROUTES:
        path = re.sub(r"{(\w+)}", lambda name: str(ids.get(name[1], 1)), pattern)
        if not path.startswith("/a2a/"):
            for query in ("unheard=1", "unheard="):
                message = message_of(api.request(method, f"{path}?{query}"))
                assert message.startswith("unheard: unknown query parameter"), (method, path)
            message = message_of(api.request(method, path, {"unheard": 1}))
            assert message.startswith("unheard: unknown field"), (method, path)


def test_the_closest_name_is_given_and_a_repeat_is_refused(api, app):
    log = f"{TASKS}/any/webhooks/any/deliveries"
    misspelt = event_for(app, idempotency_key="a")
    for answer, message in [
        (api.get(f"{HOOKS}/deliveries?subscription_id=5"), "subscription_id: .* subscriptionId"),
        (api.get("/api/apps?PAGESIZE=5"), "PAGESIZE: .* pageSize"),
        (api.get(f"{log}?lim=5"), "lim: .* limit"),
        (api.get(f"{HOOKS}?status=enabled&status=disabled"), "status: is given 2 times"),
        (api.get(f"{log}?limit=1&limit=2"), "limit: is given 2 times"),
        (api.get(f"{HOOKS}?{'&' * 2000}"), "query: too many"),
        (api.post(EVENTS, misspelt), "idempotency_key: .* idempotencyKey"),
        (api.post(BATCH, {"events": [misspelt]}), r"events\[0\]\.idempotency_key: .* idempotencyKey"),
        (api.post("/api/apps", {"name": "A", "quota": {"day": 1}}), r"quota\.day: .* daily"),
        (api.post(TASKS, {"clientId": app.client_id}), "clientId: .* client_id"),
    ]:
        assert re.match(message, message_of(answer))
    data_of(api.get(f"{HOOKS}/deliveries?status=&subscriptionId=+&page="))


def test_the_idempotency_header_means_the_same_as_the_field(api, app):
    def publish(key, **fields):
        return api.post(EVENTS, event_for(app, **fields), headers={"Idempotency-Key": key})

    first = app.publish(1, idempotencyKey='a "1"')

    for key, fields in [('a "1"', {}), (r'"a \"1\""', {}), ('a "1"', {"idempotencyKey": 'a "1"'})]:
        assert data_of(publish(key, **fields), 202) == {"eventId": first, "duplicate": True}
    assert not data_of(publish("k" * 255), 202)["duplicate"]
    refusal(publish("k" * 255, data=2), 409)
    for answer in (
        publish("a", idempotencyKey="b"),
        publish("k" * 256),
        publish('""'),
        publish("Ж".encode()),
    ):
        assert refusal(answer).startswith("Idempotency-Key")


def test_on_a_batch_the_header_covers_each_event_without_a_key(api, app):
    mine, own, others = event_for(app), event_for(app, idempotencyKey="own"), event_for(api.make_app())

    def publish(key, *events):
        return api.post(BATCH, {"events": events}, headers={"Idempotency-Key": key})

    def duplicates(answer):
        return [event["duplicate"] for event in data_of(answer, 202)["events"]]

    assert duplicates(publish("k" * 255, mine, own, mine, others)) == [False] * 4
    assert duplicates(publish("k" * 255, others, mine, own, mine)) == [True] * 4
    assert duplicates(publish("k" * 254, mine, own)) == [False, True]
    assert refusal(publish("k" * 255, mine, mine | {"data": 2}), 409).startswith("events[1]")


def test_a_gzipped_body_is_read_up_to_the_limit_on_its_decoded_size(api, app, receiver):
    app.subscribe(receiver.url())
    event = json.dumps(event_for(app, data="@")).encode().replace(b'"@"', b'{"p": 1.10}')
    packed, at_limit = gzip.compress(event), event.ljust(2**20)

    for body in (packed, iter([packed]), gzip.compress(event[:9]) + gzip.compress(event[9:])):
        data_of(api.post(EVENTS, data=body, headers=GZIP), 202)
    data_of(api.post(EVENTS, data=gzip.compress(at_limit, compresslevel=0), headers=GZIP), 202)
    task = gzip.compress(json.dumps({"client_id": app.client_id}).encode())
    data_of(api.post(TASKS, data=task, headers={"Content-Encoding": "X-GZIP"}), 201)

    assert all(request.body.endswith(b'"data":{"p": 1.10}}') for request in receiver.wait(count=4))
    refusal(api.post(EVENTS, data=gzip.compress(at_limit + b" "), headers=GZIP), 413)
    ten_gigabytes = gzip.compress(b" " * 10**7) * 1000
    refusal(api.post(BATCH, data=ten_gigabytes, headers=GZIP), 413)
    for body in (event, packed[:-1], packed + b"junk", gzip.compress(b"") * 10_000):
        assert "gzip" in refusal(api.post(EVENTS, data=body, headers=GZIP))
    assert "Content-Encoding: gzip" in refusal(api.post(EVENTS, data=packed))


def test_other_encodings_get_415(api):
    for encoding in ("br", "deflate", "gzip, gzip"):
        answer = api.post(EVENTS, data=b"{}", headers={"Content-Encoding": encoding})
        assert encoding in refusal(answer, 415)
        assert answer.headers["Accept-Encoding"] == "gzip"
    task_refusal(api.post(TASKS, data=b"{}", headers={"Content-Encoding": "br"}), 415, "invalid_param")


def test_a_types_code_may_hold_slashes_colons_and_capitals(api, app, receiver):
    prefix = unique("Shop:orders")
    code = f"{prefix}/create"
    api.define_event_type(code)
    app.subscribe(receiver.url(), events=[f"{prefix}/*"])

    app.publish(type=code)

    assert receiver.wait()[0].headers["X-Zenith-Event"] == code
    for spelt in (code, code.replace("/", "%2F")):
        assert data_of(api.get(f"/api/event-types/{spelt}"))["code"] == code
    assert len(app.deliveries(eventType=code)) == 1
    assert code in refusal(api.post(EVENTS, event_for(app, type=code.upper())))
    assert refusal(api.put("/api/event-types/a%2F..%2Fb", {})).startswith("code")
    refusal(api.put("/api/event-types/orders/", {}), 404)


@pytest.mark.parametrize("form", ["auth0|{}", "+{}@example.com", None])
def test_a_client_id_may_be_a_platforms_own(api, receiver, form):
    number = random.randrange(2**70)
    client_id = form.format(number) if form else number
    app = api.make_app(clientId=client_id)

    data_of(api.post(HOOKS, {"clientId": client_id, "name": "Hook", "url": receiver.url()}))
    api.publish(clientId=client_id)
    api.publish_batch([event_for(app, clientId=client_id)])

    assert [request.json["clientId"] for request in receiver.wait(count=2)] == [str(client_id)] * 2
    assert data_of(api.post(TASKS, {"client_id": client_id}), 201)["client_id"] == str(client_id)
    assert len(app.deliveries()) == 2
    for bad in (True, 4.2):
        assert refusal(api.post(EVENTS, event_for(app, clientId=bad))).startswith("clientId")
        assert refusal(api.post("/api/apps", {"name": "A", "clientId": bad})).startswith("clientId")


@on_procfile
def test_any_iso_8601_time_with_a_zone_is_taken_wherever_a_time_is(api, app, receiver):
    ids = api.publish_batch(event_for(app, occurredAt=time) for time in TEN_O_CLOCK)
    hook = app.subscribe(receiver.url())

    assert {data_of(api.get(f"{EVENTS}/{one}"))["occurredAt"] for one in ids} == {"2027-01-04T10:00:00Z"}
    assert app.make_key(expiresAt="2999-032T10+01")["expiresAt"] == "2999-02-01T09:00:00Z"
    job = run_job(app, hook, "recover", {"since": "2020-001T10:00Z", "until": "20200102T10Z"})
    assert (job["since"], job["until"]) == ("2020-01-01T10:00:00Z", "2020-01-02T10:00:00Z")
    for bad in (
        "2027-01-04",
        "2027-01-04T10:00",
        "2027-02-30T10:00Z",
        "2027-366T10:00Z",
        "2027-01-04T24:01Z",
        "2027-01-04T10:00+25:00",
        "0001-01-01T00:00+01:00",
        1799056800,
    ):
        assert refusal(api.post(EVENTS, event_for(app, occurredAt=bad))).startswith("occurredAt")
        assert refusal(api.post(f"{HOOKS}/{hook['id']}/recover", {"since": bad})).startswith("since")


@given(
    st.datetimes(datetime.fromisoformat("1000-01-02"), datetime.fromisoformat("9999-12-30")),
    st.integers(-1439, 1439),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%Y-%j", "%Y%j", "%G-W%V-%u", "%GW%V%u"]),
    st.sampled_from(["T%H:%M:%S.%f%z", "T%H%M%S,%f%z"]),
)
def test_each_way_to_write_a_time_reads_back_as_that_time(local, minutes, day, time):
    moment = local.replace(tzinfo=timezone(timedelta(minutes=minutes)))

    assert read_time(moment.strftime(day + time)).isoformat() == moment.astimezone(UTC).isoformat()
