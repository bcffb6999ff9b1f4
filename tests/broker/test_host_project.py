"""The example project under other Celery configurations, and running a test suite of its own."""

import sys

import pytest

from tests.harness.installation import user_python
from tests.harness.ports import LOOPBACK
from tests.harness.redis_servers import LOGIN, GuardedRedis
from tests.harness.waiting import eventually
from tests.test_example_project import CELERY, PROJECT, HostProject

CHECK = ["manage.py", "check"]
WORKER = [*CELERY, "worker", "--pool", "gevent", "-Q", "hooklane"]
NO_REDIS = f"redis://{LOOPBACK}:1/0"

OWN_TESTS = """
from django.test import TransactionTestCase
from django_celery_beat.models import PeriodicTask

import openplatform
from openplatform.models import App


class Publishing(TransactionTestCase):
    def test_before_a_flush(self):
        App.objects.create(client_id="shop", name="Shop")
        assert not openplatform.publish("cms.content.published", {}, client_id="shop").duplicate
        assert PeriodicTask.objects.filter(task="hooklane.sweep").count() == 1

    test_after_a_flush = test_before_a_flush
"""


class Variant(HostProject):
    """Its Redis is in neither its settings nor its environment, until `configure` puts it somewhere."""

    def __init__(self, postgres):
        super().__init__(postgres)
        self.env |= {"CELERY_BROKER_URL": None, "CELERY_RESULT_BACKEND": None}
        self.processes = [process for process in self.processes if process.name != "own"]

    def configure(self, *, app=None, imports_app=True, **settings):
        """`app` is the arguments of a Celery app that does not read Django's settings."""
        original = {path.name: path.read_text() for path in (PROJECT / "example").glob("*.py")}
        lines = [line for line in original["settings.py"].splitlines() if "CELERY_BROKER_URL" not in line]
        lines += [f"CELERY_{name.upper()} = {value!r}" for name, value in settings.items()]
        changed = {"settings.py": "\n".join(lines)}
        if app:
            changed["celery.py"] = original["celery.py"].partition("app = ")[0] + f"app = Celery(**{app!r})"
        if not imports_app:
            changed["__init__.py"] = ""
        for name, text in (original | changed).items():
            (self.project / "example" / name).write_text(text)


@pytest.fixture
def host(postgres, redis):
    variant = Variant(postgres)
    with variant._cleanup:
        yield variant


def test_a_broker_that_only_the_projects_app_knows_delivers_and_outlasts_a_demotion(host, receiver):
    with GuardedRedis() as server:
        host.configure(
            app={
                "broker": f"rediss://{LOGIN}{LOOPBACK}:{server.tls_port}/1",
                "broker_use_ssl": {"ssl_ca_certs": str(server.ca_path)},
                "broker_transport_options": {"global_keyprefix": "shop:"},
                "beat_scheduler": "django",
                "task_always_eager": True,
                "task_routes": {"*": {"queue": "elsewhere"}},
                "task_default_rate_limit": "1/m",
            }
        )
        with host:
            _, beat, worker = host.processes
            eventually(lambda: host.query("SELECT 1 FROM webhooks_heartbeat WHERE role = 'beat'"))
            # From here on, only the web process's own wake-ups deliver.
            beat.kill()
            app = host.api.make_app()
            app.subscribe(receiver.url())
            app.publish()
            app.wait_for_deliveries()

            server.client.replicaof(LOOPBACK, host.redis.port)
            app.publish()
            eventually(lambda: "read only replica" in worker.log())
            server.client.replicaof("NO", "ONE")

            app.wait_for_deliveries(2)
        server.client.select(1)
        assert {key.partition(b":")[0] for key in server.client.scan_iter()} == {b"shop"}


def test_a_project_that_leaves_its_app_to_celery_is_read_from_its_settings(host):
    options = {"global_keyprefix": "shop:"}
    host.configure(imports_app=False, broker_url=host.redis.url, broker_transport_options=options)

    host.manage("shell", "-c", "from webhooks.broker.waking import wake; wake()")

    [queue] = host.redis.client.scan_iter(_type="list")
    assert queue.startswith(b"shop:hooklane.")


def test_a_projects_plain_rediss_is_verified(host):
    with GuardedRedis() as server:
        host.configure(broker_url=f"rediss://{LOGIN}{LOOPBACK}:{server.tls_port}")

        woken = host.manage("shell", "-c", "from webhooks.broker.waking import wake; wake()")

    assert "certificate verify failed" in woken.stderr


@pytest.mark.parametrize(
    ("command", "settings", "cause"),
    [
        (CHECK, {}, "found no Celery broker"),
        (CHECK, {"broker_url": f"amqp://guest:hush@{LOOPBACK}:1"}, "to be Redis"),
        (CHECK, {"broker_url": f"redis://:hush/hush@{LOOPBACK}:1"}, "percent-encoded"),
        (CHECK, {"broker_url": f"sentinel://{LOOPBACK}:1"}, "master_name"),
        (WORKER, {"broker_url": "memory://"}, "to be Redis"),
        (WORKER, {"broker_url": NO_REDIS, "accept_content": ["yaml"]}, "accept_content"),
        (
            [*CELERY, "beat"],
            {"broker_url": NO_REDIS, "beat_scheduler": "celery.beat:Scheduler"},
            "DatabaseScheduler",
        ),
    ],
)
def test_what_cannot_work_stops_start_up_with_its_cause(host, command, settings, cause):
    host.configure(**settings)

    refused = host._run([user_python(), *command], check=False)

    assert refused.returncode != 0
    assert cause in refused.stderr.splitlines()[-1]
    assert "hush" not in refused.stderr


@pytest.mark.parametrize(
    ("runner", "settings", "passed"),
    [
        ("django", {"broker_url": NO_REDIS}, "Ran 2 tests"),
        ("pytest", {"task_always_eager": True}, "2 passed"),
    ],
)
def test_the_projects_own_tests_migrate_publish_and_flush_without_redis(host, runner, settings, passed):
    host.configure(**settings)
    (host.project / "shop" / "tests.py").write_text(OWN_TESTS)
    commands = {
        "django": [user_python(), "manage.py", "test", "--noinput"],
        "pytest": [sys.executable, "-m", "pytest", "-p", "django", "--ds=example.settings", "shop/tests.py"],
    }

    result = host._run(commands[runner], {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, check=False)

    assert (result.returncode, passed in result.stdout + result.stderr) == (0, True), result
