"""`publish`, `publish_many` and the task functions, in this process and inside a caller's transaction."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum

import pytest
from django.db import transaction
from rest_framework.exceptions import Throttled
from rest_framework.response import Response

import openplatform
from openplatform.access import accounts, keys
from openplatform.access.app_removal import remove_deleted_apps
from openplatform.events import inputs
from openplatform.events.filters.index import FilterIndex
from openplatform.models import App, Skipped
from openplatform.subscriptions import jobs, subscriptions
from openplatform.views import GateMixin
from webhooks.engine.maintenance import cleanup
from webhooks.engine.maintenance.cleanup import TOMBSTONE_LIFE
from webhooks.errors import Conflict, Invalid, TooLarge
from webhooks.models import Delivery, Event
from webhooks.taskhooks.registrations import set_webhook
from webhooks.taskhooks.tasks import create_task, report_status

pytestmark = pytest.mark.django_db

URL = "http://127.0.0.1:9/"
EVENT = {"type": "cms.content.updated", "client_id": "shop"}


@pytest.fixture(autouse=True)
def app(settings):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = "127.0.0.1"
    shop = accounts.create_app(name="Shop", client_id="shop")
    subscriptions.create_subscription(shop, name="Hook", url=URL)
    return shop


def stored_data():
    return [bytes(inputs.read_body(event.body).data) for event in Event.objects.order_by("pk")]


def test_values_are_written_as_json_and_bytes_are_kept():
    openplatform.publish(data={"Ж": Decimal("1.10"), "day": date(2027, 1, 4)}, **EVENT)
    openplatform.publish_many([EVENT | {"data": b'{"p": 1.10}'}, EVENT | {"data": '{"p": 1}'}])

    assert stored_data() == ['{"Ж":"1.10","day":"2027-01-04"}'.encode(), b'{"p": 1.10}', b'"{\\"p\\": 1}"']
    assert Delivery.objects.count() == 3


class Size(Enum):
    LARGE = "L"


@dataclass
class Line:
    size: Size
    tags: set


def test_sets_dataclasses_and_enums_are_written_with_the_same_bytes_in_every_process():
    data = [Line(Size.LARGE, set("edcba")), frozenset({10, 9, "x", Size.LARGE})]

    openplatform.publish(data=data, **EVENT)

    assert stored_data() == [b'[{"size":"L","tags":["a","b","c","d","e"]},[9,10,"L","x"]]']


def test_an_integer_is_a_client_id():
    accounts.create_app(name="Numbered", client_id=0)

    openplatform.publish("app.test", 1, client_id=0)

    assert inputs.read_body(Event.objects.get().body).client_id == "0"


def test_a_project_without_use_tz_gets_right_times_in_and_out(settings, client, app):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Shanghai"
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {keys.create_key(None).key}"
    soon = datetime.now(UTC) + timedelta(hours=1)

    def call(path, body=None):
        answer = client.post(path, body, "application/json") if body else client.get(path)
        return answer.json()["data"] or answer.json()["message"]

    key = call("/api/apps/shop/keys", {"expiresAt": soon.isoformat()})
    local = openplatform.publish(data=1, occurred_at=datetime.fromisoformat("2027-01-04T18:00"), **EVENT)
    event = call(f"/api/events/{openplatform.publish(data=1, **EVENT).event_id}")

    assert datetime.fromisoformat(key["expiresAt"]) == soon
    assert client.get("/api/app-webhooks", HTTP_AUTHORIZATION=f"Bearer {key['key']}").status_code == 200
    assert call("/api/apps/shop/keys", {"expiresAt": "9999-12-31T23:59Z"}) == "expiresAt: is out of range"
    assert call(f"/api/events/{local.event_id}")["occurredAt"] == "2027-01-04T10:00:00Z"
    for shown in (key["createdAt"], event["createdAt"], event["occurredAt"]):
        assert shown.endswith("Z")
        assert abs(datetime.fromisoformat(shown) - datetime.now(UTC)) < timedelta(minutes=30)


def test_a_429_from_a_guarded_view_itself_uses_no_quota(rf, app):
    class Guarded(GateMixin):
        required_scope = "shop:view"

        def get(self, request):
            if "busy" in request.query_params:
                raise Throttled
            return Response()

    accounts.update_app(app, quota={"monthly": 1})
    headers = {"Authorization": f"Bearer {keys.create_key(app, scopes=['shop:view']).key}"}

    answers = [Guarded.as_view()(rf.get(path, headers=headers)) for path in ("/?busy", "/", "/", "/")]

    assert [answer.status_code for answer in answers] == [429, 200, 429, 429]


def test_a_rollback_leaves_no_event_task_or_delivery():
    with transaction.atomic():
        openplatform.publish(data=1, **EVENT)
        task = create_task(agent_id="agent", client_id="shop")
        set_webhook(task, url=URL, renderer="generic")
        assert report_status(agent_id="agent", task_id=task.task_id, status="completed").final
        assert Delivery.objects.count() == 2
        transaction.set_rollback(True)

    assert (Event.objects.count(), Delivery.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("fields", "refusal", "named"),
    [
        ({"data": float("nan")}, Invalid, "data"),
        ({"data": Line(Size.LARGE, {float("nan")})}, Invalid, "data"),
        ({"data": Line}, Invalid, "data"),
        ({"data": 1, "occurred_at": datetime.fromisoformat("2027-01-04T10:00")}, Invalid, "occurred_at"),
        ({"data": object()}, Invalid, "data"),
        ({"data": "\ud800"}, Invalid, "data"),
        ({"data": b"{"}, Invalid, "data"),
        ({"data": "x" * 2**20}, TooLarge, "limit"),
        ({"data": 1, "type": "no.such"}, Invalid, "type"),
        ({"data": 1, "clientId": "shop"}, Invalid, "clientId"),
        ({"data": 2, "idempotency_key": "used"}, Conflict, "idempotency_key"),
        ({}, Invalid, "data"),
    ],
)
def test_a_refusal_names_its_event_stores_none_and_leaves_the_transaction_usable(fields, refusal, named):
    openplatform.publish(data=1, idempotency_key="used", **EVENT)

    with pytest.raises(refusal, match=rf"events\[1\].*{named}"):
        openplatform.publish_many([EVENT | {"data": 0}, EVENT | fields])

    assert stored_data() == [b"1"]


def test_an_event_is_parsed_only_for_a_filter_on_its_type(app, monkeypatch):
    subscriptions.create_subscription(app, name="Filtered", url=URL, events=["app.*"], filter={"a": 1})
    parsed, passed_by = [], FilterIndex.passed_by
    monkeypatch.setattr(
        FilterIndex,
        "passed_by",
        lambda index, data: parsed.append(bytes(data)) or passed_by(index, data),
    )

    openplatform.publish(data=1, **EVENT)
    openplatform.publish("app.test", 2, client_id="shop")

    assert parsed == [b"2"]


@pytest.mark.django_db
def test_an_event_that_commits_after_its_apps_removal_is_erased_too():
    app = openplatform.create_app(name="Shop")
    openplatform.publish("cms.content.updated", "personal", client_id=app.client_id)
    late = Event.objects.get()
    openplatform.delete_app(app)

    for _ in range(2):
        late.save()
        while remove_deleted_apps():
            pass
        assert not Event.objects.exists()
    App.with_deleted.filter(pk=app.pk).update(deleted_at=app.created_at - 2 * TOMBSTONE_LIFE)
    remove_deleted_apps()
    assert not App.with_deleted.filter(pk=app.pk).exists()


def test_events_that_were_skipped_just_now_wait_for_a_catch_ups_older_ones():
    hook = openplatform.create_subscription("shop", name="Off", transport="pull", status="disabled")
    openplatform.publish(**EVENT, data="older")
    jobs.hand_on_skipped_events()
    openplatform.publish(**EVENT, data="just now")
    openplatform.catch_up(hook)

    jobs.hand_on_skipped_events()

    assert not Delivery.objects.filter(endpoint_id=hook.pk).exists()
    assert Skipped.objects.count() == 1


@pytest.mark.parametrize("deleted", ["subscription", "app"])
def test_nothing_is_pulled_or_acknowledged_once_it_is_deleted(deleted):
    hook = openplatform.create_subscription("shop", name="Pulls", transport="pull")
    openplatform.publish_many([EVENT | {"data": number} for number in range(2)])
    [pulled] = openplatform.pull(hook, limit=1)

    openplatform.delete_app("shop") if deleted == "app" else openplatform.delete_subscription(hook)

    with pytest.raises(Invalid, match=f"^subscription: there is no subscription {hook.id}"):
        openplatform.pull(hook)
    with pytest.raises(Invalid, match=f"^subscription: there is no subscription {hook.id}"):
        openplatform.acknowledge(hook.id, receipts=[pulled.receipt])


def test_what_failed_or_was_missed_is_sent_again_by_id():
    hook = openplatform.create_subscription("shop", name="Pulls", transport="pull")
    openplatform.publish_many([EVENT | {"data": number} for number in range(3)])
    openplatform.update_subscription(hook, status="disabled")
    openplatform.publish(**EVENT, data="missed")
    while cleanup.clean_up():
        pass
    openplatform.update_subscription(hook, status="enabled")
    first, second, _ = Delivery.objects.filter(endpoint_id=hook.pk).values_list("pk", flat=True)

    openplatform.retry(first)
    assert openplatform.batch_retry([first, second, 2**62]) == 1
    for start in (openplatform.recover, openplatform.replay_missed):
        job = start(hook.id, since="2020-01-01T00:00Z")
        while jobs.advance_a_job():
            pass
        assert openplatform.progress_of(job.id).scheduled == 1
        with pytest.raises(Invalid, match=r"^subscription: "):
            start(2**62, since="2020-01-01T00:00Z")
