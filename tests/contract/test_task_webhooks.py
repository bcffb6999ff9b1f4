"""Registering a task's webhooks, what they are sent, their log, and redelivery."""

import uuid

from tests.contract.checks import SECRET, TASKS, at_once, task_refusal
from tests.harness.api import data_of, throughout
from tests.harness.receiver import DROP, HOLD, Reply

TOKEN = "bearer-token-value"
LATER = Reply(503, {"Retry-After": "600"})


def test_a_webhook_is_registered_and_listed_without_its_credentials(app, receiver):
    task = app.make_task()

    webhook = task.register(receiver.url(), token=TOKEN, secret=SECRET)

    assert webhook == {
        "webhook_id": str(uuid.UUID(webhook["webhook_id"])),
        "task_id": task.id,
        "url": receiver.url(),
        "renderer": "openapi",
        "has_secret": True,
        "created_at": webhook["created_at"],
    }
    assert app.api.get(f"{task.path}/webhooks").json() == {"success": True, "data": {"webhooks": [webhook]}}


def test_a_delivery_has_its_headers_and_only_the_signature_needs_a_secret(app, receiver):
    task = app.make_task()
    task.register(receiver.url("/signed"), token=TOKEN, secret=SECRET)
    task.register(receiver.url("/plain"))
    task.report("running")

    [signed], [plain] = receiver.wait("/signed"), receiver.wait("/plain")

    for request in (signed, plain):
        assert dict(request.headers).items() >= {
            ("Content-Type", "application/json"),
            ("X-BeeOS-Event", "task.state"),
            ("X-BeeOS-Task-Id", task.id),
            ("X-BeeOS-Webhook-Format", "openapi"),
        }
    assert (signed.is_signed_with(SECRET), signed.headers["Authorization"]) == (True, f"Bearer {TOKEN}")
    assert not {"X-BeeOS-Signature", "Authorization"} & set(plain.headers)


def test_setting_a_url_again_keeps_its_id_and_what_is_left_empty(app, receiver):
    task = app.make_task()
    fields = {"url": receiver.url(), "token": TOKEN, "secret": SECRET}
    racing = at_once(app.api, [("POST", f"{task.path}/webhooks", fields)] * 4)

    kept = task.register(receiver.url(), token="", secret="")
    task.report("running")
    receiver.wait()
    rotated = task.register(receiver.url(), secret=SECRET[::-1])
    task.report("completed")

    assert len({one["webhook_id"] for one in [kept, rotated, *(data_of(each, 201) for each in racing)]}) == 1
    first, second = receiver.wait(count=2)
    assert (first.is_signed_with(SECRET), second.is_signed_with(SECRET[::-1])) == (True, True)
    assert second.headers["Authorization"] == f"Bearer {TOKEN}"


def test_bad_input_gets_its_code_and_names_its_field(api, app, receiver):
    task, url = app.make_task(), receiver.url()
    webhooks, status = f"{task.path}/webhooks", f"{task.path}/status"
    for path, fields, code, field in [
        (webhooks, {}, "missing_param", "url"),
        (webhooks, {"url": "/relative"}, "invalid_param", "url"),
        (webhooks, {"url": "http://127.0.0.2/"}, "invalid_param", "url"),
        (webhooks, {"url": "http://me:pw@127.0.0.1/"}, "invalid_param", "url"),
        (webhooks, {"url": url, "secret": "x" * 15}, "invalid_param", "secret"),
        (webhooks, {"url": url, "secret": "x" * 257}, "invalid_param", "secret"),
        (webhooks, {"url": url, "token": "a\nX: b"}, "invalid_param", "token"),
        (webhooks, {"url": url, "token": "€"}, "invalid_param", "token"),
        (status, {}, "missing_param", "status"),
        (status, {"status": "done"}, "invalid_param", "status"),
        (status, {"status": ["running"]}, "invalid_param", "status"),
        (TASKS, {}, "missing_param", "client_id"),
        (TASKS, {"client_id": "nobody"}, "invalid_param", "client_id"),
        (TASKS, {"client_id": app.client_id, "task_id": "a\r\nb"}, "invalid_param", "task_id"),
        (TASKS, {"client_id": app.client_id, "context_id": "\0"}, "invalid_param", "context_id"),
    ]:
        assert task_refusal(api.post(path, fields), 400, code).startswith(field), fields
    task_refusal(api.post(webhooks, data=b"{"), 400, "invalid_json")
    task_refusal(api.post(webhooks, {"url": "x" * 70_000}), 413, "payload_too_large")
    task_refusal(api.get("/api/v1/nothing"), 404, "not_found")
    assert data_of(api.get(webhooks)) == {"webhooks": []}


