"""Every admin route, as operators with too few rights and with odd input. These run in this process."""

import html
import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, Permission, User
from django.core import serializers
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

import openplatform
from openplatform.access import accounts, keys
from openplatform.models import ApiKey, App, EventType, Notice, Subscription
from openplatform.subscriptions import subscriptions
from tests.admin.conftest import as_shown
from webhooks.admin.filters import parameters_of
from webhooks.admin.pages import Pages
from webhooks.models import Dashboard, Delivery, Event, Task, TaskWebhook
from webhooks.pages import display
from webhooks.taskhooks import registrations, tasks

pytestmark = pytest.mark.django_db

ALL_PAGES = [pages for pages in admin.site._registry.values() if isinstance(pages, Pages)]
ODD = ["x", "-1", "9" * 30, "\0", "'; --", "<b>", "²"]


@pytest.fixture
def rows(settings):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = "127.0.0.1"
    app = accounts.create_app(name="Shop", site_ids=[3])
    subscription = subscriptions.create_subscription(app, name="Hook", url="http://127.0.0.1:9/")
    openplatform.publish("cms.content.updated", {}, site_id=3)
    task = tasks.create_task(agent_id="agent", client_id=app.client_id)
    made = [
        app,
        subscription,
        task,
        registrations.set_webhook(task, url="http://127.0.0.1:9/"),
        ApiKey.objects.get(pk=keys.create_key(app).id),
        Notice.objects.create(app=app, subscription_id=1, delivery_id=1, detail="HTTP 404"),
        Dashboard(pk=1),
        *(model.objects.first() for model in (Delivery, Event, EventType)),
    ]
    return {type(row): row for row in made}


def operator(client, *actions):
    user = User.objects.create_user("operator", is_staff=True)
    for action in actions:
        user.user_permissions.add(*Permission.objects.filter(codename__startswith=f"{action}_"))
    client.force_login(user)


def urls_to_read(rows):
    for pages in ALL_PAGES:
        row = rows[pages.model]
        yield from (
            pages.operation_url("changelist"),
            display.url_of(row),
            pages.operation_url("history", row),
        )
        if hasattr(pages, "download"):
            yield pages.operation_url("payload", row)


def test_a_view_only_operator_sees_every_page_and_can_change_nothing(client, rows):
    operator(client, "view")
    for url in urls_to_read(rows):
        page = client.get(url, follow=True)
        assert page.status_code == 200, url
        assert b'<form method="post" action="/admin/' not in page.content.replace(b"logout-form", b""), url

    with CaptureQueriesContext(connection) as queries:
        for pages in ALL_PAGES:
            row = rows[pages.model]
            for name, one in pages.operations.items():
                assert (
                    client.post(pages.operation_url(name, None if one.for_list else row)).status_code == 403
                )
                client.post(pages.operation_url("changelist"), {"action": name, "_selected_action": row.pk})
    assert [query for query in queries if query["sql"].startswith(("INSERT", "UPDATE", "DELETE"))] == []


def test_staff_without_rights_see_nothing_and_are_told_which_they_lack(client, rows):
    operator(client)

    assert {client.get(url, follow=True).status_code for url in urls_to_read(rows)} == {403}
    found = client.get("/admin/webhooks/dashboard/search/", {"q": rows[Event].uuid})
    assert "you lack the right “Can view event”" in found.content.decode()
    assert b"Backlog" not in client.get("/admin/").content


def test_no_row_can_be_written_through_djangos_own_forms(client, rows):
    operator(client, "view", "add", "change", "delete")
    before = serializers.serialize("json", Delivery.objects.all())

    for model in (Delivery, Event, Notice):
        url = display.url_of(rows[model])
        assert client.post(url, {"state": "succeeded"}).status_code == 403
        if model is not Event:
            assert client.post(url.replace("change", "delete"), {"post": "yes"}).status_code == 404
        listed = url.partition(f"{rows[model].pk}/")[0]
        client.post(listed, {"action": "delete_selected", "_selected_action": rows[model].pk, "post": "yes"})
        assert model.objects.filter(pk=rows[model].pk).exists()
    assert serializers.serialize("json", Delivery.objects.all()) == before


