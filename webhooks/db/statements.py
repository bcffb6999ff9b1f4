"""Runs hand-written SQL on PostgreSQL and SQLite."""

import re
import types
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, get_args
from uuid import UUID

import msgspec
import psycopg
from django.conf import settings
from django.db import (
    DEFAULT_DB_ALIAS,
    connections,
)
from django.utils.functional import cached_property
from psycopg.types.array import ListBinaryDumper

from webhooks.db.times import for_orm

_PARAMETER = re.compile(r"(?<!:):(\w+)")
_ROWS = re.compile(r"(FROM|USING) rows")
_ROW_LOCK = re.compile(r"FOR NO KEY UPDATE( OF \w+)?( SKIP LOCKED)?")
_COLUMN_TYPES = {
    int: "bigint",
    float: "float8",
    bool: "boolean",
    str: "text",
    datetime: "timestamptz",
    UUID: "uuid",
    bytes: "bytea",
}


class Statement:
    """SQL with `:name` parameters, of which `x = ANY(:name)` takes a list.

    With a `row` type it works on a whole batch, whose fields it reads as `r.field` from `FROM rows`.
    PostgreSQL gets the batch as one JSON parameter, which costs a tenth of a parameter for each value.
    SQLite has no round trips to save, so it runs the statement for each row. A SELECT is run for each row
    on both, and leaves out `FROM rows`. A DELETE says `USING rows`.

    Join on a key with `key = ANY(ARRAY[x])`, which PostgreSQL can only do by looking each one up. Given
    `key = x` and a table that was empty when last vacuumed, it walks the whole table for each statement.
    """

    def __init__(self, text: str, row: type[msgspec.Struct] | None = None, *, replan: bool = False) -> None:
        """`replan` is for look-ups in growing tables outside `engine_transaction`, where a plan kept from
        when the table was small would read all of it."""
        self.text = text.strip()
        self.columns = {f.name: _plain(f.type) for f in msgspec.structs.fields(row)} if row else {}
        self.blobs = [name for name, kind in self.columns.items() if kind is bytes]
        self.replan = replan

    def __call__(self, rows: Sequence[msgspec.Struct] = (), /, **parameters: Any) -> list[Any]:
        if self.columns and not rows:
            return []
        connection = connections[DEFAULT_DB_ALIAS]
        connection.validate_no_broken_transaction()
        connection.ensure_connection()
        with connection.wrap_database_errors:
            if connection.vendor == "postgresql":
                return self._run_on_postgresql(connection.connection, rows, parameters)
            return self._run_on_sqlite(connection.connection, rows, parameters)

    def _run_on_postgresql(self, raw: Any, rows: Sequence[Any], parameters: dict[str, Any]) -> list[Any]:
        text, names = self._postgresql
        for name in self.blobs:
            parameters[name] = [getattr(row, name) for row in rows]
        if self.blobs:
            rows = [msgspec.structs.replace(row, **dict.fromkeys(self.blobs)) for row in rows]
        if rows:
            parameters["rows"] = msgspec.json.encode(rows).decode()
        with psycopg.RawCursor(raw) as cursor:
            if self.blobs:
                # A list would otherwise go as text, with its bytes in hex.
                cursor.adapters.register_dumper(list, ListBinaryDumper)
            cursor.execute(text, [parameters[name] for name in names], prepare=not self.replan, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    @cached_property
    def _postgresql(self) -> tuple[str, list[str]]:
        text = self.text
        if self.columns:
            plain = [name for name in self.columns if name not in self.blobs]
            typed = ", ".join(f"{name} {_COLUMN_TYPES[self.columns[name]]}" for name in plain)
            sources = [f"jsonb_to_recordset(:rows) AS ({typed})"]
            sources += [f"unnest(:{name}::bytea[])" for name in self.blobs]
            batch = f"ROWS FROM ({', '.join(sources)}) AS r({', '.join(plain + self.blobs)})"
            if text.startswith("SELECT"):
                text = f"SELECT found.* FROM rows, LATERAL ({text}) AS found"
            text = _ROWS.sub(rf"\1 {batch}", text)
        names = list(dict.fromkeys(_PARAMETER.findall(text)))
        return _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", text), names

    def _run_on_sqlite(self, raw: Any, rows: Sequence[Any], parameters: dict[str, Any]) -> list[Any]:
        shared = {name: _for_sqlite(value) for name, value in parameters.items()}
        adapted = [name for name, kind in self.columns.items() if kind in (datetime, UUID)]
        found = []
        for values in map(msgspec.structs.asdict, rows) if rows else [{}]:
            for name in adapted:
                values[name] = _for_sqlite(values[name])
            found += raw.execute(self._sqlite, shared | values).fetchall()
        return found

    @cached_property
    def _sqlite(self) -> str:
        text = re.sub(r"\br\.(\w+)", r":\1", _ROW_LOCK.sub("", _ROWS.sub("", self.text)))
        text = re.sub(r"ANY\(ARRAY\[([^]]+)\]\)", r"\1", text)
        text = re.sub(r"= ANY\((:\w+)\)", r"IN (SELECT value FROM json_each(\1))", text)
        return text.replace("::jsonb", "").replace("greatest(", "max(").replace("least(", "min(")


def _plain(annotation: Any) -> type:
    return get_args(annotation)[0] if isinstance(annotation, types.UnionType) else annotation


def _for_sqlite(value: Any) -> Any:
    """As Django stores them."""
    if isinstance(value, datetime):
        return str((value.astimezone(UTC) if settings.USE_TZ else for_orm(value)).replace(tzinfo=None))
    if isinstance(value, UUID):
        return value.hex
    return msgspec.json.encode(value).decode() if isinstance(value, list) else value
