"""Faults on our own side: a lost key, a job that raises, a first attempt that cannot be made."""

import pytest
import trustme
from cryptography.fernet import Fernet

import openplatform
from tests.contract.checks import HOOKS, SECRET
from tests.harness.api import EVENT_TYPE, data_of, eventually, throughout
from webhooks.credentials import Undecryptable
from webhooks.engine.monitoring.status import lacks_a_key
from webhooks.taskhooks.registrations import set_webhook
from webhooks.taskhooks.tasks import create_task

TOKEN = "Zx81kQ0pLm4Ya7Rt2Vw9Hs3D"
LOGIN = {"type": "basic", "username": "me", "password": "hush"}


def test_a_lost_key_is_shown_and_secrets_can_be_replaced_without_losing_what_it_held(make_embedded, receiver):
    lost, new = Fernet.generate_key().decode(), Fernet.generate_key().decode()
    stack = make_embedded({"WEBHOOK_ENCRYPTION_KEYS": lost})
    app = stack.api.make_app()
    plain = app.subscribe(receiver.url("/plain"), events=[EVENT_TYPE], headers={"X-Token": "value"})["id"]
    hidden = app.subscribe(receiver.url(f"/{TOKEN}"), events=[EVENT_TYPE])["id"]
    guarded = app.subscribe(receiver.url("/guarded"), events=[EVENT_TYPE], auth=LOGIN, headers={"X-A": "b"})[
        "id"
    ]
    task = app.make_task()
    webhook = task.register(receiver.url("/task?key=1"), secret=SECRET)["webhook_id"]

    def encryption():
        return stack.api.get("/readyz").json()["encryption"]

    assert encryption() == "ok"
    stack.restart({"WEBHOOK_ENCRYPTION_KEYS": new})

    assert (encryption(), stack.api.get("/readyz").json()["status"]) == ("key missing", "degraded")
    assert "hooklane_encryption_key_missing 1.0" in stack.api.get("/metrics").text
    eventually(lambda: "WEBHOOK_ENCRYPTION_KEYS lacks a key" in stack.workers[0].log(this_run=True))
    unsigned = app.api.post(f"{task.path}/webhooks", {"url": receiver.url("/task?key=1"), "token": "new"})
    assert (unsigned.status_code, "set a new secret" in unsigned.text) == (503, True)
    assert task.register(receiver.url("/task?key=1"), secret=SECRET)["webhook_id"] == webhook
    for hook in (plain, hidden, guarded):
        data_of(app.api.post(f"{HOOKS}/{hook}/regenerate-secret", {"secret": SECRET}))
    assert encryption() == "key missing"
    data_of(app.api.put(f"{HOOKS}/{hidden}", {"url": receiver.url(f"/{TOKEN}")}))
    assert encryption() == "key missing"
    app.publish()
    task.report("completed")
    errors = {row["subscriptionId"]: row["errorMessage"] for row in app.wait_for_deliveries(2, "failed")}
    assert "stored headers cannot" in errors[plain]
    assert "stored auth and headers cannot" in errors[guarded]
    assert {request.target for request in receiver.wait(count=2)} == {f"/{TOKEN}", "/task?key=1"}
    assert app.subscription(guarded)["consecutiveFailures"] == 0

    data_of(app.api.put(f"{HOOKS}/{guarded}", {"auth": LOGIN, "headers": None}))
    app.publish()
    assert "Authorization" in receiver.wait("/guarded")[0].headers
    assert all(request.is_signed_with(SECRET) for request in receiver.requests())

    stack.restart({"WEBHOOK_ENCRYPTION_KEYS": f"{new},{lost}"})
    app.publish()
    again = receiver.wait("/plain")[0]
    assert (again.is_signed_with(SECRET), again.headers["X-Token"]) == (True, "value")
    assert encryption() == "ok"


@pytest.mark.django_db
def test_a_key_is_missing_until_all_that_it_held_is_given_again_or_removed(settings):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS, url = "127.0.0.1", "https://127.0.0.1:9/"
    shop, tls = (
        openplatform.create_app(name="Shop"),
        {"ca_certificate": trustme.CA().cert_pem.bytes().decode()},
    )
    pushed = openplatform.create_subscription(shop, name="Pushed", url=url, tls=tls)
    pulled = openplatform.create_subscription(shop, name="Pulled", transport="pull", headers={"X-A": "b"})
    task = create_task(agent_id="agent", client_id=shop.client_id)
    set_webhook(task, url=url, token="old")
    settings.WEBHOOK_ENCRYPTION_KEYS = Fernet.generate_key().decode()
    for hook in (pushed, pulled):
        openplatform.regenerate_secret(hook)
    set_webhook(task, url=url, secret=SECRET)

    with pytest.raises(Undecryptable, match="headers"):
        openplatform.pull(pulled)
    openplatform.update_subscription(pulled, headers=None)
    assert openplatform.update_subscription(pushed, name="New").credentials.lost == ("tls",)
    openplatform.update_subscription(pushed, tls=tls)
    assert lacks_a_key()
    set_webhook(task, url=url, token="new")
    assert not lacks_a_key()


def test_a_job_that_raises_ends_as_failed_and_the_others_go_on(stack, api, receiver):
    broken, sound = api.make_app(), api.make_app()
    event_id = broken.publish({"n": 1})
    sound.publish({"n": 1})
    # An empty body, which no filter can read.
    stack.query("UPDATE webhooks_event SET body = %s WHERE uuid = %s", [b"", event_id.replace("-", "")])
    jobs = []
    for app in (broken, sound):
        path = f"{HOOKS}/{app.subscribe(receiver.url(), filter={'n': 1})['id']}"
        job = data_of(api.post(f"{path}/replay-missed", {"since": "2020-01-01T00:00:00Z"}))["jobId"]
        jobs.append(f"{path}/jobs/{job}")

    eventually(lambda: [data_of(api.get(job))["status"] for job in jobs] == ["failed", "completed"])
    assert sound.wait_for_deliveries()


def test_a_first_attempt_that_our_fault_delays_is_not_overtaken(make_stack, receiver):
    stack = make_stack({"TASK_WEBHOOK_RETRY_DELAYS": "600"})
    app = stack.api.make_app()
    task, other = app.make_task(), app.make_task()
    webhook = task.register(receiver.url(), secret=SECRET)["webhook_id"]
    [(sealed,)] = stack.query("SELECT sealed_credentials FROM webhooks_endpoint")
    stack.query("UPDATE webhooks_endpoint SET sealed_credentials = 'unreadable'")
    task.report("running")
    task.wait_for_deliveries(webhook, status="failed")
    stack.query("UPDATE webhooks_endpoint SET sealed_credentials = %s", [sealed])

    task.report("completed")

    other.register(receiver.url("/other"))
    other.report("completed")
    receiver.wait("/other")
    throughout(lambda: not receiver.requests("/hook"), 0.3)
    stack.query("UPDATE webhooks_queueentry SET due_at = 0 WHERE state = 'waiting'")
    assert [request.json["status"] for request in receiver.wait("/hook", 2)] == ["running", "completed"]
