"""A customer's main paths, in a browser."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.contract.checks import HOOKS, SECRET, change, on_embedded, on_procfile
from tests.harness.api import EVENT_TYPE, data_of, eventually, unique
from tests.harness.browsing import MARKUP, enter, flaws_of, follow
from tests.harness.receiver import HOLD, Reply
from tests.portal.conftest import link_of

ZONE = "Asia/Kathmandu"
FOCUS_IS_ON = """(selector) => {
  const focused = document.activeElement;
  if (getComputedStyle(focused).outlineStyle === "none") throw `No focus shows on ${focused.outerHTML}`;
  return focused.matches(selector);
}"""


@pytest.fixture
def page(tabs, stack, app):
    page = tabs.open(stack.url, timezone_id=ZONE)
    page.goto(link_of(app))
    return page


def press(page, label, **options):
    follow(page, page.locator("main").locator("a, button").get_by_text(label, exact=True).first, **options)


def unfold(page, label):
    page.locator("summary").get_by_text(label, exact=True).click()


def shows(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)


def open_tab(page, label):
    follow(page, page.locator(".tabs").get_by_text(label, exact=True))


@on_procfile
def test_a_first_endpoint_is_added_and_tried(api, app, page, receiver):
    code = unique("invoice.paid")
    api.define_event_type(code, example={"total": 12})
    shows(page, "Get events as they happen")
    press(page, "Add endpoint")
    page.fill("#id_url", "http://user:password@example.com/")
    page.fill("[data-search]", code)
    page.locator("#topics input:visible").check()
    unfold(page, "Filter and body")
    page.fill("#id_body_template", '{"text": "Paid {{data.total}}"}')
    expect(page.locator("#preview")).to_contain_text('"Paid 12"')
    page.fill("#id_filter", '{"total": {"$gt": 100}}')
    expect(page.locator("#preview")).to_contain_text("would not pass this filter")
    page.fill("#id_filter", "")
    unfold(page, "Signature")
    page.fill("#id_secret", SECRET)
    press(page, "Add endpoint")

    shows(page, "Nothing was saved")
    expect(page.locator("#id_url")).to_be_focused()
    page.keyboard.press("Control+A")
    page.keyboard.type(receiver.script("/hook", HOLD))
    enter(page, page.locator(":focus"))
    expect(page.locator("#secret")).to_have_text(SECRET)
    page.reload()
    press(page, "Go to the endpoint")
    press(page, "Send an example")

    [request] = receiver.wait()
    assert (request.json, request.is_signed_with(SECRET)) == ({"text": "Paid 12"}, True)
    shows(page, "Your example")
    receiver.release()
    expect(page.locator("#live .rows")).to_contain_text("HTTP 200")
    assert [hook["events"] for hook in app.api.list_all(HOOKS)] == [[code]]


@on_procfile
def test_a_disabled_endpoint_says_why_and_one_button_catches_up(stack, app, page, receiver):
    hook = app.subscribe(receiver.script("/hook", 404), name="Orders")
    events = app.publish_many(range(5))
    eventually(lambda: app.subscription(hook["id"])["autoDisabledAt"])
    events += app.publish_many(range(3))
    page.reload()
    shows(page, "disabled", "0%", "The receiver has nothing at that path")
    press(page, "Orders")
    shows(page, "because its deliveries kept failing")
    receiver.script("/hook", HOLD)

    press(page, "Enable and catch up")

    shows(page, "Catching up")
    receiver.release()
    shows(page, "Caught up: 8 of 8 delivered")
    assert {one["eventId"] for one in app.deliveries(status="success")} == set(events)
    stack.api.log_in(*stack.operator)
    history = stack.api.get(f"/admin/openplatform/subscription/{hook['id']}/history/").text
    assert re.search("(?s)The portal.*is catching up", history)


@on_embedded
def test_deliveries_are_found_read_and_resent(app, page, receiver):
    app.subscribe(receiver.script("/hook", Reply(404, body=MARKUP.encode()), 200), name=MARKUP)
    app.subscribe(receiver.url("/gifts"), name="Gifts", filter={"kind": "gift"})
    event_id = app.publish({"note": MARKUP, "big": 7615917337495251231})
    app.wait_for_deliveries(status="failed")
    app.publish()
    app.wait_for_deliveries()
    now = datetime.now(ZoneInfo(ZONE))

    open_tab(page, "Events")
    expect(page.locator("footer")).to_contain_text(re.compile("Asia/Kath?mandu"))
    page.fill("#id_since", f"{now + timedelta(minutes=2):%Y-%m-%dT%H:%M}")
    press(page, "Filter")
    shows(page, "Nothing matches")
    page.fill("#id_since", f"{now - timedelta(minutes=2):%Y-%m-%dT%H:%M}")
    page.fill("#id_id", f" {event_id} ")
    press(page, "Filter")
    expect(page.locator(".rows time")).to_contain_text(
        re.compile(f"{now:%H:%M}|{now - timedelta(minutes=1):%H:%M}")
    )
    press(page, EVENT_TYPE)
    shows(page, "The payload does not pass its filter", "7615917337495251231")
    follow(page, page.locator("#live .rows a"))
    expect(page.locator(".hl-timeline li > pre")).to_have_text(MARKUP)

    open_tab(page, "Deliveries")
    page.check("[data-tick-all]")
    press(page, "Resend the ticked")
    page.reload()

    shows(page, "Resent 2 deliveries")
    receiver.wait("/hook", 4)
    assert len(app.wait_for_deliveries(3)) == len(receiver.requests()) - 1


@on_embedded
def test_a_page_that_updates_itself_loses_neither_a_click_nor_the_focus(app, page, receiver):
    app.subscribe(receiver.script("/hook", Reply(503, {"Retry-After": "20"})), name="Orders")
    app.publish()
    receiver.wait()
    page.reload()
    press(page, "Orders")
    edit = page.get_by_text("Edit", exact=True)

    edit.focus()
    for _ in range(2):
        page.wait_for_event("requestfinished")
    expect(edit).to_be_focused()

    page.reload()
    press(page, "Edit", delay=2200)
    expect(page.locator("#id_name")).to_have_value("Orders")


@on_embedded
def test_saving_reverts_nobodys_change_and_a_secret_is_rotated(app, page, receiver):
    hook = app.subscribe(receiver.url("/old"), name="Orders", headers={"X-Token": "kept-value"})
    page.reload()
    press(page, "Orders")
    press(page, "Edit")
    change(app, hook, url=receiver.url("/new"), name="Theirs", events=[EVENT_TYPE])
    page.fill("#id_name", "Mine")

    press(page, "Save")
    shows(page, "Someone else has changed this to: Theirs")
    press(page, "Save")

    shows(page, "Changed name.")
    press(page, "Rotate secret")
    press(page, "Rotate secret")
    secret = page.inner_text("#secret")
    press(page, "Go to the endpoint")
    shows(page, "signed with the old secret too, until")
    app.publish()
    [request] = receiver.wait("/new")
    assert request.is_signed_with(secret)
    assert request.is_signed_with(hook["secret"])
    assert request.headers["X-Token"] == "kept-value"
    assert (app.subscription(hook["id"])["name"], app.subscription(hook["id"])["events"]) == (
        "Mine",
        [EVENT_TYPE],
    )
    for label in ("Disable", "Disable", "Delete", "Delete endpoint"):
        press(page, label)
    shows(page, "Deleted the endpoint")


@on_embedded
def test_every_page_passes_axe_and_fits_a_phone(api, app, page, receiver):
    api.define_event_type(code := unique("invoice.paid"), example={"total": 12}, schema={"type": "object"})
    name = "An endpoint whose name goes on " + "andon" * 20
    app.subscribe(receiver.script("/hook", Reply(404, body=b"no" * 200)) + "?" + "x" * 200, name=name)
    task = app.make_task()
    task.register(receiver.url("/task"))
    task.report("running")
    app.publish("long " * 100)
    app.wait_for_deliveries(status="failed")
    steps = [
        # The second press of "Add endpoint" sends the empty form, and gets its errors.
        *("/Endpoints", "Add endpoint", "Add endpoint", "Cancel", name, "Edit", "Cancel"),
        *("Catch up", "Cancel", "Disable", "Cancel", "Delete", "Cancel", "Rotate secret", "Rotate secret"),
        *("/Events", EVENT_TYPE, "/Deliveries", EVENT_TYPE, "/Event types", code),
        *("/Tasks", task.id, "/Notices", "/Usage"),
    ]

    for number, step in enumerate(steps):
        open_tab(page, step[1:]) if step.startswith("/") else press(page, step)
        if step == "Cancel":
            continue
        page.evaluate("document.querySelectorAll('details.fold').forEach((fold) => (fold.open = true))")
        # Pages share their parts, so the four looks take turns.
        page.emulate_media(color_scheme="dark" if number % 2 else "light")
        page.set_viewport_size({"width": 1280 if number % 3 == 2 else 360, "height": 800})
        assert flaws_of(page) == [], step

    page.goto(link_of(app, returnUrl=receiver.url()))
    data_of(api.delete(f"/api/apps/{app.client_id}/portal-links"))
    page.reload()
    shows(page, "This link has expired")
    assert flaws_of(page) == []


@on_embedded
def test_an_endpoint_is_added_by_keyboard_alone(app, page, receiver):
    def tab_to(selector):
        """Each stop on the way shows that it has the focus."""
        for _ in range(300):
            page.keyboard.press("Tab")
            if page.evaluate(FOCUS_IS_ON, selector):
                return page.locator(":focus")
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to(".skip").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Add endpoint")
    enter(page, page.locator(":focus"))
    tab_to("#id_url").press_sequentially(receiver.url())
    tab_to("[data-search]").press_sequentially(EVENT_TYPE)
    tab_to(f"input[value='{EVENT_TYPE}']").press("Space")
    tab_to(".fold:last-child summary").press("Enter")
    tab_to("#id_ordered").press("Space")
    enter(page, tab_to(".form button"))

    [hook] = app.api.list_all(HOOKS)
    assert (hook["url"], hook["events"], hook["ordered"]) == (receiver.url(), [EVENT_TYPE], True)


def test_two_apps_work_in_frames_of_another_site_under_its_brand(tabs, make_embedded, receiver):
    site, back = f"http://localhost:{receiver.port}", f"http://localhost:{receiver.port}/account"
    stack = make_embedded({"OPEN_WEBHOOK_PORTAL_FRAME_ANCESTORS": site, "OPEN_WEBHOOK_PORTAL_NAME": "Acme"})
    apps = [stack.api.make_app(), stack.api.make_app()]
    frames = "".join(
        f'<iframe width=900 height=900 src="{link_of(app, returnUrl=back)}"></iframe>' for app in apps
    )
    receiver.script("/", Reply(200, {"Content-Type": "text/html"}, frames.encode()))
    # Chromium draws no frame of another site that is out of view, and a click waits for it to be drawn.
    page = tabs.open(site, stack.url, viewport={"width": 1900, "height": 1000})
    page.goto("/")

    for frame in page.frames[1:]:
        press(frame, "Add endpoint")
    for app, frame in zip(apps, page.frames[1:], strict=True):
        frame.fill("#id_url", receiver.url(f"/{app.client_id}"))
        press(frame, "Add endpoint")
        shows(frame, "Copy its secret now")

    for app in apps:
        assert [hook["url"] for hook in app.api.list_all(HOOKS)] == [receiver.url(f"/{app.client_id}")]
    assert page.context.cookies() == []
    data_of(stack.api.delete(f"/api/apps/{apps[0].client_id}/portal-links"))
    press(page.frames[1], "Go to the endpoint")
    shows(page.frames[1], "This link has expired")
    receiver.script("/account", Reply(200, {"Content-Type": "text/html"}))
    follow(page, page.frames[1].get_by_text("Back to Acme"))
    assert "Referer" not in receiver.wait("/account")[0].headers
