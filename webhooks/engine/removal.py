"""Deletes rows of the log, children first."""

from collections.abc import Iterable, Sequence

from webhooks.broker.waking import wake_on_commit
from webhooks.db.statements import Statement
from webhooks.db.transactions import engine_transaction
from webhooks.engine import order, turns
from webhooks.models import Event

_DELIVERIES_OF = Statement("SELECT id FROM webhooks_delivery WHERE event_id = ANY(:ids)")
_DELETE_ENTRIES = Statement(
    "DELETE FROM webhooks_queueentry WHERE delivery_id = ANY(:ids) RETURNING endpoint_id, order_key"
)
_DELETE_ATTEMPTS = Statement("DELETE FROM webhooks_attempt WHERE delivery_id = ANY(:ids)")
_DELETE_DELIVERIES = Statement("DELETE FROM webhooks_delivery WHERE id = ANY(:ids)")
_DELETE_EVENTS = Statement("DELETE FROM webhooks_event WHERE id = ANY(:ids)")


def hold_events(ids: Iterable[int]) -> set[int]:
    """Keeps retention off these events until the transaction ends, and returns those that still exist.

    Call it before queueing a delivery of an event that was stored earlier.
    """
    events = Event.objects.filter(pk__in=ids).select_for_update(no_key=True).order_by("pk")
    return set(events.values_list("pk", flat=True))


def remove_entries(ids: Sequence[int]) -> None:
    """Whatever they held back goes on."""
    if turns.add(order.release_next(_DELETE_ENTRIES(ids=list(ids)))):
        wake_on_commit()


def remove_deliveries(ids: Sequence[int]) -> None:
    with engine_transaction():
        # The entries go first: without them the fence lets no further attempt be written.
        remove_entries(ids)
        for delete in (_DELETE_ATTEMPTS, _DELETE_DELIVERIES):
            delete(ids=list(ids))


def remove_events(ids: Sequence[int]) -> None:
    with engine_transaction():
        remove_deliveries([pk for (pk,) in _DELIVERIES_OF(ids=list(ids))])
        _DELETE_EVENTS(ids=list(ids))
