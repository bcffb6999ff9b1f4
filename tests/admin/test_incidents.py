"""The admin's answers and changes while things go wrong, on real processes."""

import html
import re
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from tests.contract.checks import change, on_procfile
from tests.harness.api import EVENT_TYPE, Api, eventually, unique
from tests.harness.browsing import hidden_inputs, shown_secret
from tests.harness.ports import LOOPBACK
from tests.harness.receiver import Receiver, Reply
from tests.harness.stack import Embedded

SUBSCRIPTIONS = "openplatform/subscription"


class Operator(Api):
    def read(self, path, **query):
        return html.unescape(self.get(f"/admin/{path}", params=query, allow_redirects=True).text)

    def form(self, path):
        return hidden_inputs(self.get(f"/admin/{path}").text)

    def send(self, path, form):
        return self.session.post(f"{self.url}/admin/{path}", form, timeout=30)


@pytest.fixture
def operator(stack):
    with Operator(stack.url) as client:
        client.log_in(*stack.operator)
        yield client


def backdate(stack, app, hook, age):
    earlier = "created_at - %s"
    if isinstance(stack, Embedded):
        earlier, age = "datetime(created_at, %s) || substr(created_at, 20)", f"-{age.days} days"
    for table, rows in (
        ("webhooks_event", "audience = (SELECT 'app:' || id FROM openplatform_app WHERE client_id = %s)"),
        ("webhooks_delivery", "tenant_id = (SELECT id FROM openplatform_app WHERE client_id = %s)"),
    ):
        stack.query(f"UPDATE {table} SET created_at = {earlier} WHERE {rows}", [age, app.client_id])
    stack.query(f"UPDATE webhooks_endpoint SET created_at = {earlier} WHERE id = %s", [age, hook["id"]])


def test_restoring_loses_no_event_of_two_outages_or_of_those_published_meanwhile(make_procfile, receiver):
    stack = make_procfile()
    app, other = stack.api.make_app(), stack.api.make_app()
    twice = app.subscribe(receiver.script("/twice", 404))
    once = other.subscribe(receiver.script("/once", 404), filter={"n": 1})
    events, (_, failed_alone) = [], other.publish_many([{"n": 0}, {"n": 1}])
    change(other, once, filter={})
    for _ in range(2):
        # The first outage ends up two days back.
        backdate(stack, app, twice, timedelta(days=2))
        change(app, twice, status="enabled")
        events += app.publish_many(range(5))
        eventually(lambda: app.subscription(twice["id"])["autoDisabledAt"])
        events += app.publish_many(range(5))
    other.wait_for_deliveries(status="failed")
    app.wait_for_deliveries(10, "failed")
    for path in ("/twice", "/once"):
        receiver.script(path, 200)
    is_restored = threading.Event()

    def publish_meanwhile():
        with stack.api.with_key(stack.key) as api:
            while not is_restored.is_set():
                events.append(api.publish(clientId=app.client_id))

    with Operator(stack.url) as operator, ThreadPoolExecutor() as threads:
        operator.log_in(*stack.operator)
        assert "restores 2 subscriptions, and sends 21 events" in operator.read("webhooks/dashboard/restore/")
        form = operator.form("webhooks/dashboard/restore/")
        publishers = [threads.submit(publish_meanwhile) for _ in range(2)]
        reply = operator.send("webhooks/dashboard/restore/", form)
        is_restored.set()

    assert [publisher.exception() for publisher in publishers] == [None, None]
    assert "Restored 2 subscriptions" in reply.text
    assert sorted(row["eventId"] for row in app.wait_for_deliveries(len(events))) == sorted(events)
    eventually(lambda: not stack.query("SELECT id FROM openplatform_replayjob WHERE status = 'running'"))
    other.wait_for_deliveries()
    assert [row["eventId"] for row in other.deliveries()] == [failed_alone]


@on_procfile
def test_the_default_span_covers_a_long_outage_and_old_deliveries_count_when_they_fail(
    stack, app, operator, receiver
):
    name = unique("Down")
    hook = app.subscribe(receiver.script("/hook", 404), name=name, status="disabled")
    app.publish_many(range(3))
    change(app, hook, status="enabled")
    app.publish_many(range(4))
    app.wait_for_deliveries(4, "failed")
    backdate(stack, app, hook, timedelta(days=3))
    receiver.script("/hook", 200)

    [link] = re.findall(
        f'href="/admin/([^"]*status=failed&endpoint={hook["id"]}&[^"]*)">4<', worst(stack, operator, hook)
    )
    assert "4 deliveries" in operator.read(link)
    assert "0 deliveries" in operator.read(re.sub(r"ended_since=\d+", "ended_since=4000000000", link))
    for kind, count in (("recover", 4), ("replay-missed", 3)):
        path = f"{SUBSCRIPTIONS}/{hook['id']}/{kind}/"
        assert f"this sends {count} events" in operator.read(path)
        operator.send(path, operator.form(path))
    app.wait_for_deliveries(7)


