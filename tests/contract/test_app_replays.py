"""`recover` and `replay-missed`."""

from datetime import UTC, datetime

from tests.contract.checks import EVER, HOOKS, at_once, change, refusal, run_job
from tests.harness.api import EVENT_TYPE, data_of, eventually


def now():
    return datetime.now(UTC).isoformat()


def test_recover_retries_the_final_failures_of_its_span(app, receiver):
    hook = app.subscribe(receiver.script("/hook", 404))
    app.publish()
    since = now()
    inside = app.publish_many(range(2))
    until = now()
    app.publish()
    app.wait_for_deliveries(4, "failed")
    receiver.script("/hook", 200)

    job = run_job(app, hook, "recover", {"since": since, "until": until})

    assert (job["status"], job["scheduled"], job["beganBeforeHistory"]) == ("completed", 2, False)
    assert sorted(row["eventId"] for row in app.wait_for_deliveries(2)) == sorted(inside)
    assert len(app.deliveries(status="failed")) == 2


def test_replay_missed_sends_what_matches_and_never_had_a_delivery(api, app, receiver):
    hook = app.subscribe(receiver.url(), events=[EVENT_TYPE], filter={"wanted": True})
    app.publish({"wanted": True})
    app.wait_for_deliveries()
    change(app, hook, status="disabled")
    missed = app.publish({"wanted": True})
    app.publish({"wanted": False})
    app.publish({"wanted": True}, type="cms.content.updated")
    api.make_app().publish({"wanted": True})
    change(app, hook, status="enabled")

    job = run_job(app, hook, "replay-missed")

    assert (job["scheduled"], job["beganBeforeHistory"]) == (1, True)
    request = receiver.wait(count=2)[1]
    assert (request.event_id, request.is_signed_with(hook["secret"])) == (missed, True)


def test_calling_twice_sends_nothing_twice(stack, app, receiver):
    events = app.publish_many(range(700))
    hook = app.subscribe(receiver.url())
    path = f"{HOOKS}/{hook['id']}"

    def scheduled_by_three_at_once(kind):
        jobs = [
            data_of(answer)["jobId"] for answer in at_once(app.api, [("POST", f"{path}/{kind}", EVER)] * 3)
        ]
        shown = lambda: [data_of(app.api.get(f"{path}/jobs/{job}")) for job in jobs]  # noqa: E731
        eventually(lambda: {job["status"] for job in shown()} == {"completed"})
        app.wait_for_deliveries(700)
        return sum(job["scheduled"] for job in shown())

    assert scheduled_by_three_at_once("replay-missed") == 700
    stack.query(
        "UPDATE webhooks_delivery SET state = 'failed', trouble = 'failed' WHERE endpoint_id = %s",
        [hook["id"]],
    )
    assert scheduled_by_three_at_once("recover") == 700

    assert sorted(request.event_id for request in receiver.requests()) == sorted(events * 2)


def test_a_job_needs_an_enabled_subscription_and_a_span(app, receiver):
    hook, disabled = app.subscribe(receiver.url()), app.subscribe(receiver.url(), status="disabled")

    for kind in ("recover", "replay-missed"):
        assert refusal(app.api.post(f"{HOOKS}/{disabled['id']}/{kind}", EVER)).startswith("status")
        for span in (
            {},
            {"since": "yesterday"},
            {"since": "2020-01-01"},
            {"since": now(), "until": EVER["since"]},
        ):
            assert refusal(app.api.post(f"{HOOKS}/{hook['id']}/{kind}", span)).startswith("since")
    refusal(app.api.get(f"{HOOKS}/{disabled['id']}/jobs/{run_job(app, hook, 'recover')['jobId']}"), 404)