def test_every_failure_is_retried_and_the_sixth_is_a_dead_letter_that_can_be_redelivered(app, receiver):
    task = app.make_task()
    url = receiver.script("/hook", DROP, 404, 410, Reply(301, {"Location": "/x"}), 401, 502, HOLD)
    webhook_id = task.register(url, secret=SECRET, token=TOKEN)["webhook_id"]
    task.report("completed")
    [dead] = task.wait_for_deliveries(webhook_id, status="dead_letter")
    times = ("next_attempt_at", "last_attempted_at", "created_at", "completed_at")
    assert dead == {
        "delivery_id": str(uuid.UUID(dead["delivery_id"])),
        "webhook_id": webhook_id,
        "task_id": task.id,
        "renderer": "openapi",
        "status": "dead_letter",
        "attempt_num": 6,
        "last_response_status": 502,
        "last_error": "http_status: 502",
        **{name: dead[name] or "is missing" for name in times},
    }

    def redeliver(row):
        return app.api.post(f"{task.path}/webhooks/{webhook_id}/deliveries/{row['delivery_id']}/redeliver")

    clone = data_of(redeliver(dead), 202)

    assert (clone["status"], clone["attempt_num"]) == ("pending", 0)
    task_refusal(redeliver(clone), 409, "conflict")
    receiver.release()
    [succeeded] = task.wait_for_deliveries(webhook_id)
    task_refusal(redeliver(clone), 409, "conflict")
    assert task.deliveries(webhook_id) == [succeeded, dead]
    assert (succeeded["delivery_id"], succeeded["last_error"]) == (clone["delivery_id"], "")
    requests = receiver.requests()
    assert (len(requests), len({request.body for request in requests})) == (7, 1)
    assert all(request.is_signed_with(SECRET) for request in requests)


def test_a_delivery_that_waits_reads_failed_and_belongs_to_one_webhook(app, receiver):
    task = app.make_task()
    waiting, other = (task.register(receiver.script(path, LATER, 200))["webhook_id"] for path in ("/a", "/b"))
    task.report("running")
    [row] = task.wait_for_deliveries(waiting, status="failed")

    def redeliver(webhook_id, delivery_id):
        return app.api.post(f"{task.path}/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver")

    for webhook_id, delivery_id in ((other, row["delivery_id"]), (waiting, uuid.uuid4()), (waiting, "x")):
        task_refusal(redeliver(webhook_id, delivery_id), 404, "not_found")
    clones = [data_of(redeliver(waiting, row["delivery_id"]), 202)["delivery_id"] for _ in range(2)]
    assert [one["delivery_id"] for one in task.wait_for_deliveries(waiting, 2)] == clones[::-1]


def test_the_logs_limit_is_clamped(app, receiver):
    task = app.make_task()
    path = f"{task.path}/webhooks/{task.register(receiver.url())['webhook_id']}/deliveries"
    for status in ("running", "queued") * 101:
        task.report(status)

    def count(**query):
        return len(data_of(app.api.get(path, params=query))["deliveries"])

    assert [count(), count(limit=0), count(limit=-5), count(limit=7), count(limit=10**20)] == [
        50,
        1,
        1,
        7,
        200,
    ]
    task_refusal(app.api.get(path, params={"limit": "x"}), 400, "invalid_param")


def test_after_a_delete_there_is_no_new_attempt(app, receiver):
    task = app.make_task()
    path = (
        f"{task.path}/webhooks/{task.register(receiver.script('/hook', Reply(500, hold=True)))['webhook_id']}"
    )
    task.report("running")
    task.report("input_required")
    receiver.wait()

    deleted = app.api.delete(path)
    receiver.release()
    task.report("completed")

    assert (deleted.status_code, deleted.content) == (204, b"")
    task_refusal(app.api.delete(path), 404, "not_found")
    throughout(lambda: len(receiver.requests()) == 1, 0.8)
