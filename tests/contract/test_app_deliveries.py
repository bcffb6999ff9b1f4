"""What a subscription is sent, what is retried, what is logged, and when it is disabled."""

from tests.contract.checks import HOOKS, change, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually
from tests.harness.receiver import DROP, HANG, HOLD, Receiver, Reply

DELIVERIES = f"{HOOKS}/deliveries"


def test_an_event_arrives_signed_with_its_headers_and_is_logged(app, receiver):
    hook = app.subscribe(receiver.script("/hook", Reply(body=b"thanks")), headers={"X-Tenant": "1:2"})
    event_id = app.publish({"id": 1}, occurredAt="2026-05-14T20:00:00+02:00")

    [request], [delivery] = receiver.wait(), app.wait_for_deliveries()

    assert request.json == {
        "type": EVENT_TYPE,
        "eventId": event_id,
        "clientId": app.client_id,
        "occurredAt": "2026-05-14T18:00:00Z",
        "data": {"id": 1},
    }
    assert request.is_signed_with(hook["secret"])
    assert dict(request.headers).items() >= {
        ("Content-Type", "application/json"),
        ("X-Zenith-Event", EVENT_TYPE),
        ("X-Zenith-Event-Id", event_id),
        ("X-Zenith-Delivery-Id", str(delivery["id"])),
        ("X-Zenith-Attempt", "1"),
        ("X-Tenant", "1:2"),
    }
    assert delivery == {
        "resendOf": None,
        "id": delivery["id"],
        "subscriptionId": hook["id"],
        "clientId": app.client_id,
        "eventType": EVENT_TYPE,
        "eventId": event_id,
        "status": "success",
        "attempt": 1,
        "requestUrl": hook["url"],
        "responseStatus": 200,
        "responseBody": "thanks",
        "errorMessage": None,
        "nextRetryAt": None,
        **{name: delivery[name] for name in ("durationMs", "finishedAt", "createdAt")},
    }
    assert delivery["finishedAt"]
    assert app.subscription(hook["id"])["lastDeliveryAt"]


def test_only_the_subscribed_types_are_sent_and_none_means_unsigned(app, receiver):
    app.subscribe(receiver.url("/all"), signMode="none")
    app.subscribe(receiver.url("/cms"), events=["cms.content.updated"])
    app.publish()
    app.publish(type="cms.content.updated")

    assert len(app.wait_for_deliveries(3)) == len(app.deliveries()) == 3
    assert [request.json["type"] for request in receiver.requests("/cms")] == ["cms.content.updated"]
    assert not any("X-Zenith-Signature" in request.headers for request in receiver.requests("/all"))


def test_passing_faults_are_retried_with_the_same_bytes_and_each_attempt_is_logged(app, receiver):
    moved = Reply(302, {"Location": receiver.url("/elsewhere")})
    hook = app.subscribe(receiver.script("/hook", DROP, 500, 408, 429, moved, Reply(body=b"x" * 9000)))
    app.publish({"z": 1, "a": 2})

    [delivery] = app.wait_for_deliveries()

    attempts = app.delivery(delivery["id"])["attempts"]
    assert [(one["attempt"], one["responseStatus"]) for one in attempts] == list(
        enumerate([None, 500, 408, 429, 302, 200], 1)
    )
    assert [bool(one["errorMessage"]) for one in attempts] == [True] * 5 + [False]
    assert "/elsewhere" in attempts[4]["errorMessage"]
    assert delivery["responseBody"] == "x" * 4096
    requests = receiver.requests()
    assert [(one.path, one.headers["X-Zenith-Attempt"]) for one in requests] == [
        ("/hook", n) for n in "123456"
    ]
    assert len({request.body for request in requests}) == 1
    assert all(request.is_signed_with(hook["secret"]) for request in requests)


def test_a_timeout_and_a_refused_connection_are_retried(app, receiver):
    receiver.stop()
    app.subscribe(receiver.script("/hook", HANG, 200))
    app.publish()
    app.wait_for_deliveries(status="retrying")
    receiver.start()

    [delivery] = app.wait_for_deliveries()

    first, *_, timed_out, _ = app.delivery(delivery["id"])["attempts"]
    assert "refused" in first["errorMessage"].lower()
    assert timed_out["durationMs"] >= 1900


def test_other_client_errors_and_an_untrusted_certificate_are_final_at_once(app, receiver):
    with Receiver(tls=True) as untrusted:
        urls = [receiver.script(f"/{status}", status) for status in (400, 401, 404, 410, 422)]
        for url in [*urls, untrusted.url()]:
            app.subscribe(url)
        app.publish()

        failed = app.wait_for_deliveries(6, "failed")

    assert {(row["attempt"], row["nextRetryAt"]) for row in failed} == {(1, None)}
    assert {row["status"] for row in app.api.list_all(HOOKS)} == {"enabled"}


def test_an_address_that_is_no_longer_exempt_is_blocked_at_connect_in_both_contracts(make_embedded, receiver):
    stack = make_embedded()
    app = stack.api.make_app()
    app.subscribe(receiver.url(), events=[EVENT_TYPE])
    task = app.make_task()
    webhook = task.register(receiver.url())
    stack.restart({"OPEN_WEBHOOK_ALLOWED_HOSTS": None})

    app.publish()
    task.report("running")

    [delivery] = app.wait_for_deliveries(status="failed")
    [dead] = task.wait_for_deliveries(webhook["webhook_id"], status="dead_letter")
    assert (delivery["attempt"], dead["attempt_num"], receiver.connections_made) == (1, 6, 0)
    assert dead["last_error"].startswith("blocked")


