"""Forms lose nothing, and pages say what is so. These run in this process."""

import html
import json

import pytest
import trustme

import openplatform
from openplatform.models import App, EventType, ReplayJob, Subscription
from tests.admin.conftest import as_shown
from tests.harness.browsing import hidden_inputs
from webhooks.models import Event, TaskWebhook
from webhooks.pages import display
from webhooks.taskhooks import tasks

pytestmark = pytest.mark.django_db

URL, SECRET = "http://127.0.0.1:9/hook", "a-secret-that-was-typed"


@pytest.fixture
def shop(settings):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = "127.0.0.1"
    return openplatform.create_app(name="Shop", client_id="shop")


@pytest.fixture
def hook(shop):
    return openplatform.create_subscription(shop, name="Hook", url=URL, headers={"X-Token": "first-value"})


def text_of(response):
    return html.unescape(response.content.decode())


def url_to(operation, row):
    return display.url_of(row).replace("change", operation)


def test_saving_reverts_nobodys_change(admin_client, shop, hook):
    openplatform.put_event_type("order.paid")
    kind = EventType.objects.get(code="order.paid")
    forms = {row: as_shown(admin_client.get(url_to("edit", row))) for row in (shop, hook, kind)}
    openplatform.update_subscription(hook, url=f"{URL}/new", headers={"X-Other": "second-value"})
    openplatform.update_app(shop, quota={"daily": 5})
    openplatform.put_event_type("order.paid", schema={"type": "object"})

    for row, form in forms.items():
        assert (
            admin_client.post(url_to("edit", row), form | {"name": "Mine", "label": "Mine"}).status_code
            == 302
        )

    hook, shop, kind = Subscription.objects.get(), App.objects.get(), EventType.objects.get(pk=kind.pk)
    assert (hook.name, hook.url, list(hook.headers)) == ("Mine", f"{URL}/new", ["X-Other"])
    assert (shop.name, shop.quota["daily"]) == ("Mine", 5)
    assert (kind.label, kind.schema) == ("Mine", {"type": "object"})


@pytest.mark.parametrize("stored", ["One\nTwo", "One\r\nTwo", " One\n"])
def test_text_that_only_the_browser_has_changed_is_not_saved(admin_client, stored):
    kind = openplatform.put_event_type("order.paid", description=stored)
    form = as_shown(admin_client.get(url_to("edit", kind)))
    form["description"] = form["description"].replace("\r", "").replace("\n", "\r\n")
    openplatform.put_event_type("order.paid", description="Theirs")

    admin_client.post(url_to("edit", kind), form | {"label": "Mine"})

    kind.refresh_from_db()
    assert (kind.label, kind.description) == ("Mine", "Theirs")


def test_a_clash_is_shown_and_saving_again_settles_it(admin_client, hook):
    form = as_shown(admin_client.get(url_to("edit", hook)))
    openplatform.update_subscription(hook, name="Theirs")

    clash = admin_client.post(url_to("edit", hook), form | {"name": "Mine"})

    assert "Someone else has changed this to: Theirs" in text_of(clash)
    assert Subscription.objects.get().name == "Theirs"
    admin_client.post(url_to("edit", hook), as_shown(clash))
    assert Subscription.objects.get().name == "Mine"


@pytest.mark.parametrize("field", ["headers", "auth", "ca_certificate"])
def test_a_clash_behind_a_mask_is_shown_without_its_value(admin_client, hook, field):
    def credential(word):
        pem = trustme.CA().cert_pem.bytes().decode().strip()
        basic = {"type": "basic", "username": "shop", "password": word}
        return {"headers": {"X-Token": word}, "auth": basic, "ca_certificate": pem}[field]

    def store(value):
        fields = {"tls": {field: value}} if field == "ca_certificate" else {field: value}
        return openplatform.update_subscription(hook, url="https://127.0.0.1:9/", **fields).credentials

    store(credential("hush-first"))
    form, mine = as_shown(admin_client.get(url_to("edit", hook))), credential("mine")
    theirs = store(credential("hush-theirs"))

    clash = admin_client.post(
        url_to("edit", hook), form | {field: mine if isinstance(mine, str) else json.dumps(mine)}
    )

    assert ("Someone else has changed this" in text_of(clash), "hush" in text_of(clash)) == (True, False)
    assert Subscription.objects.get().credentials == theirs
    admin_client.post(url_to("edit", hook), as_shown(clash))
    assert Subscription.objects.get().credentials != theirs


@pytest.mark.parametrize("typed", ["[]", "0", "false", '""'])
def test_headers_that_are_no_object_are_refused(admin_client, hook, typed):
    form = as_shown(admin_client.get(url_to("edit", hook)))

    assert (
        admin_client.post(url_to("edit", hook), form | {"headers": typed}).context["form"].errors["headers"]
    )
    assert list(Subscription.objects.get().headers) == ["X-Token"]


