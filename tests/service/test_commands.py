"""The commands, as a user runs them."""

import re
import stat
import subprocess

import pytest

from config.version import VERSION
from tests.harness.api import Api, data_of
from tests.harness.installation import ROOT, user_python
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process
from tests.harness.stack import SECRETS

SERVERS = {"DATABASE_URL": f"postgres://{LOOPBACK}:1/none", "REDIS_URL": f"redis://{LOOPBACK}:1/0"}


def manage(*arguments, cwd, env=None):
    command = [user_python(), ROOT / "manage.py", *arguments]
    return subprocess.run(command, env=env or {}, cwd=cwd, capture_output=True, text=True, timeout=90)


@pytest.fixture
def run_in_background(tmp_path):
    started = []

    def start(*arguments, ready, env=None):
        command = [user_python(), str(ROOT / "manage.py"), *arguments]
        process = Process(arguments[0], command, tmp_path, env or {})
        process.is_ready = lambda: ready in process.log()
        started.append(process)
        process.start()
        return process

    yield start
    for process in started:
        process.kill()


def test_a_first_serve_keeps_its_secrets_private_prints_credentials_once_and_holds_its_folder(make_embedded):
    stack = make_embedded(fresh=True)

    Api(stack.url).log_in(*re.search(r"Admin login: +(\S+) / (\S+)", stack.logs()).groups())
    data_of(stack.api.get("/api/apps"))
    for name in ("secrets.json", "hooklane.sqlite3"):
        assert stat.S_IMODE((stack.data_dir / name).stat().st_mode) == 0o600
    second = stack.manage("serve", "--port", str(free_port()), check=False)
    assert (second.returncode, "another `serve` holds" in second.stderr) == (1, True)
    stack.restart()
    assert "oag_" not in stack.process.log(this_run=True)
    assert not re.search("WARNING|ERROR|Traceback", stack.logs())


@pytest.mark.parametrize(
    ("command", "env", "named"),
    [
        ("web", {}, "DATABASE_URL and REDIS_URL"),
        ("worker", {"REDIS_URL": SERVERS["REDIS_URL"]}, "DATABASE_URL"),
        ("serve", {"DATABASE_URL": SERVERS["DATABASE_URL"]}, "REDIS_URL"),
        ("beat", SERVERS, "SECRET_KEY"),
        ("release", SERVERS | SECRETS | {"WEBHOOK_ENCRYPTION_KEYS": "short"}, "WEBHOOK_ENCRYPTION_KEYS"),
        ("release", SERVERS | SECRETS | {"DATABASE_URL": "postgres://me:hu/sh@db/x"}, "DATABASE_URL"),
        ("web", SERVERS | SECRETS | {"WEB_IDLE_TIMEOUT": "1m"}, "WEB_IDLE_TIMEOUT"),
        ("serve", {"WEBHOOK_LEASE": "10"}, "WEBHOOK_LEASE"),
        ("serve", {"OPEN_WEBHOOK_RETRY_DELAYS": "1m,5m"}, "OPEN_WEBHOOK_RETRY_DELAYS"),
        ("serve", {"ALLOWED_HOSTS": "https://example.com"}, "ALLOWED_HOSTS"),
        ("serve", {"EMAIL_URL": "mail.example.com"}, "EMAIL_URL"),
        ("serve", {"WEBHOOK_CA_BUNDLE": "missing.pem"}, "WEBHOOK_CA_BUNDLE"),
        ("worker", SERVERS | SECRETS | {"SSL_CERT_FILE": str(ROOT / "Procfile")}, "SSL_CERT_FILE"),
    ],
)
def test_a_bad_setting_stops_start_up_by_its_name(tmp_path, command, env, named):
    result = manage(command, cwd=tmp_path, env=env)

    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert named in result.stderr
    assert "hu/sh" not in result.stderr


