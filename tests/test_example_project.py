"""examples/host_project, run as docs/django.md says, with no `config` package within its reach."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import requests

from tests.harness.api import Api, data_of, eventually
from tests.harness.browsing import shown_secret
from tests.harness.installation import ROOT, user_python
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process
from tests.harness.servers import Redis
from tests.harness.stack import PASSWORD, QUICK, SECRETS, Stack
from tests.portal.conftest import NEW_ENDPOINT, Portal, link_of

PROJECT = ROOT / "examples" / "host_project"
CELERY = ["-m", "celery", "-A", "example"]
ORDERS = "/shop/orders"
SHOP_SCOPES = ["shop:order:view", "shop:order:create"]


class HostProject(Stack):
    def __init__(self, postgres):
        super().__init__({**QUICK, **SECRETS})
        self.postgres, self.database = postgres, postgres.create_database()
        self._cleanup.callback(postgres.drop_database, self.database)
        self.redis = self._cleanup.enter_context(Redis())
        self.project = shutil.copytree(PROJECT, self.folder / "project")
        installed = self.folder / "installed"
        installed.mkdir()
        for package in ("webhooks", "openplatform"):
            (installed / package).symlink_to(ROOT / package)
        self.env |= {
            "PYTHONPATH": installed,
            "DATABASE_URL": postgres.url(self.database),
            "CELERY_BROKER_URL": self.redis.url,
            # Two that projects often have in their environment, and that must not mislead Hooklane.
            "CELERY_RESULT_BACKEND": self.redis.url,
            "REDIS_URL": self.redis.url.removesuffix("0") + "5",
        }
        port = free_port()
        self.urls.append(f"http://{LOOPBACK}:{port}")
        web = [user_python(), "manage.py", "runserver", "--noreload", f"{LOOPBACK}:{port}"]
        self._define("web", web).is_ready = self._answers
        self._define("own", [user_python(), *CELERY, "worker", "--concurrency", "1", "-n", "own"])
        self._define("beat", [user_python(), *CELERY, "beat"])
        worker = self._define(
            "hooklane", [user_python(), *CELERY, "worker", "--pool", "gevent", "-Q", "hooklane"]
        )
        worker.is_ready = lambda: "worker ready" in worker.log(this_run=True)

    def query(self, sql, params=()):
        with self.postgres.connect(self.database) as connection:
            return connection.execute(sql, params or None).fetchall()

    def create_operator(self):
        options = ["--noinput", "--username", "operator", "--email", "operator@example.com"]
        self.manage("createsuperuser", *options, env={"DJANGO_SUPERUSER_PASSWORD": PASSWORD})
        return "operator", PASSWORD

    def _define(self, name, command):
        self.processes.append(Process(name, command, self.folder, {}, cwd=self.project))
        return self.processes[-1]

    def _prepare(self):
        self.manage("migrate")
        self.key = self.manage("create_key").stdout.strip()

    def _run(self, command, env=None, *, check=True):
        result = subprocess.run(
            command, env=self.environment(env), cwd=self.project, capture_output=True, text=True, timeout=120
        )
        assert not (check and result.returncode), result.stderr
        return result

    def _answers(self):
        try:
            with Api(self.url) as api:
                return api.get(ORDERS).status_code
        except requests.ConnectionError:
            return False


@pytest.fixture(scope="module")
def stack(postgres, redis):
    with HostProject(postgres) as host:
        host.api.define_event_type("order.shipped")
        yield host


@pytest.fixture
def shop(app):
    with app.api.with_key(app.make_key(scopes=SHOP_SCOPES)["key"]) as client:
        yield client


def events_of(app):
    return [delivery["eventType"] for delivery in reversed(app.deliveries())]


def test_a_guarded_view_and_the_projects_own_task_both_publish(app, shop, receiver):
    secret = app.subscribe(receiver.url())["secret"]

    assert shop.post(ORDERS, {"reference": "A-1"}).status_code == 201

    arrived = receiver.wait(count=2)
    assert sorted(request.json["type"] for request in arrived) == ["order.created", "order.shipped"]
    assert all(request.is_signed_with(secret) for request in arrived)
    assert [order["is_shipped"] for order in shop.get(ORDERS).json()] == [True]


def test_the_view_is_given_the_callers_app(api, shop):
    shop.post(ORDERS, {"reference": "mine"})
    other = api.make_app()

    assert other.api.with_key(other.make_key(scopes=SHOP_SCOPES)["key"]).get(ORDERS).json() == []
    assert api.get(ORDERS).json() == {"detail": "This call needs an app's key"}


def test_the_view_refuses_a_missing_key_and_a_missing_scope(api, app, receiver):
    app.subscribe(receiver.url())

    anonymous = api.with_key(None).get(ORDERS)
    page = api.with_key(None).get(ORDERS, headers={"Accept": "text/html"})
    unscoped = app.api.post(f"{ORDERS}?token=x", {"reference": "A-1"})

    assert (anonymous.status_code, anonymous.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert (page.status_code, 'name="reference"' in page.text) == (401, False)
    assert unscoped.status_code == 403
    assert receiver.wait()[0].json["data"] == {"method": "POST", "path": ORDERS, "scope": "shop:order:create"}
    assert events_of(app) == ["app.scope.denied"]


def test_a_rollback_undoes_the_views_event_but_not_the_count_or_the_gates_events(api, app, shop, receiver):
    for reference in "ABC":
        shop.post(ORDERS, {"reference": reference})
    app.subscribe(receiver.url(), events=["app.*", "order.created"])
    data_of(api.put(f"/api/apps/{app.client_id}", {"quota": {"monthly": 2}}))

    refused = shop.post(ORDERS, {"reference": "one too many"})
    crashed = shop.post(ORDERS, {"reference": "A"})
    spent = shop.get(ORDERS)

    assert [refused.status_code, crashed.status_code, spent.status_code] == [400, 500, 429]
    assert int(spent.headers["Retry-After"]) > 0
    assert events_of(app) == [
        "app.call.failed",
        "app.quota.warning",
        "app.quota.warning",
        "app.call.failed",
        "app.quota.exceeded",
    ]
    assert {request.json["data"].get("statusCode") for request in receiver.wait(count=5)} == {400, 500, None}
    data_of(api.put(f"/api/apps/{app.client_id}", {"quota": {"monthly": 0}}))
    assert sorted(order["reference"] for order in shop.get(ORDERS).json()) == ["A", "B", "C"]


def test_hooklanes_own_views_take_nothing_from_the_projects_settings(api, app, receiver):
    subscription = app.subscribe(receiver.script("/flaky", 500, 200), events=["order.created"])
    app.publish()

    [delivery] = app.wait_for_deliveries()

    assert delivery["attempt"] == 2
    for shown in (subscription["createdAt"], delivery["finishedAt"], receiver.wait()[0].json["occurredAt"]):
        assert shown.endswith("Z")
        assert abs(datetime.fromisoformat(shown) - datetime.now(UTC)) < timedelta(hours=1)
    assert api.post("/api/apps", {"name": "x", "quota": 5}).json()["message"].startswith("quota: ")


def test_a_slow_call_to_hooklanes_own_views_holds_no_lock_on_the_apps_count(stack, api, receiver):
    app = api.make_app(quota={"monthly": 1000})
    subscription = app.subscribe(receiver.url())
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"

    with ThreadPoolExecutor() as threads, stack.postgres.connect(stack.database) as database:
        with database.transaction():
            database.execute("SELECT 1 FROM webhooks_endpoint WHERE id = %s FOR UPDATE", [subscription["id"]])
            slow = threads.submit(app.api.put, f"/api/app-webhooks/{subscription['id']}", {"name": "New"})
            eventually(lambda: stack.query(waiting))
            assert api.with_key(app.key).get("/api/app-webhooks", timeout=10).status_code == 200
        assert slow.result().status_code == 200


def test_a_project_without_use_tz_shows_sends_and_acts_on_the_right_times(postgres, redis, receiver):
    host = HostProject(postgres)
    host.processes = [process for process in host.processes if process.name != "own"]
    with (host.project / "example/settings.py").open("a") as settings:
        settings.write("USE_TZ = False\n")
    began = datetime.now(UTC)

    with host, Api(host.url) as browser:
        app = host.api.make_app()
        app.publish()
        hook = app.subscribe(receiver.script("/app", 500, 200))["id"]
        task = app.make_task()
        webhook = task.register(receiver.url("/task"))["webhook_id"]
        task.report("completed")
        data_of(app.api.post(f"/api/app-webhooks/{hook}/replay-missed", {"since": began.isoformat()}))

        [delivery] = app.wait_for_deliveries()
        [logged] = task.wait_for_deliveries(webhook)
        shown = [
            delivery["createdAt"],
            delivery["finishedAt"],
            app.delivery(delivery["id"])["attempts"][0]["createdAt"],
            app.subscription(hook)["lastDeliveryAt"],
            logged["created_at"],
            receiver.wait("/task")[0].json["timestamp"],
            receiver.wait("/app")[0].json["occurredAt"],
        ]

        for moment in map(datetime.fromisoformat, shown):
            assert began - timedelta(seconds=1) < moment < datetime.now(UTC) + timedelta(seconds=1)
        sweep = "SELECT seen_at FROM webhooks_heartbeat WHERE role = 'beat'"
        first = eventually(lambda: host.query(sweep), what="a sweep")
        assert abs(first[0][0] - began) < timedelta(minutes=10)
        eventually(lambda: host.query(sweep) > first, what="another sweep")
        browser.log_in(*host.create_operator())
        assert browser.get("/admin/webhooks/dashboard/").status_code == 200
        assert not re.search("Traceback|RuntimeWarning", host.logs())


def test_task_webhooks_work_too(app, receiver):
    task = app.make_task()
    task.register(receiver.url())

    task.report("completed")

    assert receiver.wait()[0].headers["X-BeeOS-Task-Id"] == task.id


def test_a_final_failure_reaches_the_projects_signal_receiver_and_waits_for_no_mail(stack, app, receiver):
    app.subscribe(receiver.script("/gone", 404))
    app.publish()

    [(text,)] = eventually(lambda: stack.query("SELECT text FROM shop_ticket"))

    assert text == f"{app.client_id}: HTTP 404 Not Found"
    unfinished = "SELECT id FROM openplatform_notice WHERE mail_pending OR signal_due_at IS NOT NULL"
    eventually(lambda: not stack.query(unfinished))


def test_the_projects_beat_runs_the_sweep(stack):
    stack.query(
        "INSERT INTO webhooks_heartbeat VALUES ('dead', 'worker', now() - interval '1 day') RETURNING 1"
    )

    eventually(lambda: not stack.query("SELECT 1 FROM webhooks_heartbeat WHERE name = 'dead'"))


def test_the_projects_own_user_can_browse_hooklanes_admin(stack, app):
    with Api(stack.url) as browser:
        browser.log_in(*stack.create_operator())

        assert "Backlog" in browser.get("/admin/webhooks/dashboard/").text
        assert app.client_id in browser.get("/admin/openplatform/app/").text


def test_the_portal_works_under_the_projects_own_middleware(app, receiver):
    with Portal(link_of(app)) as portal:
        page = portal.send("endpoints/new", portal.form() | NEW_ENDPOINT | {"url": receiver.url()})
        style = re.search('stylesheet" href="([^"]+)', page.text)[1]
    app.publish()

    assert receiver.wait()[0].is_signed_with(shown_secret(page.text))
    assert "--brand" in app.api.get(style).text


def test_a_prefork_worker_refuses_hooklanes_queue_and_says_why(stack):
    prefork = stack._run([user_python(), *CELERY, "worker", "-Q", "hooklane"], check=False)

    assert prefork.returncode != 0
    assert "needs a gevent worker: start it with --pool gevent -Q hooklane" in prefork.stderr


def test_rounds_log_no_error_and_leave_nothing_in_the_projects_result_backend(stack, app, receiver):
    app.subscribe(receiver.url())
    app.publish()
    app.wait_for_deliveries()

    assert "Traceback" not in stack.processes[-1].log() + stack.processes[-2].log()
    assert not stack.redis.client.keys("celery-taskset-*")
