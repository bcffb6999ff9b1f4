"""An operator's main paths, in a browser."""

import re

from playwright.sync_api import expect

from tests.contract.checks import on_embedded, on_procfile
from tests.harness.api import EVENT_TYPE, data_of, eventually, throughout, unique
from tests.harness.browsing import MARKUP, enter, follow
from tests.harness.receiver import Reply

# A browser is costly, so each path runs in one mode. `test_permissions.py` opens every page on SQLite.


def press(page, label, **options):
    follow(page, page.locator("#content .hl-button", has_text=re.compile(f"^{label}$")).last, **options)


def submit(page, **fields):
    for name, value in fields.items():
        page.fill(f"#id_{name}", str(value))
    follow(page, page.locator(".hl-form button[type=submit]").first)


def find(page, text):
    page.fill(".hl-search input", text)
    enter(page, page.locator(".hl-search input"))


def shows(page, *texts):
    for text in texts:
        expect(page.locator("#main")).to_contain_text(text)


def history(page):
    press(page, "History")
    return page.inner_text("#content")


def test_an_empty_install_leads_its_operator_to_a_first_delivery(open_admin, make_embedded, receiver):
    stack = make_embedded()
    page = open_admin(stack)
    shows(page, "Nothing has been published yet")

    follow(page, page.locator("text=Add an app").first)
    submit(page, name="Shop", client_id="shop")
    follow(page, page.locator("text=Add a subscription").first)
    submit(page, name="Orders", url="http://user:password@example.com/")
    expect(page.locator(".errors")).to_contain_text("headers")
    submit(page, url=f" {receiver.url()} ", headers='{"X-Token": "t0ken-value"}')
    secret = page.inner_text("#secret")
    press(page, "Continue")
    assert secret not in page.content()
    assert "t0ken-value" not in page.content()
    press(page, "Send a test")

    [request] = receiver.wait()
    assert request.is_signed_with(secret)
    assert request.headers["X-Token"] == "t0ken-value"
    eventually(lambda: page.goto("/admin/") and "1 delivered" in page.inner_text("#content"))
    shows(page, "100%", "Nothing is failing")


@on_embedded
def test_a_search_shows_why_an_event_did_not_arrive_and_it_can_be_sent_again(page, app, receiver):
    app.subscribe(receiver.script("/hook?token=hush", 200), name="Other topic", events=["cms.*"])
    app.subscribe(receiver.url("/filtered"), name="Filtered", filter={"kind": "gift"})
    receiver.script("/hook", Reply(404, body=MARKUP.encode()), 200)
    app.subscribe(receiver.url("/hook?token=hush"), name=MARKUP)
    event_id = app.publish({"note": MARKUP, "big": 7615917337495251231})
    [delivery] = app.wait_for_deliveries(status="failed")

    find(page, f' "{event_id}" ')
    shows(page, f"It does not subscribe to {EVENT_TYPE}", "The payload does not pass its filter")
    follow(page, page.get_by_role("link", name=str(delivery["id"]), exact=True).first)
    shows(
        page,
        "Failed for good, after 1 attempt",
        "The receiver has nothing at that path",
        "7615917337495251231",
    )
    expect(page.locator(".hl-timeline li > pre")).to_have_text(MARKUP)
    assert "hush" not in page.content()
    download = page.get_attribute("text=Download the exact bytes", "href")
    assert page.request.get(download).body() == receiver.requests("/hook")[0].body

    press(page, "Retry")

    assert app.wait_for_deliveries()[0]["attempt"] == 2
    assert "Queued for another attempt" in history(page)


@on_procfile
def test_the_dashboard_names_who_is_failing_and_links_to_the_rows(stack, page, app, receiver):
    name = unique("Broken")
    # Retry-After holds back the rest, so the window is opened and all 300 are in flight by then.
    reply = Reply(503, {"Retry-After": "600"}, hold=True)
    hook = app.subscribe(receiver.script("/hook", reply), name=name, maxConcurrency=300)
    stack.query(
        "UPDATE webhooks_queuehealth SET rank = 0, current_window = 300"
        " WHERE queue_id = (SELECT queue_id FROM webhooks_endpoint WHERE id = %s)",
        [hook["id"]],
    )
    app.publish_many(range(300))
    receiver.wait(count=300)
    receiver.release()
    app.wait_for_deliveries(300, "retrying")

    page.goto("/admin/")
    follow(page, page.locator("tr", has_text=name).get_by_role("link", name="300", exact=True))

    shows(page, "300 deliveries", "HTTP 503")
    first = page.inner_text("#result_list tbody th")
    follow(page, page.locator("text=Older").first)
    assert int(page.inner_text("#result_list tbody th")) == int(first) - 50


