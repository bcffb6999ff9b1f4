"""Publishing over REST: receipts, idempotency, the bytes of `data`, and the limits."""

import json
import socket
import uuid
from contextlib import ExitStack
from urllib.parse import urlsplit

from hypothesis import given
from hypothesis import strategies as st

from tests.contract.checks import HOOKS, TASKS, at_once, on_procfile, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually, throughout, unique

EVENTS, BATCH = "/api/events", "/api/events/batch"
MIB = 2**20


def raw_event(app, data, **fields):
    head = json.dumps({"type": EVENT_TYPE, "clientId": app.client_id, **fields})
    return head[:-1].encode() + b', "data":' + data + b"}"


def raw_batch(events):
    return b'{"events":[' + b",".join(events) + b"]}"


def data_that_arrived(receiver, event_id):
    request = eventually(lambda: [one for one in receiver.requests() if one.event_id == event_id])[0]
    return request, request.body.partition(b'"data":')[2][:-1]


def test_data_arrives_byte_for_byte_with_a_valid_signature(api, app, receiver):
    secret = app.subscribe(receiver.url())["secret"]
    payloads = [
        b'{"id":7615917337495251231,"p":1.10,"x":1e400}',
        b'{"z":1,"a":2,"z":3}',
        '{"nul":"\\u0000","text":"Ж😱","pair":"\\ud83d\\ude31"}'.encode(),
        b'{\r\n\t"spaced" : [ 1,\n 2 ]\r\n}',
        b"[" * 128 + b"]" * 128,
        b'"' + b"[" * 500 + b'"',
        *(b"null", b"-0.0", b"false", b'""'),
    ]

    singly = [data_of(api.post(EVENTS, data=raw_event(app, data)), 202) for data in payloads]
    together = data_of(api.post(BATCH, data=raw_batch(raw_event(app, data) for data in payloads)), 202)

    for receipt, data in zip(singly + together["events"], payloads * 2, strict=True):
        assert receipt == {"eventId": str(uuid.UUID(receipt["eventId"])), "duplicate": False}
        request, arrived = data_that_arrived(receiver, receipt["eventId"])
        assert (arrived, request.is_signed_with(secret)) == (data, True)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@on_procfile
def test_any_json_arrives_as_it_was_written_and_any_damage_to_it_is_no_server_error(api, app, receiver):
    app.subscribe(receiver.url())

    @given(JSON, st.booleans(), st.sampled_from([None, 0, 2]), st.integers(0, 200), st.binary(max_size=3))
    def check(value, escaped, indent, place, damage):
        data = json.dumps(value, ensure_ascii=escaped, indent=indent).encode()
        body = raw_event(app, data)
        assert data_that_arrived(receiver, data_of(api.post(EVENTS, data=body), 202)["eventId"])[1] == data
        assert api.post(EVENTS, data=body[:place] + damage + body[place + 1 :]).status_code in (202, 400)

    check()


def test_json_as_people_save_and_send_it_is_accepted_in_both_contracts(api, app, receiver):
    task = app.make_task()
    calls = [
        (EVENTS, {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1}, 202),
        (HOOKS, {"clientId": app.client_id, "name": "Ж", "url": f" {receiver.url().upper()}\n"}, 200),
        (f"{task.path}/webhooks", {"url": f" {receiver.url().upper()}\n"}, 201),
    ]
    for path, fields, status in calls:
        saved = (
            ("\ufeff" + json.dumps(fields, indent=2, ensure_ascii=False) + "\n")
            .replace("\n", "\r\n")
            .encode()
        )
        for content_type in ("application/json; charset=utf-8", "application/x-www-form-urlencoded"):
            data_of(api.post(path, data=saved, headers={"Content-Type": content_type}), status)
        data_of(api.post(path, data=iter([saved[:9], saved[9:]])), status)


def test_spaces_around_a_pasted_type_or_client_id_are_dropped(api, app, receiver):
    app.subscribe(receiver.url())

    api.publish(type=f"{EVENT_TYPE}\n", clientId=f" {app.client_id} ")

    body = json.loads(receiver.wait()[0].body)
    assert (body["type"], body["clientId"]) == (EVENT_TYPE, app.client_id)