def test_an_exhausted_delivery_is_retried_by_hand_once_on_the_same_row(app, receiver):
    app.subscribe(receiver.script("/hook", *[500] * 7, 200))
    app.publish()
    [delivery] = app.wait_for_deliveries(status="failed")
    retry = f"{DELIVERIES}/{delivery['id']}/retry"
    assert delivery["attempt"] == 6

    assert data_of(app.api.post(retry)) == {"deliveryId": delivery["id"]}
    assert app.wait_for_deliveries(status="failed")[0]["attempt"] == 7
    app.api.post(retry)

    assert [(row["id"], row["attempt"]) for row in app.wait_for_deliveries()] == [(delivery["id"], 8)]
    assert refusal(app.api.post(retry)).startswith("status")


def test_a_batch_retry_skips_what_it_cannot_retry(api, app, receiver):
    other = api.make_app()
    other.subscribe(receiver.script("/other", 404))
    app.subscribe(receiver.script("/hook", 404, 404, 200))
    app.publish_many(range(3))
    other.publish()
    app.wait_for_deliveries(2, "failed")
    ids = [row["id"] for row in app.deliveries() + other.wait_for_deliveries(status="failed")]

    assert data_of(app.api.post(f"{DELIVERIES}/batch-retry", {"ids": [*ids, *ids, 2**62]})) == {
        "scheduled": 2
    }

    app.wait_for_deliveries(3)
    assert len(receiver.requests("/other")) == 1
    for bad in ([], list(range(1, 102)), ["x"]):
        assert refusal(app.api.post(f"{DELIVERIES}/batch-retry", {"ids": bad})).startswith("ids")


def test_the_log_is_filtered(app, receiver):
    good, bad = app.subscribe(receiver.url()), app.subscribe(receiver.script("/bad", 404))
    first = app.publish()
    app.publish(type="cms.content.deleted")
    app.wait_for_deliveries(2)
    app.wait_for_deliveries(2, "failed")

    assert {row["subscriptionId"] for row in app.deliveries(status="failed")} == {bad["id"]}
    assert {row["status"] for row in app.deliveries(subscriptionId=good["id"])} == {"success"}
    assert app.deliveries(eventId=first) == app.deliveries(eventType=EVENT_TYPE) == app.deliveries()[2:]


def test_five_final_failures_in_a_row_disable_a_subscription(app, receiver):
    hook = app.subscribe(receiver.script("/hook", *[404] * 4, 200, 404), ordered=True)
    app.publish_many(range(9))
    app.wait_for_deliveries(8, "failed")
    assert [app.subscription(hook["id"])[name] for name in ("status", "consecutiveFailures")] == [
        "enabled",
        4,
    ]

    app.publish()

    failed = app.wait_for_deliveries(9, "failed")
    disabled = app.subscription(hook["id"])
    assert (disabled["status"], disabled["consecutiveFailures"]) == ("disabled", 5)
    assert disabled["autoDisabledAt"]
    assert "disabled" in refusal(app.api.post(f"{DELIVERIES}/{failed[0]['id']}/retry"))
    app.publish()
    assert len(app.deliveries()) == 10
    enabled = change(app, hook, status="enabled")
    assert (enabled["consecutiveFailures"], enabled["autoDisabledAt"]) == (0, None)


def test_disabling_fails_what_is_queued_unsent_uncounted_and_without_notices(app, receiver):
    hook = app.subscribe(receiver.script("/hook", HOLD), maxConcurrency=1)
    app.publish_many(range(8))
    receiver.wait()

    change(app, hook, status="disabled")

    assert {row["attempt"] for row in app.wait_for_deliveries(7, "failed")} == {0}
    receiver.release()
    app.wait_for_deliveries()
    assert (len(receiver.requests()), app.subscription(hook["id"])["consecutiveFailures"]) == (1, 0)
    assert app.api.list_all("/api/notifications") == []


def test_a_test_ignores_topics_filter_and_status_is_retried_and_never_counts(app, receiver):
    url = receiver.script("/hook", 500, 404)
    hook = app.subscribe(url, events=["cms.*"], filter={"a": 1}, status="disabled")
    app.subscribe(receiver.url("/other"))

    delivery_id = data_of(app.api.post(f"{HOOKS}/{hook['id']}/test"))["deliveryId"]

    [delivery] = app.wait_for_deliveries(status="failed")
    assert (delivery["id"], delivery["eventType"], delivery["attempt"]) == (delivery_id, "app.test", 2)
    assert app.subscription(hook["id"])["consecutiveFailures"] == 0
    assert app.api.list_all("/api/notifications") == receiver.requests("/other") == []


def test_each_attempt_uses_the_current_url_headers_and_secret(app, receiver):
    hook = app.subscribe(receiver.script("/old", Reply(500, hold=True)))
    app.publish()
    [first] = receiver.wait("/old")

    change(app, hook, url=receiver.url("/new"), headers={"X-New": "yes"})
    secret = data_of(app.api.post(f"{HOOKS}/{hook['id']}/regenerate-secret"))["secret"]
    receiver.release()

    [second] = receiver.wait("/new")
    assert (second.body, second.headers["X-New"], second.is_signed_with(secret)) == (first.body, "yes", True)


def test_an_event_has_five_requests_in_flight_and_no_more_also_on_retries(app, receiver):
    for number in range(12):
        app.subscribe(receiver.script(f"/{number}", Reply(500, hold=True), Reply(delay=0.1)))
    app.publish()
    eventually(lambda: receiver.in_flight() == 5)
    receiver.release()
    app.publish_many(range(10))

    app.wait_for_deliveries(11 * 12)

    assert max(receiver.peaks(lambda request: request.event_id).values()) == 5
