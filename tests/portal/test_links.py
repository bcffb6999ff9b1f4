"""What a link reaches, and when it ends."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from openplatform.portal import changes, urls
from tests.contract.checks import HOOKS, SECRET, on_embedded, on_procfile, refusal
from tests.harness.api import EVENT_TYPE, data_of, eventually
from tests.harness.browsing import shown_secret
from tests.portal.conftest import NEW_ENDPOINT, Portal, link_of

LINKS = "/api/portal-links"
ROUTES = {
    str(one.pattern).removeprefix("<str:token>/"): one.callback.__module__ == changes.__name__
    for one in urls.urlpatterns
    if str(one.pattern).startswith("<str:token>/")
}
# What each route's id is of. A new route with an id fails until it is here.
KINDS = {
    "endpoints": "hook",
    "events": "event",
    "deliveries": "delivery",
    "catalogue": "type",
    "tasks": "task",
}


@pytest.fixture
def rows(stack, app, receiver):
    """One of everything, each with the app's own mark in it."""
    url = receiver.script("/hook", 404) + "?token=hush"
    hook = app.subscribe(url, name=app.client_id, secret=SECRET, headers={"X-Token": "hush-hush-hush"})
    event_id, task = app.publish(app.client_id), app.make_task(agent=app.client_id)
    webhook = task.register(url, token="hush-hush-hush")
    task.report("running")
    task.wait_for_deliveries(webhook["webhook_id"], status="dead_letter")
    return {
        "hook": hook["id"],
        "event": event_id,
        "delivery": app.wait_for_deliveries(status="failed")[0]["id"],
        "type": stack.query("SELECT id FROM openplatform_eventtype WHERE code LIKE 'hooklane.%'")[0][0],
        "task": stack.query("SELECT id FROM webhooks_task WHERE task_id = %s", [task.id])[0][0],
        "dead_letter": stack.query(
            "SELECT max(d.id) FROM webhooks_delivery d JOIN openplatform_app a ON a.id = tenant_id"
            " WHERE profile = 'task' AND client_id = %s",
            [app.client_id],
        )[0][0],
    }


def paths_of(rows):
    """Each with whether it names a row, and whether it changes something."""
    for route, is_change in ROUTES.items():
        yield re.sub("<.*>", lambda _: str(rows[KINDS[route.split("/")[0]]]), route), "<" in route, is_change  # noqa: B023
    yield f"deliveries/{rows['dead_letter']}", True, False


def state_of(app):
    return app.api.list_all(HOOKS), app.deliveries()


def test_no_route_shows_or_changes_what_is_another_apps(api, app, rows):
    before, theirs = state_of(app), Portal(link_of(api.make_app()))
    query = {"endpoint": rows["hook"], "id": rows["event"], "sent": rows["delivery"]}

    for path, names_a_row, is_change in paths_of(rows):
        replies = [theirs.get(path), theirs.get(path, params=query)]
        if is_change:
            replies.append(theirs.send(path, theirs.form() | {"id": rows["delivery"], "overlap_seconds": 0}))
        assert not any(app.client_id in reply.text for reply in replies), path
        assert not names_a_row or {reply.status_code for reply in replies} == {404}, path

    assert theirs.send("deliveries/resend", theirs.form() | {"id": rows["dead_letter"]}).status_code == 404
    assert state_of(app) == before


@on_embedded
def test_a_read_only_link_changes_nothing_and_sees_no_secret(app, rows, portal):
    before, reader = state_of(app), Portal(link_of(app, readOnly=True))
    own_form = reader.form("deliveries")

    for path, _, is_change in paths_of(rows):
        page = reader.get(path)
        assert page.status_code == (403 if is_change else 404 if path.startswith("catalogue/") else 200), path
        assert not re.search(f"hush|{SECRET}|(?i:lease|\\blane)", page.text), path
        assert reader.send(path, own_form | {"id": rows["delivery"]}).status_code == 403, path

    assert own_form["once"]
    assert state_of(app) == before
    assert "token=hush" in portal.get(f"endpoints/{rows['hook']}").text


@on_embedded
def test_a_forged_form_changes_nothing(app, portal, receiver):
    hook, other = app.subscribe(receiver.url()), Portal(link_of(app))
    path = f"endpoints/{hook['id']}/delete"

    forged = [
        portal.send(path, {}),
        portal.send(path, other.form()),
        portal.send(path, portal.form(), Origin="https://elsewhere.example"),
        portal.send(path, portal.form(), **{"Origin": "null", "Sec-Fetch-Site": "cross-site"}),
    ]

    assert {reply.status_code for reply in forged} == {403}
    assert portal.get(path).status_code == 200
    assert app.api.list_all(HOOKS)
    assert portal.send(path, portal.form()).status_code == 200
    assert not app.api.list_all(HOOKS)


@on_procfile
def test_a_link_ends_with_its_time_its_key_its_app_or_on_request(api, app):
    back, key = "https://platform.example/account", app.make_key()
    brief = Portal(link_of(app, expiresIn=1, returnUrl=back))
    of_key = Portal(data_of(api.with_key(key["key"]).post(LINKS, {}))["url"])
    lasting, of_other = Portal(link_of(app)), Portal(link_of(other := api.make_app()))

    eventually(lambda: brief.get("").status_code == 410)
    assert f'href="{back}"' in brief.get("events").text
    for link, path in (
        (of_key, f"{app.client_id}/keys/{key['id']}"),
        (lasting, f"{app.client_id}/portal-links"),
        (of_other, other.client_id),
    ):
        assert link.get("").status_code == 200
        data_of(api.delete(f"/api/apps/{path}"))
        assert link.get("").status_code in (404, 410)


