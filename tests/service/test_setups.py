"""import_setup and export_setup, and the guide that uses them."""

import io
import json
import re
import shutil
import subprocess

import pytest
from django.core.management import CommandError, call_command
from svix.webhooks import Webhook

import openplatform
from openplatform.models import App, Subscription
from tests.contract.checks import HOOKS
from tests.contract.test_app_credentials import identity
from tests.harness.api import EVENT_TYPE, data_of, throughout
from tests.harness.installation import ROOT, user_python
from webhooks.models import Event

TYPE = {"kind": "eventType", "code": "order.paid", "example": {"n": 1}}
APP = {"kind": "app", "clientId": 42, "name": "Café", "siteIds": [2, 1], "quota": {"qps": 5}}
HOOK = {
    "kind": "subscription",
    "clientId": "42",
    "externalId": "ep_1",
    "name": "Orders",
    # An import looks no name up.
    "url": "https://shop.invalid/hook?token=hush",
    "events": ["order.paid"],
    "headers": {"X-Token": "hush"},
}


def text_of(*lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


@pytest.fixture
def run(db, tmp_path):
    def run_import(content, *options):
        (tmp_path / "setup").write_bytes(content if isinstance(content, bytes) else content.encode())
        call_command("import_setup", str(tmp_path / "setup"), *options, stdout=(output := io.StringIO()))
        return output.getvalue()

    return run_import


def exported():
    call_command("export_setup", stdout=(output := io.StringIO()))
    return output.getvalue()


def test_running_it_again_changes_nothing_however_the_file_was_saved(run):
    clean = text_of(TYPE, APP, HOOK)
    assert "Subscriptions: 1 created" in run(clean, "--dry-run")
    assert not App.objects.exists()
    run(clean)
    before = exported(), list(Subscription.objects.values())

    backwards = text_of(HOOK, APP, TYPE, HOOK)
    for saved in (
        clean,
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("\n", " \r\r"),
        backwards.strip(),
        exported(),
    ):
        assert re.findall(r"(\d+) (?:created|changed)", run(saved)) == ["0"] * 6
    assert (exported(), list(Subscription.objects.values())) == before


def test_a_line_changes_only_the_fields_that_it_has(run):
    run(text_of(TYPE, APP, HOOK))
    secret = "whsec_" + "ab" * 20
    changes = {
        "kind": "subscription",
        "clientId": 42,
        "externalId": "ep_1",
        "secret": secret,
        "signMode": "standard",
    }
    assert (
        run(text_of(changes, {"kind": "app", "clientId": 42, "quota": {"daily": 9}})).count("1 changed") == 2
    )
    stored = Subscription.objects.get()
    assert (stored.secret, stored.sign_mode, stored.url) == (secret, "standard", HOOK["url"])
    assert stored.app.quota == {"qps": 5, "daily": 9, "monthly": 0}


def test_one_without_an_external_id_is_matched_by_the_id_that_export_gives_it(run):
    openplatform.create_subscription(openplatform.create_app(name="Shop"), name="Pull", transport="pull")
    assert exported() == exported()
    assert "Subscriptions: 0 created, 0 changed, 1 unchanged" in run(exported())


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (HOOK | {"externalId": "b", "singMode": "none"}, "singMode: unknown field; did you mean signMode?"),
        (HOOK | {"externalId": None}, "externalId: is required"),
        (HOOK | {"externalId": "b", "clientId": "nobody"}, "clientId: there is no app"),
        (HOOK | {"externalId": "b", "url": "http://10.0.0.1/"}, "url: the host 10.0.0.1 is blocked"),
        (HOOK | {"externalId": "b", "events": ["order.payed"]}, "events: 'order.payed' is not a known"),
        (HOOK | {"externalId": "b"}, "clientId: the app has reached its limit"),
        (HOOK | {"name": "Other"}, "an earlier line has the same id"),
        (APP | {"clientId": "b", "name": None}, "name: "),
        ({"kind": "endpoint"}, "kind: must be one of"),
        ("[", "expected JSON Lines"),
        ('{"kind": "app",}', "JSON is malformed"),
        (b'{"kind": "app", "name": "Caf\xe9"}', "not valid UTF-8"),
        ("x" * 2**20 + "x", "longer than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_names_its_line_and_nothing_is_stored(run, settings, last, message):
    settings.OPEN_WEBHOOK_MAX_SUBSCRIPTIONS = 1
    last = text_of(last) if isinstance(last, dict) else last
    with pytest.raises(CommandError, match=re.escape(f"line 5: {message}")):
        run((text_of(TYPE, APP, HOOK) + "\n").encode() + (last if isinstance(last, bytes) else last.encode()))
    assert not App.objects.exists()


def test_a_set_up_moves_from_embedded_to_postgresql(make_embedded, make_procfile, receiver, tmp_path):
    old, new = make_embedded(), make_procfile()
    app = old.api.make_app(name="Café 😱", siteIds=[7])
    old.api.define_event_type(
        "old.kind", schema={"type": "object", "required": ["b"]}, example={"b": 1, "a": 2}
    )
    hook = app.subscribe(
        receiver.url("/a?key=hush"), headers={"X-Token": "t"}, events=[EVENT_TYPE, "old.kind"]
    )
    keyed = app.subscribe(
        "https://127.0.0.1:9/", signMode="ed25519", tls=identity("a.example"), status="disabled"
    )
    data_of(old.api.post(HOOKS, {"name": "All", "allApps": True, "transport": "pull"}))
    old.api.define_event_type("old.kind", archived=True)
    (tmp_path / "setup").write_text(first := old.manage("export_setup").stdout)

    new.manage("import_setup", str(tmp_path / "setup"))
    new.api.publish(clientId=app.client_id)
    [request] = receiver.wait()
    assert request.is_signed_with(hook["secret"])
    assert (request.target, request.headers["X-Token"]) == ("/a?key=hush", "t")
    assert keyed["publicKey"] in [one["publicKey"] for one in new.api.list_all(HOOKS)]
    again = new.manage("export_setup").stdout
    assert list(map(json.loads, again.splitlines())) == list(map(json.loads, first.splitlines()))


def test_the_guides_commands_move_a_platform_from_svix(make_embedded, receiver, tmp_path):
    guide = (ROOT / "docs/moving.md").read_text()
    blocks = re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL)
    settings = dict(re.findall(r"^export (\w+)='?(.*?)'?$", guide, re.MULTILINE))
    stack, secret = make_embedded(settings), "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    [lines] = [text for kind, text in blocks if kind == "jsonl"]
    (tmp_path / "setup.jsonl").write_text(lines.replace("https://shop.example.com", receiver.origin))
    script = "\n".join(
        [
            f'hooklane() {{ {user_python()} {ROOT}/manage.py "$@"; }}',
            *(text for kind, text in blocks if kind == "sh"),
        ]
    )
    env = stack.environment({"KEY": stack.key, "HOOKLANE": stack.url})

    for _ in range(2):
        subprocess.run(
            [shutil.which("bash"), "-ec", script], env=env, cwd=tmp_path, check=True, capture_output=True
        )

    [request] = receiver.wait()
    Webhook(secret).verify(
        request.body, {name: value for name, value in request.headers.items() if "svix" in name}
    )
    assert (request.headers["svix-id"], request.json) == ("msg_2Kq1", {"order": 1042})
    throughout(lambda: len(receiver.requests()) == 1, 0.3)


def test_an_import_raises_no_event_and_takes_a_key_that_was_a_secret(run):
    key = "whsk_" + "QUJD" * 10 + "QUI="
    run(
        text_of(
            {"kind": "subscription", "allApps": True, "externalId": "all", "name": "All", "url": HOOK["url"]}
        )
    )

    run(text_of(TYPE, APP, HOOK | {"secret": key}))
    run(text_of(HOOK | {"secret": key, "signMode": "ed25519"}))

    assert Subscription.objects.get(external_id="ep_1").credentials.private_key == key
    assert not Event.objects.exists()
