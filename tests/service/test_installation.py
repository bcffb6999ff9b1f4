"""The wheel, and the production settings."""

import re
import shutil
import subprocess
import sys

from tests.harness.api import Api, eventually
from tests.harness.installation import ROOT
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process

SOURCES = ("config", "openplatform", "webhooks")


def test_an_installed_wheel_delivers_and_shows_a_styled_admin_from_an_empty_folder(tmp_path, receiver):
    source, installed, empty = (tmp_path / name for name in ("source", "installed", "empty"))
    empty.mkdir()
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", installed, source], check=True)
    files = {path.relative_to(source) for name in SOURCES for path in (source / name).rglob("*.*")}
    shipped = [re.sub("^config/", "hooklane/", str(path)) for path in files]
    assert [path for path in shipped if not (installed / path).exists()] == []
    assert not (installed / "config").exists()

    port, env = free_port(), {"PYTHONPATH": str(installed), "OPEN_WEBHOOK_ALLOWED_HOSTS": LOOPBACK}
    serve = Process("serve", [str(installed / "bin/hooklane"), "serve", "--port", str(port)], empty, env)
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