def test_broken_json_is_refused_with_its_cause_in_both_contracts(api, app, receiver):
    causes = {
        b"[" * 50_000: "",
        b'{"data":' + b"[" * 50_000: "nested deeper",
        b'{"data": NaN}': "no NaN",
        b'{"data": -Infinity}': "no NaN or Infinity",
        b'{"data": 1,}': "trailing comma",
        b'{"data": "\xff"}': "UTF-8",
        b'{"data": "\\ud800"}': "lone surrogate",
        '{"data": 1}'.encode("utf-16"): "UTF-8",
        b"[]": "Expected `object`",
    }
    for path in (EVENTS, HOOKS, TASKS):
        for body, cause in causes.items():
            answer = api.post(path, data=body)
            assert (answer.status_code, cause in answer.text) == (400, True), (path, body[:20], answer.text)
    for path in (f"{HOOKS}/{app.subscribe(receiver.url())['id']}", f"/api/apps/{app.client_id}"):
        assert refusal(api.put(path, data=b'{"name": ')).startswith("body")
    assert refusal(api.get(f"{HOOKS}?keyword=%00")).startswith("query")
    assert refusal(api.get(f"{HOOKS}?keyword=%ED%A0%80")).startswith("query")
    assert refusal(api.get("/api/apps/a%00b")).startswith("path")


def test_a_bad_event_is_refused_by_its_field_and_index_and_its_batch_is_not_stored(api, app, receiver):
    app.subscribe(receiver.url())
    good = {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1}
    for fields in (
        {"type": "order.creatd"},
        {"type": 5},
        {"clientId": "nobody"},
        {"clientId": None},
        {"siteId": 0},
        {"siteId": 2**63},
        {"idempotencyKey": "a\0"},
        {"idempotencyKey": "k" * 256},
        {"occurredAt": "2026-05-14T18:00:00"},
        {"data": json.loads("[" * 129 + "]" * 129)},
    ):
        [field] = fields
        assert refusal(api.post(EVENTS, good | fields)).startswith(field)
        assert refusal(api.post(BATCH, {"events": [good, good | fields]})).startswith(f"events[1].{field}")

    assert f"The closest is {EVENT_TYPE}" in refusal(api.post(EVENTS, good | {"type": "order.creatd"}))
    assert "siteId" in refusal(api.post(EVENTS, good | {"siteId": 1}))
    assert "data" in refusal(api.post(EVENTS, {"type": EVENT_TYPE, "clientId": app.client_id}))
    assert "paylod" in refusal(api.post(EVENTS, good | {"paylod": 1}))
    assert app.deliveries() == []


def test_a_bad_event_fails_no_other_that_shares_its_commit(api, app, receiver):
    app.subscribe(receiver.url())
    events = [
        {"type": EVENT_TYPE if n % 4 else "no.such", "clientId": app.client_id, "data": n} for n in range(24)
    ]

    answers = at_once(api, [("POST", EVENTS, event) for event in events])

    assert [answer.status_code for answer in answers] == [400, 202, 202, 202] * 6
    sent = {request.event_id: request.json["data"] for request in receiver.wait(count=18)}
    assert sent == {data_of(answers[n], 202)["eventId"]: n for n in range(24) if n % 4}


def test_an_idempotency_key_gives_one_event_for_its_app_however_calls_race(api, app, receiver):
    app.subscribe(receiver.url())
    event = {"type": EVENT_TYPE, "clientId": app.client_id, "data": {"a": 1}, "idempotencyKey": unique("key")}

    receipts = [data_of(answer, 202) for answer in at_once(api, [("POST", EVENTS, event)] * 8)]

    assert len({receipt["eventId"] for receipt in receipts}) == len(app.deliveries()) == 1
    assert sorted(receipt["duplicate"] for receipt in receipts) == [False] + [True] * 7
    for other in ({"data": {"a": 1.0}}, {"type": "app.test"}):
        assert refusal(api.post(EVENTS, event | other), 409).startswith("idempotencyKey")
    fresh = event | {"idempotencyKey": unique("key")}
    assert refusal(api.post(BATCH, {"events": [fresh, event | {"data": 2}]}), 409).startswith("events[1]")
    elsewhere = event | {"clientId": api.make_app().client_id}
    batch = data_of(api.post(BATCH, {"events": [event, fresh, fresh, elsewhere]}), 202)["events"]
    assert [receipt["duplicate"] for receipt in batch] == [True, False, True, False]
    assert (batch[0]["eventId"], batch[1]["eventId"]) == (receipts[0]["eventId"], batch[2]["eventId"])