def test_create_key_prints_only_the_key(stack, api, app):
    made = stack.manage("create_key", "--app", app.client_id, "--scope", "open:webhook:view")
    refused = stack.manage("create_key", "--app", "nobody", check=False)

    assert re.fullmatch("oag_[0-9a-f]{64}\n", made.stdout)
    client = api.with_key(made.stdout.strip())
    assert (client.get("/api/app-webhooks").status_code, client.post("/api/app-webhooks").status_code) == (
        200,
        403,
    )
    assert (refused.returncode, refused.stdout, "--app" in refused.stderr) == (1, "", True)


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
def test_listen_says_whether_each_signature_is_valid(run_in_background, app, tmp_path):
    port = free_port()
    url = f"http://{LOOPBACK}:{port}"
    secret = app.subscribe(f"{url}/plain")["secret"]
    app.subscribe(f"{url}/standard", signMode="standard", secret=secret)
    app.subscribe(f"{url}/other")
    listener = run_in_background("listen", "--port", str(port), "--secret", secret, ready="Listening")

    app.publish("Ж")

    app.wait_for_deliveries(2)
    app.wait_for_deliveries(status="failed")
    verdicts = dict(re.findall(r"POST /(\w+) .* signature (\w+)", listener.log()))
    assert verdicts == {"plain": "valid", "standard": "valid", "other": "INVALID"}
    assert not (tmp_path / ".hooklane").exists()


def test_the_demo_shows_signed_deliveries_and_a_retry_and_ends_by_itself(tmp_path):
    result = manage("demo", cwd=tmp_path)

    assert (result.returncode, "Attempt: 2  signature valid -> 200" in result.stdout) == (0, True), result
    assert sorted(re.findall(r"signature valid -> (\d+)", result.stdout)) == ["200", "200", "200", "503"]
    assert list(tmp_path.iterdir()) == []


def test_a_demo_whose_deliveries_did_not_arrive_fails(run_in_background):
    # No attempt can be made in this time.
    demo = run_in_background("demo", ready="worker ready", env={"WEBHOOK_TIMEOUT": "0.000001"})

    assert demo.terminate() == 1
    assert "order.shipped arrived" in demo.log()


def test_a_demo_that_stays_gives_a_login_and_exempts_only_its_receiver(run_in_background, receiver):
    demo = run_in_background("demo", "--stay", ready="Attempt: 2  signature valid -> 200")

    url = re.search(r"admin is at (\S+)/admin/", demo.log())[1]
    api = Api(url, re.search("oag_[0-9a-f]{64}", demo.log())[0])
    api.log_in(*re.search(r"Admin login: +(\S+) / (\S+)", demo.log()).groups())
    other = {"clientId": "demo-shop", "name": "Other", "url": receiver.url()}
    assert api.post("/api/app-webhooks", other).json()["message"].startswith("url")
    assert "Demo receiver" in Api(re.search(r"portal is at (\S+)", demo.log())[1]).get("").text
    assert not url.endswith(":8000")
    assert demo.terminate() == 0


@pytest.mark.parametrize("arguments", [["--version"], ["version"], ["web", "--version"]])
def test_the_version_is_hooklanes(tmp_path, arguments):
    assert manage(*arguments, cwd=tmp_path).stdout == f"Hooklane {VERSION}\n"


def test_collectstatic_works_in_a_build_that_lacks_some_settings(tmp_path):
    result = manage("collectstatic", "--noinput", cwd=tmp_path, env={"DATABASE_URL": SERVERS["DATABASE_URL"]})

    assert (result.returncode, result.stderr) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == ["staticfiles"]
    assert (tmp_path / "staticfiles/hooklane/admin.css").exists()


def test_an_old_sqlite_is_refused_before_anything_is_stored(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sqlite3\nsqlite3.sqlite_version, sqlite3.sqlite_version_info = '3.34.1', (3, 34, 1)"
    )

    result = manage("serve", "--port", "0", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})

    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "SQLite 3.34.1, and the embedded mode needs 3.35" in result.stderr
    assert not (tmp_path / ".hooklane").exists()
