"""How rows reach the database: as columns, under ids taken beforehand, and all or none."""

from datetime import UTC, datetime
from uuid import UUID

import pytest
from django.db import IntegrityError
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import Struct

from tests.engine.by_hand import REFUSED, Worker, make_endpoint, pass_time, publish
from webhooks.db.ids import take_ids
from webhooks.db.statements import Statement
from webhooks.engine import transitions
from webhooks.engine.publishing import Outgoing, new_event_id, store
from webhooks.engine.removal import remove_events
from webhooks.engine.sql import NewEvent
from webhooks.models import Delivery, Event, QueueEntry, Turn


class Row(Struct):
    number: int | None
    fraction: float
    flag: bool
    text: str | None
    blob: bytes
    moment: datetime | None
    uuid: UUID


ECHO = Statement(
    "SELECT r.number, r.fraction, r.flag, r.text, r.blob, replace(CAST(r.uuid AS text), '-', ''),"
    " r.moment = :moment",
    Row,
)
MOMENT = datetime(2027, 1, 2, 3, 4, 5, 678901, UTC)
ROWS = st.builds(
    Row,
    st.none() | st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False),
    st.booleans(),
    st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0")),
    st.binary(),
    st.sampled_from([None, MOMENT]),
    st.uuids(),
)


@pytest.mark.django_db
@given(st.lists(ROWS, max_size=5))
@example([Row(0, 1e-7, False, text, b"", None, UUID(int=0)) for text in ("NULL", "", '{"a,b"}\\\n', ":x $1")])
def test_a_batch_arrives_value_for_value_and_in_its_order(rows):
    assert ECHO(rows, moment=MOMENT) == [
        (row.number, row.fraction, row.flag, row.text, row.blob, row.uuid.hex, row.moment and True)
        for row in rows
    ]


@pytest.mark.django_db
def test_no_id_is_used_again_after_its_row_is_gone():
    route = make_endpoint()
    before, events = publish([route], 3), list(Event.objects.values_list("pk", flat=True))

    remove_events(events)

    assert publish([route])[0] > max(before)
    assert Event.objects.get().pk > max(events)


@pytest.mark.django_db
def test_ids_that_are_taken_lie_between_those_that_the_database_gives():
    def insert():
        return Event.objects.create(uuid=new_event_id(), created_at=MOMENT).pk

    before, [taken], after = insert(), take_ids({Event: 3}), insert()

    assert [before, *taken, after] == list(range(before, before + 5))


@pytest.mark.django_db
@pytest.mark.parametrize("at_once", [2, 5, 2000])
def test_a_batch_with_repeats_gives_each_new_event_its_own_deliveries(monkeypatch, at_once):
    monkeypatch.setattr(transitions, "ENQUEUE_BATCH", at_once)
    routes = [make_endpoint() for _ in range(3)]

    def outgoing(key, count):
        return Outgoing(NewEvent(new_event_id(), "type", "task:1", key, b"{}"), routes[:count])

    store([outgoing("old", 0)])
    stored = store(
        [outgoing(*one) for one in [("z", 1), ("old", 2), (None, 3), ("z", 2), ("a", 0), ("b", 2)]]
    )

    assert [one and len(one.delivery_ids) for one in stored] == [1, None, 3, None, 0, 2]
    expected = [
        (pk, one.event_id, route.endpoint_id)
        for one in filter(None, stored)
        for pk, route in zip(one.delivery_ids, routes, strict=False)
    ]
    for model in (Delivery, QueueEntry):
        assert list(model.objects.order_by("pk").values_list("pk", "event", "endpoint")) == expected
    assert len(Worker().claim_all()) == 6


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("at_once", [1, 2000])
def test_a_publish_whose_last_entry_is_refused_stores_nothing(monkeypatch, at_once):
    monkeypatch.setattr(transitions, "ENQUEUE_BATCH", at_once)
    route = make_endpoint()
    [first] = publish([route])
    QueueEntry.objects.update(delivery=first + 3)

    with pytest.raises(IntegrityError):
        publish([route], 3)

    assert [model.objects.count() for model in (Event, Delivery, QueueEntry, Turn)] == [1, 1, 1, 1]


@pytest.mark.django_db
def test_the_index_of_states_follows_every_transition():
    def states():
        found = [state for state in Delivery.State if Delivery.objects.filter(Delivery.in_state(state))]
        assert found == [Delivery.objects.get().state]
        return found

    worker = Worker()
    publish([make_endpoint()])
    assert states() == ["pending"]
    worker.finish(worker.claim(), REFUSED)
    assert states() == ["retrying"]
    transitions.fail_unsent(QueueEntry.objects.all(), reason="test")
    assert states() == ["failed"]
    transitions.retry(Delivery.objects.all())
    assert states() == ["pending"]
    while worker.finish(worker.claim(), REFUSED):
        pass_time(86_400)
    assert states() == ["failed"]
    transitions.retry(Delivery.objects.all())
    worker.finish(worker.claim())
    assert states() == ["succeeded"]