def test_a_typed_secret_outlasts_an_error_elsewhere(admin_client, shop):
    url = url_to("set-webhook", tasks.create_task(agent_id="agent", client_id="shop"))

    refused = admin_client.post(
        url, {"url": "ftp://x", "renderer": "generic", "secret": SECRET, "token": "t0ken"}
    )

    assert f'value="{SECRET}"' in text_of(refused)
    assert 'value="t0ken"' in text_of(refused)
    assert not TaskWebhook.objects.exists()


def test_an_unsigned_subscription_is_not_said_to_be_signed(admin_client, shop):
    url = "/admin/openplatform/subscription/add/"
    form = as_shown(admin_client.get(url)) | {
        "client_id": "shop",
        "name": "Plain",
        "url": URL,
        "sign_mode": "none",
    }

    assert "not signed" in text_of(admin_client.post(url, form, follow=True))


def test_an_event_counts_its_lists_and_gives_no_reason_of_today_as_the_one_then(admin_client, shop):
    openplatform.put_event_type("order.paid")
    made = [
        openplatform.create_subscription(
            shop, name=f"Hook {n}", url=URL, events=["order.*" if n < 12 else "cms.*"]
        )
        for n in range(64)
    ]
    openplatform.publish("order.paid", {}, client_id="shop")
    openplatform.update_subscription(made[-1], events=["app.*"])
    url = display.url_of(Event.objects.get())

    first = text_of(admin_client.get(url))
    rest = text_of(admin_client.get(url, {"after": made[61].pk}))

    assert all(text in first for text in ("All 12", "Not sent to 52", f"?after={made[61].pk}"))
    assert "changed since" not in first
    assert (rest.count("It does not subscribe"), rest.count("changed since")) == (2, 1)


def test_a_task_without_a_webhook_shows_its_transitions(admin_client, shop):
    task = tasks.create_task(agent_id="agent", client_id="shop")
    for status in ("running", "completed"):
        tasks.report_status(agent_id="agent", task_id=task.task_id, status=status)

    [transitions, *_] = admin_client.get(display.url_of(task)).context["tables"]

    assert [status for status, _ in transitions.rows] == ["queued", "running", "completed"]


def test_search_finds_a_host_an_external_id_and_the_platforms_event_id(admin_client, shop, hook):
    openplatform.update_subscription(hook, external_id="ep_123")
    openplatform.publish("cms.content.updated", {}, client_id="shop", event_id="evt_456")

    def found(text):
        return admin_client.get("/admin/webhooks/dashboard/search/", {"q": text}).get("Location")

    assert {found(text) for text in ("127.0.0.1", URL, "ep_123")} == {display.url_of(hook)}
    assert found("evt_456") == display.url_of(Event.objects.get())
    assert found("27.0.0.1") is None


def test_signing_in_again_returns_to_the_page(client, admin_user, hook):
    openplatform.update_subscription(hook, status="disabled")
    login = client.post(url_to("enable", hook))["Location"]

    page = client.post(
        login, {"username": "admin", "password": "password", "next": url_to("enable", hook)}, follow=True
    )

    assert page.redirect_chain[-1][0] == display.url_of(hook)
    assert "Enable has not been done" in text_of(page)


def test_setting_a_private_ca_keeps_a_client_certificate_that_was_added_meanwhile(admin_client, hook):
    openplatform.update_subscription(hook, url="https://127.0.0.1:9/")
    form, authority = as_shown(admin_client.get(url_to("edit", hook))), trustme.CA()
    client = authority.issue_cert("client.example")
    pems = [
        one.bytes().decode()
        for one in (client.cert_chain_pems[0], client.private_key_pem, authority.cert_pem)
    ]
    openplatform.update_subscription(hook, tls={"client_certificate": pems[0], "client_key": pems[1]})

    admin_client.post(url_to("edit", hook), form | {"ca_certificate": pems[2]})

    assert set(Subscription.objects.get().tls) == {"client_certificate", "client_key", "ca_certificate"}


def test_a_second_click_gets_the_first_ones_answer(admin_client, hook):
    listed = "/admin/openplatform/subscription/"
    for url, fields, answer in (
        (url_to("edit", hook), {"filter": '{"a":1}'}, "Changed filter"),
        (listed, {"action": "catch_up", "_selected_action": hook.pk}, "done for 1"),
        (url_to("delete", hook), {}, "Deleted"),
    ):
        page = admin_client.get(url)
        form = (hidden_inputs(text_of(page)) if url == listed else as_shown(page)) | fields

        assert all(answer in text_of(admin_client.post(url, form, follow=True)) for _ in range(2))

    assert ReplayJob.objects.count() == 1


def test_a_large_payload_is_not_indented():
    payload = b"[" * 100 + b"0," * 100_000 + b"0" + b"]" * 100

    assert display.document(payload)["text"] == payload[: display.LONGEST_SHOWN].decode()
