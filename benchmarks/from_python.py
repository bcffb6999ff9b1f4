"""Publishing from one thread. It runs in `manage.py shell`, for `benchmarks.controls`."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from psycopg import RawCursor

import openplatform

CALLS, BATCH = 2000, 100


def main(client_id: str) -> None:
    event: dict[str, Any] = {"type": "order.created", "data": {"note": "x" * 1000}, "client_id": client_id}
    each = _seconds_each(lambda: openplatform.publish(**event), CALLS)
    print(f"publish: {1 / each:,.0f} events a second. In microseconds: {_parts(event)}")
    each = _seconds_each(lambda: openplatform.publish_many([event] * BATCH), CALLS // 10)
    print(f"publish_many of {BATCH}: {BATCH / each:,.0f} events a second")


def _seconds_each(call: Callable[[], object], times: int) -> float:
    call()
    began = time.monotonic()
    for _ in range(times):
        call()
    return (time.monotonic() - began) / times


def _parts(event: dict[str, Any]) -> str:
    spent: Counter[str] = Counter()
    execute = RawCursor.execute

    def timed(cursor: Any, statement: str, *args: Any, **options: Any) -> None:
        began = time.monotonic_ns()
        execute(cursor, statement, *args, **options)
        spent["the write" if "INSERT" in statement else "the reads"] += time.monotonic_ns() - began

    with patch.object(RawCursor, "execute", timed):
        each = _seconds_each(lambda: openplatform.publish(**event), CALLS)
    spent["the rest"] = round(each * 1e9 * CALLS) - spent.total()
    return ", ".join(f"{part} {nanoseconds / CALLS / 1000:,.0f}" for part, nanoseconds in spent.items())