@on_embedded
def test_a_link_is_no_key_and_is_in_no_log_or_table(stack, api, app, portal):
    replies = [portal.get(path) for path in ("", "nothing/here", "endpoints/0", "events?id=%00")]
    replies.append(portal.send("endpoints/new", {}))

    assert [reply.status_code for reply in replies] == [200, 404, 404, 400, 403]
    for reply in replies:
        assert reply.headers["Referrer-Policy"] == "no-referrer"
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert "Set-Cookie" not in reply.headers
    assert api.with_key(portal.token).get(HOOKS).status_code == 401
    assert portal.token[4:] not in stack.logs() + str(stack.query("SELECT * FROM openplatform_portallink"))


@on_embedded
def test_who_may_make_a_link_and_with_what(api, app):
    viewer = api.with_key(app.make_key(scopes=["open:webhook:view"])["key"])

    refusal(viewer.post(LINKS, {}), 403)
    assert data_of(viewer.post(LINKS, {"readOnly": True})).keys() == {"url", "expiresAt"}
    assert "clientId" in refusal(api.post(LINKS, {}))
    assert "expiresIn" in refusal(app.api.post(LINKS, {"expiresIn": 7 * 86_400 + 1}))
    assert "returnUrl" in refusal(app.api.post(LINKS, {"returnUrl": "javascript:alert(1)"}))


@on_embedded
def test_pages_use_no_quota_and_sends_are_limited_for_each_app(api, app, portal, receiver):
    hook = app.subscribe(receiver.url(), events=[EVENT_TYPE])
    app.publish_many(range(25))
    ids = [one["id"] for one in app.wait_for_deliveries(25)]
    used = data_of(api.get(f"/api/apps/{app.client_id}/usage"))

    statuses = [portal.send("deliveries/resend", portal.form() | {"id": ids}).status_code for _ in range(3)]

    assert statuses == [200, 200, 429]
    assert portal.send(f"endpoints/{hook['id']}/test", portal.form()).status_code == 200
    assert data_of(api.get(f"/api/apps/{app.client_id}/usage")) == used
    assert len(app.deliveries()) == 76


def test_a_form_that_is_sent_several_times_at_once_acts_once(app, portal, receiver):
    def secrets_shown(path, form):
        with ThreadPoolExecutor(4) as threads:
            replies = threads.map(lambda _: Portal(portal.url).send(path, form), range(4))
        return {shown_secret(reply.text) for reply in replies}

    [first] = secrets_shown("endpoints/new", portal.form() | NEW_ENDPOINT | {"url": receiver.url()})
    [hook] = app.api.list_all(HOOKS)
    [second] = secrets_shown(f"endpoints/{hook['id']}/rotate", portal.form() | {"overlap_seconds": 0})
    app.publish()

    assert first != second
    assert receiver.wait()[0].is_signed_with(second)


@on_procfile
@pytest.mark.parametrize("odd", ["-1", "9" * 30, "\0", "'; --", "²", "9999-12-31T23:59", "../etc"])
def test_odd_input_is_never_a_server_error(app, portal, receiver, odd):
    hook = app.subscribe(receiver.url())
    query = dict.fromkeys(["q", "before", "span", "id", "endpoint", "since", "until", "zone", "done"], odd)
    form = dict.fromkeys([*changes.NewEndpointForm.base_fields, "seen", "id", "type", "overlap_seconds"], odd)

    for route, is_change in ROUTES.items():
        for pk in {odd.strip("./"), str(hook["id"])} if "<" in route else [""]:
            path = re.sub("<.*>", pk, route)
            assert portal.get(path, params=query).status_code < 500, path
            if is_change and not route.endswith("delete"):
                assert portal.send(path, form | portal.form()).status_code < 500, path


@on_embedded
def test_lists_are_filtered_and_paged_with_no_row_missed(app, portal, receiver):
    hook = app.subscribe(receiver.script("/hook", 404, 200), ordered=True)
    failed, *delivered = app.publish_many(range(30))
    app.wait_for_deliveries(29)

    def listed(path):
        page = html.unescape(portal.get(path).text)
        older = re.search(r'href="(\?[^"]*)">Older', page)
        found = re.findall(r'/(?:events|deliveries)/([0-9a-f-]+)"', page)
        return found + (listed(path.partition("?")[0] + older[1]) if older else [])

    assert listed("events") == [*delivered[::-1], failed]
    assert listed(f"events?status=failed&endpoint={hook['id']}") == [failed]
    for query in ("", "?since=2020-01-01T00:00"):
        assert listed(f"deliveries{query}") == [str(one["id"]) for one in app.deliveries()]


@on_embedded
def test_a_scheme_with_one_signature_is_rotated_with_the_forms_first_choice(app, portal, receiver):
    github = {"header": "X-Hub-Signature-256", "value": "sha256={{signature}}", "content": "{{body}}"}
    path = f"endpoints/{app.subscribe(receiver.url(), signMode='custom', signature=github)['id']}/rotate"

    [choice] = re.findall(r'<option value="(\d+)"', portal.get(path).text)

    assert shown_secret(portal.send(path, portal.form(path) | {"overlap_seconds": choice}).text)