def worst(stack, operator, hook):
    """The dashboard, once the failures that other tests have left are too old to be on it."""
    stack.query(
        "UPDATE webhooks_delivery SET finished_at = finished_at - interval '2 hours'"
        " WHERE state = 'failed' AND endpoint_id <> %s",
        [hook["id"]],
    )
    return operator.read("")


@on_procfile
def test_a_form_that_is_sent_twice_acts_once(app, operator, receiver):
    hook = app.subscribe(receiver.url())
    new = {"client_id": app.client_id, "name": "Second", "url": receiver.url("/2"), "max_concurrency": 5}

    def secret_of(path, **fields):
        form = operator.form(path) | fields
        with ThreadPoolExecutor() as threads:
            [secret] = set(threads.map(lambda _: shown_secret(operator.send(path, form).text), range(3)))
        return secret

    rotated = secret_of(f"{SUBSCRIPTIONS}/{hook['id']}/rotate-secret/", overlap_seconds=0)
    added = secret_of(f"{SUBSCRIPTIONS}/add/", sign_mode="hmacSha256", **new)
    secret_of("openplatform/apikey/add/", app=app.client_id)
    app.publish()

    assert receiver.wait("/hook")[0].is_signed_with(rotated)
    assert receiver.wait("/2")[0].is_signed_with(added)
    assert len(app.deliveries()) == len(app.platform.list_all(f"/api/apps/{app.client_id}/keys")) == 2


@on_procfile
def test_a_retrying_delivery_is_sent_now(app, operator, receiver):
    app.subscribe(receiver.script("/hook", Reply(503, {"Retry-After": "600"}), 200))
    app.publish()
    path = f"webhooks/delivery/{app.wait_for_deliveries(status='retrying')[0]['id']}"

    operator.send(f"{path}/send-now/", operator.form(f"{path}/change/"))

    assert app.wait_for_deliveries()[0]["attempt"] == 2


@on_procfile
def test_real_tls_failures_are_told_in_plain_words(app, operator, receiver):
    authority, yesterday = trustme.CA(), datetime.now(UTC) - timedelta(days=1)
    trusted = {"caCertificate": authority.cert_pem.bytes().decode()}

    def told_of(url, **fields):
        hook = app.subscribe(url, events=[EVENT_TYPE], **fields)
        app.publish()
        rows = eventually(
            lambda: [one for one in app.deliveries(subscriptionId=hook["id"]) if one["attempt"]]
        )
        change(app, hook, status="disabled")
        return operator.read(f"webhooks/delivery/{rows[0]['id']}/change/")

    expired = authority.issue_cert(LOOPBACK, not_before=yesterday - timedelta(days=1), not_after=yesterday)
    for certificate, tls, words in (
        (expired, trusted, "has expired"),
        (authority.issue_cert("other.example"), trusted, "is for another name"),
        (authority.issue_cert(LOOPBACK), None, "is not from a trusted authority"),
    ):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
        with Receiver(tls=context) as secure:
            assert f"The receiver's certificate {words}" in told_of(secure.url(), tls=tls)
    assert "may not speak HTTPS" in told_of(receiver.url().replace("http:", "https:"))


def test_events_and_deliveries_are_listed_by_time_and_events_by_site(stack, api, operator):
    site = int(unique("")[1:], 16)
    app = api.make_app(siteIds=[site])
    hook = app.subscribe(None, transport="pull")
    old = app.publish_many(range(52))
    backdate(stack, app, hook, timedelta(days=3))
    new, of_site = app.publish(), api.publish(siteId=site)
    [(app_id,)] = stack.query("SELECT id FROM openplatform_app WHERE client_id = %s", [app.client_id])
    since, until = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (4, 2))

    def events(**query):
        page = operator.read("webhooks/event/", **query)
        return sorted((one for one in (*old, new, of_site) if one in page), key=page.index), page

    first, page = events(app=app_id, since=since, until=until)
    rest, _ = events(app=app_id, since=since, until=until, before=re.search(r"before=(\d+)", page)[1])

    assert first + rest == old[::-1]
    assert f'<input type="hidden" name="app" value="{app_id}">' in page
    assert (events(app=app_id, since=until)[0], events(site=site)[0]) == ([new], [of_site])
    assert "52 deliveries" in operator.read("webhooks/delivery/", app=app_id, until=until)
    assert ">2 deliveries" in operator.read("webhooks/delivery/", app=app_id, since=until)
    assert "Enter a valid date" in events(since="Tuesday")[1]
