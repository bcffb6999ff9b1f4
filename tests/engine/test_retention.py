"""Pruning, by real workers, of rows that are backdated."""

from tests.contract.checks import run_job
from tests.harness.api import eventually, throughout
from tests.harness.receiver import Reply

LONG_AGO = "2020-01-01 00:00:00"
TIMES = {
    "webhooks_delivery": ["finished_at"],
    "webhooks_event": ["created_at"],
    "webhooks_task": ["created_at", "changed_at"],
    "openplatform_notice": ["created_at"],
    "openplatform_replayjob": ["created_at", "updated_at"],
    "webhooks_submission": ["created_at"],
}
TABLES = [*TIMES, "webhooks_attempt", "webhooks_taskwebhook"]


def counts(stack):
    return {table: stack.query(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}


def backdate(stack, *tables):
    for table in tables:
        for column in TIMES[table]:
            stack.query(f"UPDATE {table} SET {column} = '{LONG_AGO}' WHERE {column} IS NOT NULL")


def test_what_ended_long_ago_goes_and_what_is_unfinished_or_recent_stays(make_stack, receiver):
    stack = make_stack({"WEBHOOK_SWEEP_INTERVAL": "0.1"})
    app, waiting = stack.api.make_app(), stack.api.make_app()
    waiting.subscribe(receiver.script("/later", Reply(503, {"Retry-After": "600"})))
    waiting.subscribe(receiver.url("/now"))
    unfinished = waiting.publish()
    run_job(app, app.subscribe(receiver.script("/hook", 404, 200)), "recover")
    app.publish_many(range(700))
    ended, running = app.make_task(), app.make_task()
    for task, status in ((ended, "completed"), (running, "running")):
        webhook_id = task.register(receiver.url("/task"))["webhook_id"]
        task.report(status)
        task.wait_for_deliveries(webhook_id)
    app.wait_for_deliveries(699)
    stack.query(
        "INSERT INTO webhooks_submission (digest, answer, created_at)"
        f" VALUES ('old', '', '{LONG_AGO}'), ('recent', '', CURRENT_TIMESTAMP)"
    )

    # In the order that time would: a row that is passed while it must stay waits an hour for the next lap.
    backdate(stack, "webhooks_delivery", "webhooks_event")
    recent = app.publish()
    eventually(lambda: counts(stack)["webhooks_event"] == 2)
    backdate(stack, "webhooks_task", "openplatform_notice", "openplatform_replayjob")

    left = dict(zip(TABLES, [3, 2, 1, 0, 0, 1, 3, 1], strict=True))
    eventually(lambda: counts(stack) == left, what=f"{left}")
    assert [row["eventId"] for row in app.deliveries() + waiting.deliveries()] == [recent, *[unfinished] * 2]
    assert [app.api.get(task.path).status_code for task in (ended, running)] == [404, 200]


def test_zero_days_keeps_everything(make_embedded, receiver):
    stack = make_embedded({"WEBHOOK_SWEEP_INTERVAL": "0.1", "WEBHOOK_RETENTION_DAYS": 0})
    app = stack.api.make_app()
    app.subscribe(receiver.url())
    app.publish()
    app.wait_for_deliveries()

    backdate(stack, *TIMES)

    throughout(app.deliveries, 2)
