"""JSON values in a form that compares exactly, and finding them in a payload."""

from collections import defaultdict
from collections.abc import Iterable, Set
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from webhooks import exact_json

# A kind, a value, and 0. A bound has -1 or 1 there to lie just beside its value, or has only a kind.
Value = tuple[Any, ...]
# Values of two kinds are never equal, and no range holds both.
NULL, BOOLEAN, NUMBER, TEXT, OTHER = range(5)


class Found(NamedTuple):
    """What a path leads to: several values, or none, where it meets an array."""

    members: set[Value]
    in_order: list[Value]


def value_of(scalar: Any) -> Value:
    if scalar is None:
        return NULL, 0, 0
    if isinstance(scalar, bool):
        return BOOLEAN, scalar, 0
    if isinstance(scalar, str):
        return TEXT, scalar, 0
    return NUMBER, Decimal(repr(scalar) if isinstance(scalar, float) else scalar), 0


class _Step:
    def __init__(self) -> None:
        # Set where a path ends here.
        self.path = ""
        self.next: dict[str, _Step] = defaultdict(_Step)


class Reader:
    """Parses only what lies along its paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._root = _Step()
        for path in paths:
            step = self._root
            for name in path.split("."):
                step = step.next[name]
            step.path = path

    def read(self, data: bytes | msgspec.Raw) -> dict[str, Found]:
        """Leaves out the paths that are missing."""
        found: dict[str, set[Value]] = {}
        _collect({self._root}, data, found)
        return {path: Found(values, sorted(values)) for path, values in found.items()}


def _collect(
    steps: set[_Step],
    raw: bytes | msgspec.Raw,
    found: dict[str, set[Value]],
    inherited: Set[_Step] = frozenset(),
) -> None:
    """It takes all the steps that lead to `raw` at once, so that nothing is parsed twice.

    Those that are `inherited` lead to an array around it, and their numbers pick from that one alone.
    """
    opening = memoryview(raw)[:1]
    for step in steps:
        if step.path:
            values = found.setdefault(step.path, set())
            if opening != b"[":
                values.add(_read(raw))
    if opening != b"[" and not (opening == b"{" and any(step.next for step in steps)):
        return
    members = exact_json.children(raw)
    if isinstance(members, list):
        for index, element in enumerate(members):
            name = str(index)
            picked = {step.next[name] for step in steps - inherited if name in step.next}
            _collect(steps | picked, element, found, steps - picked)
    elif members:
        for name in {name for step in steps for name in members.keys() & step.next.keys()}:
            _collect({step.next[name] for step in steps if name in step.next}, members[name], found)


def _read(raw: bytes | msgspec.Raw) -> Value:
    opening = memoryview(raw)[0]
    try:
        if opening in b"-0123456789":
            return NUMBER, Decimal(bytes(raw).decode()), 0
        if opening in b'"tfn':
            return value_of(msgspec.json.decode(raw))
    except (msgspec.DecodeError, ArithmeticError):
        pass  # Half a character, or an exponent of twenty digits.
    return OTHER, 0, 0
