"""Checks an event's data against the JSON Schema of its type.

The checks run in child processes. Native code can't be interrupted, and no rule on schemas bounds it: long
repeats in a pattern, nested alternatives and chains of references can take any time, memory or stack.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
from functools import cache, lru_cache
from pathlib import Path
from queue import LifoQueue
from typing import Any

from openplatform.models import EventType
from webhooks import validation
from webhooks.errors import Invalid

# With two, one slow check delays no other. The second starts only when checks overlap.
CHECKERS = 2

_COMMAND = (sys.executable, "-P", Path(__file__).with_name("schema_checker.py"))
_LIMITS: dict[int, str] = {
    signal.SIGPROF: "takes too long",
    signal.SIGABRT: "takes too much memory",
    signal.SIGSEGV: "goes too deep",
}


def checked_schema(given: Any) -> Any:
    if not isinstance(given, dict | bool):
        raise Invalid("schema", "must be a JSON Schema object")
    schema = validation.apply(validation.json_value, given, "schema")
    if fault := find_fault(json.dumps(schema), None):
        raise Invalid("schema", fault[1], path=fault[0])
    return schema


def check_data(code: str, schema_version: int, data: bytes) -> None:
    if fault := find_fault(_stored_schema(code, schema_version), data):
        raise Invalid("data", f"{fault[1]} (the schema of {code})", path=fault[0])


@lru_cache(maxsize=1024)
def _stored_schema(code: str, schema_version: int) -> str:
    schema = EventType.objects.filter(code=code).values_list("schema", flat=True).first()
    return json.dumps(True if schema is None else schema)


def find_fault(schema: str, data: bytes | None) -> tuple[str, str] | None:
    idle = _idle_checkers(os.getpid())
    checker = idle.get()
    try:
        if checker is None or checker.poll() is not None:
            # In its own session, it is spared a Ctrl-C that its parent takes time over.
            checker = subprocess.Popen(
                _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        return _ask(checker, schema, data)
    finally:
        idle.put(checker)


def _ask(checker: Any, schema: str, data: bytes | None) -> tuple[str, str] | None:
    try:
        pickle.dump((schema, data), checker.stdin)
        checker.stdin.flush()
        return pickle.load(checker.stdout)
    except BaseException as error:
        # Also when the caller is interrupted, or the next one would read this answer.
        checker.kill()
        checker.wait()
        if isinstance(error, EOFError) and (limit := _LIMITS.get(-checker.returncode)):
            return "", f"checking {limit}; look for alternatives, references or repeats that multiply"
        raise


@cache
def _idle_checkers(process_id: int) -> LifoQueue[Any]:
    """By process, since a forked one must not share its parent's pipes. None is a checker not yet started."""
    idle: LifoQueue[Any] = LifoQueue()
    for _ in range(CHECKERS):
        idle.put(None)
    return idle
