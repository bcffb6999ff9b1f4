"""`publish`, `publish_many` and the task functions, in this process and inside a caller's transaction."""

from datetime import date
from decimal import Decimal

import pytest
from django.db import transaction

import openplatform
from openplatform.access import accounts
from openplatform.events import filters, inputs
from openplatform.subscriptions import subscriptions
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
        ({"data": object()}, Invalid, "data"),
        ({"data": "\ud800"}, Invalid, "data"),
        ({"data": b"{"}, Invalid, "data"),
        ({"data": "x" * 2**20}, TooLarge, "limit"),
        ({"data": 1, "type": "no.such"}, Invalid, "type"),
        ({"data": 1, "clientId": "shop"}, Invalid, "clientId"),
        ({"data": 2, "idempotency_key": "used"}, Conflict, "idempotencyKey"),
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
    parsed, passed_by = [], filters.FilterIndex.passed_by
    monkeypatch.setattr(
        filters.FilterIndex,
        "passed_by",
        lambda index, data: parsed.append(bytes(data)) or passed_by(index, data),
    )

    openplatform.publish(data=1, **EVENT)
    openplatform.publish("app.test", 2, client_id="shop")

    assert parsed == [b"2"]
