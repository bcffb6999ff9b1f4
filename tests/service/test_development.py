"""A host project on SQLite, with no Redis."""

import subprocess

from tests.harness.api import Api, eventually
from tests.harness.installation import ROOT, user_python
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process
from tests.harness.stack import SECRETS

SETTINGS = """
from example.settings import *

DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "%s"}}
DEBUG = True
"""


def test_one_command_serves_and_delivers(receiver, tmp_path):
    (tmp_path / "local.py").write_text(SETTINGS % (tmp_path / "db.sqlite3"))
    env = SECRETS | {
        "PYTHONPATH": f"{ROOT}:{tmp_path}",
        "DJANGO_SETTINGS_MODULE": "local",
        "DATABASE_URL": "sqlite://",
        "CELERY_BROKER_URL": "memory://",
        "OPEN_WEBHOOK_ALLOWED_HOSTS": LOOPBACK,
        "OPEN_WEBHOOK_RETRY_DELAYS": "0.2",
        "PYTHONUNBUFFERED": "1",
    }
    manage, address = (
        [user_python(), str(ROOT / "examples/host_project/manage.py")],
        f"{LOOPBACK}:{free_port()}",
    )
    server = Process("runwebhooks", [*manage, "runwebhooks", address], tmp_path, env)
    server.is_ready = lambda: "worker ready" in server.log() and "Quit the server" in server.log()
    server.start()
    try:
        key = subprocess.run(
            [*manage, "create_key"], env=env, capture_output=True, text=True, check=True
        ).stdout.strip()
        with Api(f"http://{address}", key) as api:
            app = api.make_app()
            app.subscribe(receiver.script("/hook", 500, 200))
            for n in range(30):
                app.publish(n)
            app.wait_for_deliveries(30)
        assert "Traceback" not in server.log()
        [worker] = [one for one in server.family() if "webhooks.development" in one.cmdline()]
        worker.parent().kill()
        eventually(lambda: not worker.is_running() or worker.status() == "zombie")
    finally:
        server.kill()
