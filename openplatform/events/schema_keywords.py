"""jsonschema's validators, changed so that no schema or data can make a check run without end.

Patterns run on RE2, which never backtracks. `uniqueItems` hashes where the library compares every pair.
Whatever else is slow, such as references that branch at every level, runs out of its budget.
"""

import math
import re
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import re2
from jsonschema import ValidationError
from jsonschema.validators import extend

STEPS_BETWEEN_PAUSES = 500
SPARE_FRAMES = 150

_RE2_OPTIONS = re2.Options()
_RE2_OPTIONS.log_errors = False
_RE2_OPTIONS.never_capture = True
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|.)")

Errors = Iterator[ValidationError]


class TooCostly(ValueError):
    pass


class _Budget:
    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._steps = 0
        self._since = time.thread_time()

    def step(self) -> None:
        if time.thread_time() - self._since > self._left:
            raise TooCostly("checking takes too long; look for alternatives or references that multiply")
        self._steps += 1
        if self._steps % STEPS_BETWEEN_PAUSES == 0:
            self._left -= time.thread_time() - self._since
            # The embedded service's deliveries share this thread.
            time.sleep(0)
            self._since = time.thread_time()
        # A RecursionError inside the library's Rust parts would come out as a panic.
        try:
            sys._getframe(sys.getrecursionlimit() - SPARE_FRAMES)
        except ValueError:
            return
        raise TooCostly("checking goes too deep; look for a $ref that leads back to itself")


_budget: ContextVar[_Budget] = ContextVar("schema_budget")


@contextmanager
def budget(cpu_seconds: float) -> Iterator[None]:
    """A bounded validator runs only inside this, and raises TooCostly once it is spent."""
    token = _budget.set(_Budget(cpu_seconds))
    try:
        yield
    finally:
        _budget.reset(token)


@cache
def bounded(dialect: Any) -> Any:
    ours: dict[str, Callable[..., Errors]] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    }
    return extend(dialect, {name: _metered(ours.get(name, own)) for name, own in dialect.VALIDATORS.items()})


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    in_re2_syntax = _ESCAPE.sub(lambda escape: rf"\x{{{escape[1]}}}" if escape[1] else escape[0], pattern)
    try:
        return re2.compile(in_re2_syntax, _RE2_OPTIONS)
    except re2.error as error:
        raise ValueError(
            f"the pattern {pattern[:80]!r} is not valid in RE2, which has no look-around or back-references "
            f"({error.args[0].decode(errors='replace')})"
        ) from None


def _metered(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any) -> Any:
        _budget.get().step()
        return keyword(*arguments)

    return check


def _matches(pattern: str, text: str) -> bool:
    _budget.get().step()
    return compiled(pattern).search(text) is not None


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, schema: Any) -> Errors:
    for name in instance if isinstance(instance, dict) else ():
        for pattern, inner in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(instance[name], inner, path=name, schema_path=pattern)


def _additional_properties(validator: Any, inner: Any, instance: Any, schema: Any) -> Errors:
    named, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    for name in instance if isinstance(instance, dict) else ():
        if name in named or any(_matches(pattern, name) for pattern in patterns):
            continue
        if inner is False:
            yield ValidationError("is not an allowed property", path=[name])
        else:
            yield from validator.descend(instance[name], inner, path=name)


def _unique_items(validator: Any, required: bool, instance: Any, schema: Any) -> Errors:
    if required and isinstance(instance, list) and len(set(map(_frozen, instance))) < len(instance):
        yield ValidationError("has items that are not unique")


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    # As text, since numbers can be chosen so that all their hashes collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _multiple_of(validator: Any, divisor: float, instance: Any, schema: Any) -> Errors:
    """In decimal: divided as floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and (
        abs(instance) == math.inf or Fraction(repr(instance)) % Fraction(repr(divisor))
    ):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")
