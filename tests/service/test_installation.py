"""The wheel, and the production settings."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.harness.api import EVENT_TYPE, Api, data_of, eventually
from tests.harness.installation import ROOT, user_python
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process

SOURCES = ("config", "openplatform", "webhooks")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that the wheel is installed in."""
    source, installed = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "-t", installed, source], check=True
    )
    return installed


def test_the_wheel_holds_every_file_and_leaves_the_name_config_free(installed):
    files = [path.relative_to(ROOT) for name in SOURCES for path in (ROOT / name).rglob("*.*")]
    shipped = [re.sub("^config/", "hooklane/", str(path)) for path in files if path.suffix != ".pyc"]

    assert [path for path in shipped if not (installed / path).exists()] == []
    assert not (installed / "config").exists()


def test_the_procfile_runs_from_the_wheel_outside_the_checkout(installed, tmp_path, make_procfile, receiver):
    (tmp_path / "manage.py").symlink_to(installed / "bin/hooklane")
    stack = make_procfile({"PYTHONPATH": installed}, fresh=True, source=tmp_path)
    app = stack.api.make_app()
    secret = app.subscribe(receiver.script("/hook", 503, 200))["secret"]
    # A schema's check runs in a process of its own, which must be found in the wheel too.
    stack.api.define_event_type(EVENT_TYPE, schema={"required": ["z"]})
    data = '{"z": 1.10, "a": "Ж\\u0000"}'
    event = f'{{"type": "{EVENT_TYPE}", "clientId": "{app.client_id}", "data": {data}}}'

    data_of(stack.api.post("/api/events", data=event.encode()), 202)

    for request in receiver.wait(count=2):
        assert request.is_signed_with(secret)
        assert request.body.endswith(f'"data":{data}}}'.encode())
    eventually(lambda: stack.api.get("/readyz").json()["status"] == "ok")
    assert "Traceback" not in stack.logs()


def test_the_wheels_serve_delivers_and_shows_a_styled_admin_from_an_empty_folder(
    installed, tmp_path, receiver
):
    port, env = free_port(), {"PYTHONPATH": str(installed), "OPEN_WEBHOOK_ALLOWED_HOSTS": LOOPBACK}
    command = [user_python(), str(installed / "bin/hooklane"), "serve", "--port", str(port)]
    serve = Process("serve", command, tmp_path, env)
    serve.start()
    try:
        key = eventually(lambda: re.search("oag_[0-9a-f]{64}", serve.log()), 90)[0]
        api = Api(f"http://{LOOPBACK}:{port}", key)
        app = api.make_app()
        secret = app.subscribe(receiver.url())["secret"]
        app.publish()
        assert receiver.wait()[0].is_signed_with(secret)
        api.log_in(*re.search(r"Admin login: +(\S+) / (\S+)", serve.log()).groups())
        assets = re.findall(r'"(/static/[^"]+)"', api.get("/admin/").text + api.get("/api/docs").text)
        assert "/static/hooklane/admin.css" in assets
        assert {api.get(asset).status_code for asset in assets} == {200}
    finally:
        serve.kill()


def test_the_production_settings_are_clean_and_work_behind_a_tls_proxy(make_procfile):
    stack = make_procfile(
        {"ALLOWED_HOSTS": "hooks.example.com", "BEHIND_TLS_PROXY": "true"}, workers=0, beats=0
    )
    name, password = stack.create_operator()
    direct = {"Host": "hooks.example.com"}
    proxied = direct | {"X-Forwarded-Proto": "https", "Origin": "https://hooks.example.com"}

    checked = stack.manage("check", "--deploy", "--fail-level", "WARNING")

    assert "no issues (0 silenced)" in checked.stdout
    assert stack.api.get("/admin/", headers=direct).headers["Location"] == "https://hooks.example.com/admin/"
    assert stack.api.get("/api/apps", headers=direct).status_code == 200
    token = re.search(
        r"csrftoken=(\w+)", stack.api.get("/admin/login/", headers=proxied).headers["Set-Cookie"]
    )[1]
    login = stack.api.session.post(
        f"{stack.url}/admin/login/?next=/admin/",
        {"username": name, "password": password, "csrfmiddlewaretoken": token},
        headers=proxied | {"Cookie": f"csrftoken={token}"},
        allow_redirects=False,
    )
    assert (login.status_code, "Secure" in login.headers["Set-Cookie"]) == (302, True)
    secure = proxied | {"Cookie": f"csrftoken={token}; sessionid={login.cookies['sessionid']}"}
    form = {"name": "Shop", "client_id": "shop", "csrfmiddlewaretoken": token}
    form |= dict.fromkeys(["quota_qps", "quota_daily", "quota_monthly"], 0)
    added = stack.api.session.post(
        f"{stack.url}/admin/openplatform/app/add/", form, headers=secure, allow_redirects=False
    )
    assert "App shop" in stack.api.get(added.headers["Location"], headers=secure).text
    link = stack.api.post("/api/portal-links", {"clientId": "shop"}, headers=proxied).json()["data"]["url"]
    assert link.startswith("https://hooks.example.com/portal/")
