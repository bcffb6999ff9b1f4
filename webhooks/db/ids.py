"""Primary keys that are taken before their rows are written, so that rows which refer to each other can be
written together."""

from collections.abc import Mapping

from django.db.models import Model
from msgspec import Struct

from webhooks.db.connections import on_postgresql
from webhooks.db.statements import Statement


class _Wanted(Struct):
    table_name: str
    amount: int


_FROM_SEQUENCES = Statement(
    """
    SELECT ARRAY(SELECT nextval(name) FROM generate_series(1, r.amount))
    FROM CAST(pg_get_serial_sequence(r.table_name, 'id') AS regclass) AS name
    """,
    _Wanted,
)
# SQLite adds a table's row there with its first insert.
_ADD_COUNTERS = Statement(
    """
    INSERT INTO sqlite_sequence (name, seq) SELECT r.table_name, 0
    WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = r.table_name)
    """,
    _Wanted,
)
_RAISE_COUNTERS = Statement(
    "UPDATE sqlite_sequence SET seq = seq + r.amount WHERE name = r.table_name RETURNING seq - r.amount, seq",
    _Wanted,
)


def take_ids(amounts: Mapping[type[Model], int]) -> list[list[int]]:
    """For each model, that many. They rise, and are above all that were taken before."""
    wanted = [_Wanted(model._meta.db_table, amount) for model, amount in amounts.items()]
    if on_postgresql():
        return [ids for (ids,) in _FROM_SEQUENCES(wanted)]
    _ADD_COUNTERS(wanted)
    return [list(range(before + 1, last + 1)) for before, last in _RAISE_COUNTERS(wanted)]
