"""Finds entries that nothing would ever send: ready without a turn, or held behind nothing.

The engine leaves none, but an operator's SQL or a race with a delete could. Each sweep checks one page.
"""

from django.db.models import Exists, OuterRef

from webhooks.broker.waking import wake
from webhooks.db.statements import Statement
from webhooks.db.transactions import engine_transaction
from webhooks.engine import order, turns
from webhooks.engine.sql import Key
from webhooks.models import Bookmark, Queue, QueueEntry, Turn

PAGE = 200

_READY_WITHOUT_A_TURN = Statement(
    """
    SELECT queue_id, position FROM (
        SELECT queue_id, position FROM webhooks_queueentry WHERE state = 'ready' AND queue_id = r.id
        ORDER BY position LIMIT 1
    ) AS first WHERE NOT EXISTS (
        SELECT 1 FROM webhooks_turn AS t WHERE t.queue_id = r.id AND t.position <= first.position
    )
    """,
    Key,
)


def find_strays() -> bool:
    with engine_transaction(durable=False):
        found = turns.add([*_ready_without_a_turn(), *_held_behind_nothing()])
    if found:
        wake()
    return False


def _ready_without_a_turn() -> list[tuple[int, int]]:
    after = _position("stray queues")
    page = list(
        Queue.objects.filter(pk__gt=after).order_by("pk").values_list("pk", "closed_at", "pulled")[:PAGE]
    )
    last = page[-1][0] if len(page) == PAGE else 0
    _move("stray queues", after, last)
    orphans = Turn.objects.filter(queue_id__gt=after, queue_id__lte=last or turns.END)
    orphans.exclude(Exists(Queue.objects.filter(pk=OuterRef("queue_id")))).delete()
    return _READY_WITHOUT_A_TURN([Key(pk) for pk, closed_at, pulled in page if not (closed_at or pulled)])


def _held_behind_nothing() -> list[tuple[int, int]]:
    after = _position("stray entries")
    entries = QueueEntry.objects.filter(pk__gt=after).order_by("pk")
    page = list(entries.values_list("pk", "state", "endpoint_id", "order_key")[: 10 * PAGE])
    _move("stray entries", after, page[-1][0] if len(page) == 10 * PAGE else 0)
    return order.release_next((row[2], row[3]) for row in page if row[1] == QueueEntry.State.HELD)


def _position(name: str) -> int:
    return Bookmark.objects.get_or_create(name=name)[0].position


def _move(name: str, old: int, new: int) -> None:
    if new != old:
        Bookmark.objects.filter(name=name).update(position=new)
