"""A host project's open transaction delays its own rows, and nobody else's."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.harness.api import AGENT, EVENT_TYPE, data_of, eventually, unique
from tests.harness.installation import ROOT, user_python
from tests.harness.processes import Process
from tests.harness.receiver import Reply

pytestmark = pytest.mark.parametrize("stack", ["procfile"], indirect=True)

SCRIPT = """
import time
import openplatform
from django.db import transaction
from openplatform.models import App, Subscription
from openplatform.subscriptions.subscriptions import update_subscription
from webhooks.taskhooks.registrations import set_webhook
from webhooks.taskhooks.tasks import get_task

with transaction.atomic():
    {}
    print("holding", flush=True)
    time.sleep(600)
"""


@contextmanager
def open_transaction(stack, *calls):
    """It is rolled back at the end."""
    command = [user_python(), "manage.py", "shell", "-c", SCRIPT.format("; ".join(calls))]
    caller = Process(unique("caller"), command, stack.folder, stack.environment(), cwd=ROOT)
    caller.is_ready = lambda: "holding" in caller.log()
    caller.start()
    try:
        yield
    finally:
        caller.kill()


def test_results_are_recorded_while_a_caller_holds_their_endpoint_queue_and_app(stack, api, app, receiver):
    other = api.make_app()
    other.subscribe(receiver.url("/other"))
    hook = app.subscribe(receiver.script("/hook", 404), rateLimit=1000)["id"]
    task = app.make_task()
    webhook = task.register(receiver.url("/task"))["webhook_id"]
    held = (
        f"update_subscription(Subscription.objects.get(pk={hook}), name='New', max_concurrency=5)",
        f"task = get_task(agent_id={AGENT!r}, task_id={task.id!r})",
        f"set_webhook(task, url={receiver.url('/task')!r}, token='x')",
    )
    receiver.script("/task", Reply(500, hold=True), 200)
    task.report("running")

    with open_transaction(stack, *held):
        receiver.release()
        app.publish_many(range(6))
        other.publish()

        task.wait_for_deliveries(webhook)
        other.wait_for_deliveries()
        failed = app.wait_for_deliveries(6, "failed")
        assert app.subscription(hook)["consecutiveFailures"] == 6

    assert {len(app.delivery(one["id"])["attempts"]) for one in failed} == {1}
    app.publish()
    eventually(lambda: app.subscription(hook)["autoDisabledAt"])


def test_a_key_or_a_task_that_a_caller_holds_delays_only_the_calls_that_need_it(stack, api, app, receiver):
    task, free_task = app.make_task(), app.make_task()
    event = {"type": EVENT_TYPE, "clientId": app.client_id, "data": 1, "idempotencyKey": "held"}
    held = (
        f"openplatform.publish({EVENT_TYPE!r}, 1, client_id={app.client_id!r}, idempotency_key='held')",
        f"set_webhook(get_task(agent_id={AGENT!r}, task_id={task.id!r}), url={receiver.url()!r})",
    )
    calls = [("/api/events", event), (f"{task.path}/status", {"status": "running"})]

    with open_transaction(stack, *held), ThreadPoolExecutor(20) as threads:
        waiting = [threads.submit(api.with_key(api.key).post, *call) for call in calls * (20 // len(calls))]
        while not all(call.done() for call in waiting):
            app.publish(idempotencyKey=unique("free"))
            free_task.report("running")

        answers = [call.result() for call in waiting]
        assert {(answer.status_code, "still open" in answer.text) for answer in answers} == {(503, True)}

    assert data_of(api.post("/api/events", event), 202)["duplicate"] is False