@pytest.mark.parametrize("odd", ODD)
def test_odd_input_is_never_a_server_error(client, rows, odd):
    operator(client, "view", "add", "change")
    for pages in ALL_PAGES:
        listed = pages.operation_url("changelist")
        for name in ("q", "before", "span", "o", "p", *parameters_of(pages.list_filter)):
            assert client.get(listed, {name: odd}).status_code < 500
        assert client.get(f"{listed}{odd}/change/").status_code < 500
        for name, one in pages.operations.items():
            if one.form:
                url = pages.operation_url(name, None if one.for_list else rows[pages.model])
                assert client.post(url, dict.fromkeys(one.form.base_fields, odd)).status_code < 500
    assert client.get("/admin/webhooks/dashboard/search/", {"q": odd}).status_code == 200


def test_a_url_is_whole_only_in_the_form_that_changes_it(client, rows):
    url = "http://127.0.0.1:9/?key=hush"
    subscription = subscriptions.update_subscription(rows[Subscription], url=url)
    rows[TaskWebhook] = registrations.set_webhook(rows[Task], url=url)
    edit = display.url_of(subscription).replace("change", "edit")
    operator(client, "view")

    pages = {url: client.get(url, follow=True).content for url in urls_to_read(rows)}

    assert [url for url, page in pages.items() if b"hush" in page] == []
    assert all(b"?key=***" in pages[display.url_of(rows[model])] for model in (Subscription, TaskWebhook))
    assert client.get(edit).status_code == 403
    User.objects.get().user_permissions.add(Permission.objects.get(codename="change_subscription"))
    assert url.encode() in client.get(edit).content


def test_an_edit_changes_only_what_was_typed(client, rows):
    app = accounts.update_app(rows[App], quota={"qps": 1, "daily": 2})
    edit = display.url_of(app).replace("change", "edit")
    operator(client, "change")

    client.post(edit, client.get(edit).context["form"].initial | {"quota_daily": 7})

    app.refresh_from_db()
    assert (app.name, app.site_ids, app.quota) == ("Shop", [3], {"qps": 1, "daily": 7, "monthly": 0})


def with_rights(client, *codenames):
    operator(client)
    user = User.objects.get(username="operator")
    user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
    return user


def test_nobody_issues_a_key_that_holds_more_than_they_do(client, rows):
    user, before = with_rights(client, "add_apikey"), ApiKey.objects.count()

    def issue(**fields):
        client.post("/admin/openplatform/apikey/add/", fields)
        return ApiKey.objects.count() - before

    assert issue() == issue(scopes="open:app:manage") == issue(app=rows[App].client_id) == 0
    user.groups.add(Group.objects.get(name="Viewers"))
    assert issue(scopes="open:webhook:manage") == 0
    assert issue(scopes="open:webhook:view") == 1
    user.groups.add(Group.objects.get(name="Administrators"))
    assert issue() == 2


def test_nobody_routes_events_that_they_may_not_view(client, rows):
    user = with_rights(
        client, "add_subscription", "change_subscription", "change_task", "add_app", "change_app"
    )
    url, edit = "http://127.0.0.1:9/mine", f"openplatform/subscription/{rows[Subscription].pk}/edit"

    def is_done(path, **fields):
        page = client.post(f"/admin/{path}/", as_shown(client.get(f"/admin/{path}/")) | fields)
        return "you lack webhooks.view_event" not in page.content.decode() and page.status_code < 400

    def outcomes():
        return {
            is_done("openplatform/subscription/add", all_apps="on", name="Mine", url=url, sign_mode="none"),
            is_done(edit, url=url),
            is_done(edit, events="cms.*"),
            is_done(f"webhooks/task/{rows[Task].pk}/set-webhook", url=url),
            is_done("openplatform/app/add", name="Mine", site_ids="4"),
            is_done(f"openplatform/app/{rows[App].pk}/edit", site_ids="3, 4"),
        }

    assert outcomes() == {False}
    assert is_done(edit, name="Renamed")
    assert (Subscription.objects.get().name, TaskWebhook.objects.count()) == ("Renamed", 1)
    user.user_permissions.add(Permission.objects.get(codename="view_event"))
    assert outcomes() == {True}
    assert Subscription.objects.filter(masked_url=url).count() == TaskWebhook.objects.count() == 2


