"""Runs hand-written SQL on PostgreSQL and SQLite."""

import re
import types
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple, get_args
from uuid import UUID

import msgspec
import psycopg
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.functional import cached_property
from psycopg.types.array import ListBinaryDumper

from webhooks.db.times import for_orm

_PARAMETER = re.compile(r"(?<!:):(\w+)")
_FIELD = re.compile(r"\br\.(\w+)")
_ROWS = re.compile(r"(FROM|USING) rows")
_ROW_LOCK = re.compile(r"FOR NO KEY UPDATE( OF \w+)?( SKIP LOCKED)?")
# How PostgreSQL gets each kind of column from its parameter.
_UNPACK = {
    int: "unnest(:{}::bigint[])",
    float: "unnest(:{}::float8[])",
    bool: "unnest(:{}::boolean[])",
    datetime: "unnest(:{}::timestamptz[])",
    UUID: "unnest(:{}::uuid[])",
    bytes: "unnest(:{}::bytea[])",
    str: "json_array_elements_text(:{})",
}
# The planner takes this for a hundred rows. If it knew a batch to be smaller, it would plan each one anew.
_SIZE_HINT = "json_array_elements_text('[]')"


class Statement:
    """SQL with `:name` parameters, of which `x = ANY(:name)` takes a list.

    With a `row` type it works on a whole batch, whose fields it reads as `r.field` from `FROM rows`.
    PostgreSQL gets a parameter for each column, which costs a fraction of one for each value, or of records.
    SQLite has no round trips to save, so it runs the statement for each row. A SELECT is run for each row
    on both, and leaves out `FROM rows`. A DELETE says `USING rows`.

    Join on a key with `key = ANY(ARRAY[x])`, which PostgreSQL can only do by looking each one up. Given
    `key = x` and a table that was empty when last vacuumed, it walks the whole table for each statement.
    """

    def __init__(self, text: str, row: type[msgspec.Struct] | None = None, *, replan: bool = False) -> None:
        """`replan` is for look-ups in growing tables outside `engine_transaction`, where a plan kept from
        when the table was small would read all of it."""
        self.text = text.strip()
        kinds = {field.name: _plain(field.type) for field in msgspec.structs.fields(row)} if row else {}
        self.columns = {name: kinds[name] for name in _FIELD.findall(text)}
        self.replan = replan

    def __call__(self, rows: Sequence[msgspec.Struct] = (), /, **parameters: Any) -> list[Any]:
        return together(Call(self, rows, parameters))

    def given(self, rows: Sequence[msgspec.Struct] = (), /, **parameters: Any) -> "Call":
        """For `together`."""
        return Call(self, rows, parameters)

    @cached_property
    def for_postgresql(self) -> tuple[str, list[str]]:
        """Its text, and the names of its parameters in their order. A column's is `r_` and its own."""
        text = self.text
        if self.columns:
            unpacked = [_UNPACK[kind].format(f"r_{name}") for name, kind in self.columns.items()]
            batch = f"(SELECT {', '.join(unpacked)}, {_SIZE_HINT}) AS r({', '.join(self.columns)})"
            if text.startswith("SELECT"):
                text = f"SELECT found.* FROM rows, LATERAL ({text}) AS found"
            text = _ROWS.sub(rf"\1 {batch}", text)
        return text, list(dict.fromkeys(_PARAMETER.findall(text)))

    @cached_property
    def for_sqlite(self) -> str:
        text = _FIELD.sub(r":\1", _ROW_LOCK.sub("", _ROWS.sub("", self.text)))
        text = re.sub(r"ANY\(ARRAY\[([^]]+)\]\)", r"\1", text)
        text = re.sub(r"= ANY\((:\w+)\)", r"IN (SELECT value FROM json_each(\1))", text)
        return text.replace("::jsonb", "").replace("greatest(", "max(").replace("least(", "min(")


class Call(NamedTuple):
    statement: Statement
    rows: Sequence[msgspec.Struct]
    parameters: dict[str, Any]


def together(*calls: Call) -> list[Any]:
    """Runs writes in one round trip, and returns the rows of the one that has any, which goes last.

    PostgreSQL gets them as one statement, so none sees what another writes, and no two may touch one row.
    """
    needed = [call for call in calls if call.rows or not call.statement.columns]
    if not needed:
        return []
    connection = connections[DEFAULT_DB_ALIAS]
    connection.validate_no_broken_transaction()
    if connection.connection is None:
        connection.ensure_connection()
    with connection.wrap_database_errors:
        if connection.vendor == "postgresql":
            return _run_on_postgresql(connection.connection, needed)
        return [row for call in needed for row in _run_on_sqlite(connection.connection, call)]


@cache
def as_one(*statements: Statement) -> str:
    """For PostgreSQL, with numbered parameters."""
    texts, numbers = [], count(1)
    for statement in statements:
        text, names = statement.for_postgresql
        places = {name: f"${next(numbers)}" for name in names}
        texts.append(_PARAMETER.sub(lambda match, places=places: places[match[1]], text))  # type: ignore[misc]
    *others, last = texts
    steps = ", ".join(f"step{number} AS ({text})" for number, text in enumerate(others))
    return f"WITH {steps} {last}" if others else last


def _run_on_postgresql(raw: Any, calls: Sequence[Call]) -> list[Any]:
    statements = [call.statement for call in calls]
    values: list[Any] = []
    for statement, rows, parameters in calls:
        columns = {f"r_{name}": _packed(rows, name, kind) for name, kind in statement.columns.items()}
        values += map((parameters | columns).__getitem__, statement.for_postgresql[1])
    with psycopg.RawCursor(raw) as cursor:
        if any(bytes in statement.columns.values() for statement in statements):
            # A list would otherwise go as text, with its bytes in hex.
            cursor.adapters.register_dumper(list, ListBinaryDumper)
        replan = any(statement.replan for statement in statements)
        cursor.execute(as_one(*statements), values, prepare=not replan, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []


def _packed(rows: Sequence[msgspec.Struct], name: str, kind: type) -> Any:
    column = list(map(attrgetter(name), rows))
    if kind is bytes:
        return column
    text = msgspec.json.encode(column).decode()
    # Without strings that need escapes, JSON's arrays differ from PostgreSQL's only in their brackets.
    return text if kind is str else f"{{{text[1:-1]}}}"


def _run_on_sqlite(raw: Any, call: Call) -> list[Any]:
    statement, rows, parameters = call
    shared = {name: _for_sqlite(value) for name, value in parameters.items()}
    adapted = [name for name, kind in statement.columns.items() if kind in (datetime, UUID)]
    found = []
    for values in map(msgspec.structs.asdict, rows) if rows else [{}]:
        for name in adapted:
            values[name] = _for_sqlite(values[name])
        found += raw.execute(statement.for_sqlite, shared | values).fetchall()
    return found


def _plain(annotation: Any) -> type:
    return get_args(annotation)[0] if isinstance(annotation, types.UnionType) else annotation


def _for_sqlite(value: Any) -> Any:
    """As Django stores them."""
    if isinstance(value, datetime):
        return str((value.astimezone(UTC) if settings.USE_TZ else for_orm(value)).replace(tzinfo=None))
    if isinstance(value, UUID):
        return value.hex
    return msgspec.json.encode(value).decode() if isinstance(value, list) else value