@on_procfile
def test_a_tasks_dead_letter_is_found_by_its_ids_and_redelivered(page, app, receiver):
    task = app.make_task()
    find(page, task.id)
    press(page, "Set a webhook")
    submit(page, url=receiver.script("/hook", *[500] * 6, 200))
    [webhook] = data_of(app.api.get(f"{task.path}/webhooks"))["webhooks"]
    task.report("completed")
    [dead] = task.wait_for_deliveries(webhook["webhook_id"], status="dead_letter")

    find(page, dead["delivery_id"])
    expect(page.locator(".hl-timeline li")).to_have_count(6)
    press(page, "Redeliver")

    task.wait_for_deliveries(webhook["webhook_id"])
    assert receiver.requests()[-1].json.keys() == {"task_id", "status", "final", "timestamp"}
    find(page, webhook["webhook_id"])
    press(page, "Delete")
    submit(page)
    assert data_of(app.api.get(f"{task.path}/webhooks")) == {"webhooks": []}


@on_procfile
def test_a_subscription_is_edited_disabled_enabled_caught_up_and_given_a_new_secret(page, app, receiver):
    hook = app.subscribe(receiver.script("/hook", 404, 200), headers={"X-Token": "kept-value"})
    app.publish()
    app.wait_for_deliveries(status="failed")
    page.goto(f"/admin/openplatform/subscription/{hook['id']}/change/")

    press(page, "Edit")
    submit(page, rate_limit=0)
    expect(page.locator(".errors")).to_contain_text("must be from 1")
    submit(page, rate_limit=50, headers='{"X-Token": "••••••••", "X-New": "1"}')
    press(page, "Disable")
    submit(page)
    app.publish()
    press(page, "Enable")
    press(page, "Rotate the secret")
    submit(page)
    secret = page.inner_text("#secret")
    press(page, "Continue")
    for catching_up in ("Recover", "Replay missed"):
        press(page, catching_up)
        submit(page)

    app.wait_for_deliveries(2)
    assert all(
        r.is_signed_with(secret) and r.headers["X-Token"] == "kept-value" for r in receiver.requests()[1:]
    )
    assert app.subscription(hook["id"])["rateLimit"] == 50
    told = history(page)
    assert all(
        word in told for word in ("Changed headers, rate limit", "Disabled", "Enabled", "Rotated", "recover")
    )
    assert secret not in told


@on_procfile
def test_a_key_is_issued_once_and_revoked(page, api, app):
    find(page, app.client_id)
    follow(page, page.locator("text=Issue a key").first)
    submit(page, scopes="open:event:publish")
    expect(page.locator(".errors")).to_contain_text("only a platform key")
    submit(page, scopes="")
    client = api.with_key(page.inner_text("#secret"))
    assert client.get("/api/app-webhooks").status_code == 200

    press(page, "Continue")
    press(page, "Revoke")
    submit(page)

    assert client.get("/api/app-webhooks").status_code == 401


def test_an_incident_is_paused_resumed_and_undone(open_admin, make_embedded, receiver):
    stack = make_embedded()
    app, page = stack.api.make_app(), open_admin(stack)
    broken = app.subscribe(receiver.script("/broken", 404))
    by_choice = app.subscribe(receiver.url("/off"), status="disabled")
    events = app.publish_many(range(5))
    eventually(lambda: app.subscription(broken["id"])["autoDisabledAt"])
    events.append(app.publish())

    press(page, "Pause all delivery")
    submit(page)
    shows(page, "All delivery was paused")
    receiver.script("/broken", 200)
    press(page, "Restore auto-disabled")
    submit(page)
    shows(page, "Restored 1 subscription")
    events.append(app.publish())
    waiting = app.wait_for_deliveries(7, "pending")
    throughout(lambda: len(receiver.requests()) == 5, 0.7)
    find(page, str(waiting[0]["id"]))
    shows(page, "It waits, because all delivery is paused")
    # The page updates itself during so slow a click.
    press(page, "History", delay=2500)
    page.goto("/admin/")
    press(page, "Resume delivery")

    assert sorted(row["attempt"] for row in app.wait_for_deliveries(7)) == [1, 1, 2, 2, 2, 2, 2]
    assert sorted(request.event_id for request in receiver.requests()[5:]) == sorted(events)
    assert app.subscription(by_choice["id"])["status"] == "disabled"
    assert re.findall("Paused|Restored|Resumed", history(page)) == ["Paused", "Restored", "Resumed"]


@on_procfile
def test_repeated_failed_logins_are_locked_out(open_admin, stack):
    name, password = stack.create_operator()
    page = open_admin(stack, (name, "wrong"))
    for attempt in [*["wrong"] * 4, password]:
        page.goto("/admin/login/")
        page.fill("#id_username", name)
        page.fill("#id_password", attempt)
        follow(page, page.locator("input[type=submit]").first)

    assert "locked" in page.inner_text("body")
    page.goto("/admin/")
    expect(page.locator("#login-form")).to_be_visible()


@on_procfile
def test_the_api_browser_needs_no_other_host(page):
    page.goto("/api/docs")

    expect(page.locator("#swagger-ui")).to_contain_text("Publish a batch, all or none")