def test_nobody_gives_an_account_more_than_they_hold(client, admin_user):
    user = with_rights(client, "change_user", "change_group")
    own, group = f"/admin/auth/user/{user.pk}/change/", Group.objects.create(name="Mine")
    user.groups.add(group)
    more = Permission.objects.get(codename="add_apikey").pk
    form = {"username": "operator", "is_active": "on", "is_staff": "on"}

    assert client.post(own, form | {"user_permissions": more}).context["errors"]
    assert client.post(own, form | {"groups": Group.objects.get(name="On call").pk}).context["errors"]
    assert client.post(
        f"/admin/auth/group/{group.pk}/change/", {"name": "Mine", "permissions": more}
    ).context["errors"]
    assert client.post(f"/admin/auth/user/{admin_user.pk}/password/", {}).status_code == 403
    assert client.post(own, form | {"is_superuser": "on"}).status_code == 302
    assert not User.objects.get(pk=user.pk).is_superuser


@pytest.mark.parametrize(
    "holding", ["Viewers", "On call", "Administrators", "view_delivery", "view_app", "view_dashboard"]
)
def test_no_link_leads_to_a_page_that_its_operator_cannot_open(client, rows, holding):
    with_rights(client, holding).groups.set(Group.objects.filter(name=holding))
    seen, waiting = set(), {"/admin/"}

    while waiting:
        seen.add(url := waiting.pop())
        page = client.get(url, follow=True)
        assert page.status_code == 200, url
        links = re.findall('<a [^>]*href="(/admin/[^"]*)"', page.content.decode(errors="replace"))
        waiting |= {html.unescape(link).partition("?")[0] for link in links} - seen

    assert len(seen) > 3


def test_a_refusal_and_a_missing_page_lead_back(client):
    with_rights(client, "view_app")

    for url, status in (
        ("/admin/webhooks/event/", 403),
        ("/admin/auth/user/", 403),
        ("/admin/nothing/", 404),
    ):
        page = client.get(url)
        assert (page.status_code, b'href="/admin/"' in page.content, b"hooklane/admin" in page.content) == (
            status,
            True,
            True,
        )


@pytest.mark.parametrize("right", ["add_subscription", "delete_subscription"])
def test_an_operator_who_may_open_no_list_gets_no_dead_link(client, right):
    with_rights(client, right)

    page = client.get("/admin/").content.decode()

    assert 'href="None"' not in page
    assert ('href="/admin/openplatform/subscription/add/"' in page) == right.startswith("add")


def test_a_form_that_fails_the_csrf_check_leads_back(admin_user):
    client, url = Client(enforce_csrf_checks=True), "http://testserver/admin/openplatform/app/add/"
    assert b"Back to the start" in client.post("/admin/login/").content
    client.force_login(admin_user)

    ours, foreign = (client.post(url, headers={"Referer": one}) for one in (url, "http://other.example/"))

    assert (ours.status_code, f'href="{url}"' in ours.content.decode()) == (403, True)
    assert (b"Nothing was changed" in foreign.content, b"other.example" in foreign.content) == (True, False)


def test_an_accounts_times_name_their_zone(admin_client, admin_user):
    page = admin_client.get(f"/admin/auth/user/{admin_user.pk}/change/").content.decode()

    assert f"{admin_user.last_login:%Y-%m-%d %H:%M:%S} UTC" in page