def test_an_event_shows_how_its_deliveries_stand(api, app, receiver):
    app.subscribe(receiver.url())
    app.subscribe(receiver.script("/bad", 404))
    event_id = app.publish({"id": 1})
    rows = app.wait_for_deliveries() + app.wait_for_deliveries(status="failed")

    shown = data_of(app.api.get(f"{EVENTS}/{event_id}"))

    assert (shown["eventId"], shown["data"], shown["deliveries"]) == (event_id, {"id": 1}, rows)
    assert shown["counts"] == {"pending": 0, "retrying": 0, "success": 1, "failed": 1}
    refusal(api.get(f"{EVENTS}/{uuid.uuid4()}"), 404)


def padded(app, size):
    return raw_event(app, b'"' + b"x" * (size - len(raw_event(app, b'""'))) + b'"')


def test_requests_at_the_limits_work_and_those_past_them_are_refused(api, app, receiver):
    tiny, largest = raw_event(app, b"1"), padded(app, MIB)
    full = raw_batch([largest] * 15 + [padded(app, MIB - len(raw_batch([b""] * 16)))])
    assert len(full) == 16 * MIB

    data_of(api.post(BATCH, data=full), 202)
    data_of(api.post(BATCH, data=raw_batch([tiny] * 1000)), 202)
    app.subscribe(receiver.url())
    data_of(api.post(EVENTS, data=largest), 202)
    data_of(api.put("/api/event-types/app.test", data=b"{}".ljust(64 * 1024)))

    assert refusal(api.post(BATCH, data=raw_batch([tiny] * 1001))).startswith("events")
    assert refusal(api.post(BATCH, data=raw_batch([tiny, padded(app, MIB + 1)])), 413).startswith("events[1]")
    refusal(api.post(EVENTS, data=iter([padded(app, MIB + 1)])), 413)
    assert len(receiver.wait()[0].body) > MIB


def test_a_body_past_its_limit_is_refused_before_it_has_been_sent(api):
    address = urlsplit(api.url)
    for path, limit in ((EVENTS, MIB), (BATCH, 16 * MIB), (HOOKS, 64 * 1024), (TASKS, 64 * 1024)):
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {api.key}\r\n"
        declared = f"{head}Content-Length: {limit + 1}\r\n\r\n".encode()
        endless = f"{head}Transfer-Encoding: chunked\r\n\r\nfffffff\r\n".encode() + b" " * (limit + 1)
        for start in (declared, endless):
            with socket.create_connection((address.hostname, address.port), timeout=20) as connection:
                connection.sendall(start)
                assert connection.recv(12) == b"HTTP/1.1 413", path


def test_a_call_whose_body_is_left_unread_does_not_break_the_clients_next_one(api, app):
    for _ in range(20):
        refusal(api.post(HOOKS, data=b" " * 70_000), 413)
        refusal(api.post("/api/nothing", data=b" " * 70_000), 404)
    for body in (raw_event(app, b"1"), iter([raw_event(app, b"1")])):
        assert api.post(EVENTS, data=body).headers.get("Connection") != "close"


def test_callers_that_wait_for_an_upload_or_a_shared_commit_hold_no_database_connection(make_procfile):
    stack = make_procfile({"DATABASE_POOL_SIZE": 2}, workers=0, beats=0)
    app, address = stack.api.make_app(), urlsplit(stack.url)
    with ExitStack() as uploads:
        # A key's first call is looked up in the database.
        for key in [app.make_key()["key"] for _ in range(4)]:
            upload = uploads.enter_context(socket.create_connection((address.hostname, address.port)))
            head = f"POST {HOOKS} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
            upload.sendall(f"{head}Content-Length: 100\r\n\r\n{{".encode())

        throughout(lambda: stack.api.get("/readyz").status_code == 200, 0.5)
        event = {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1}
        assert {answer.status_code for answer in at_once(stack.api, [("POST", EVENTS, event)] * 48)} == {202}
