"""What a host project uses to test its own code."""

from http import HTTPStatus

import pytest
from django.db import transaction
from django.http import HttpResponse
from django.test import TestCase

import openplatform
from openplatform.testing import capture
from tests.harness.signatures import is_signed
from webhooks.models import Delivery

TYPE, URL = "cms.content.updated", "https://shop.invalid/hook"


class InATestCase(TestCase):
    def test_it_captures_what_is_stored_and_nothing_else(self):
        openplatform.create_app(name="Shop", client_id="shop")
        openplatform.publish(TYPE, "before", client_id="shop")
        with capture() as published:
            for _ in range(2):
                openplatform.publish(TYPE, {"n": 1}, client_id="shop", event_id="e1")
            with transaction.atomic():
                openplatform.publish(TYPE, "undone", client_id="shop")
                transaction.set_rollback(True)
        openplatform.publish(TYPE, "after", client_id="shop")

        assert published.events == [(TYPE, {"n": 1}, "e1", "shop", None, False)]


@pytest.mark.django_db
def test_it_delivers_signed_requests_to_a_callable():
    got = []
    with capture(deliver_to=got.append):
        hook = openplatform.create_subscription(
            openplatform.create_app(name="Shop"), name="n", url=URL, filter={"n": 1}
        )
        for n in (1, 2):
            openplatform.publish(TYPE, {"n": n}, client_id=hook.client_id)
        openplatform.publish(TYPE, {"n": [1]}, broadcast=True)

    assert [(one.url, one.json()["data"]) for one in got] == [(URL, {"n": 1}), (URL, {"n": [1]})]
    assert is_signed(got[0].headers["x-zenith-signature"], got[0].body, hook.secret)


@pytest.mark.django_db
def test_each_call_makes_one_attempt_and_order_holds():
    with capture() as published:
        hook = openplatform.create_subscription(
            openplatform.create_app(name="Shop"), name="n", url=URL, ordered=True
        )
        openplatform.publish_many({"type": TYPE, "data": n, "client_id": hook.client_id} for n in (1, 2))

    assert [one.json()["data"] for one in published.deliver(lambda _: HttpResponse(status=503))] == [1]
    assert [one.headers["X-Zenith-Attempt"] for one in published.deliver(lambda _: 204)] == ["2", "1"]
    assert published.deliver(print) == []
    assert {one.state for one in Delivery.objects.all()} == {"succeeded"}


@pytest.mark.django_db
def test_a_batch_keeps_its_order_a_login_is_sent_and_a_status_may_be_an_enum():
    with capture() as published:
        login = {"type": "basic", "username": "u", "password": "p"}
        hook = openplatform.create_subscription(
            openplatform.create_app(name="Shop"), name="n", url=URL, auth=login
        )
        openplatform.publish_many(
            {"type": TYPE, "data": 1, "client_id": hook.client_id, "event_id": n} for n in "bca"
        )

    requests = published.deliver(lambda _: HTTPStatus.NOT_FOUND)

    assert [one.event_id for one in published.events] == list("bca")
    assert {one.headers["Authorization"] for one in requests} == {"Basic dTpw"}
    assert {one.state for one in Delivery.objects.all()} == {"failed"}
