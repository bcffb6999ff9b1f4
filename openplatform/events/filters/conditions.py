"""What a filter means."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from openplatform.events.filters.rule import OR, is_plain
from openplatform.events.filters.values import NULL, OTHER, TEXT, Found, Value, value_of

Payload = Mapping[str, Found]

LOWEST, HIGHEST = (NULL,), (OTHER + 1,)
_LAST_CHARACTER = "\U0010ffff"


class OneOf(NamedTuple):
    path: str
    allowed: frozenset[Value]

    def holds(self, payload: Payload) -> bool:
        return self.path in payload and not self.allowed.isdisjoint(payload[self.path].members)


class Exists(NamedTuple):
    path: str
    wanted: bool

    def holds(self, payload: Payload) -> bool:
        return (self.path in payload) is self.wanted


class Range(NamedTuple):
    """One and the same value has to lie within both bounds, and be none of those excluded."""

    path: str
    low: Value
    high: Value
    excluded: frozenset[Value]

    def holds(self, payload: Payload) -> bool:
        values = payload[self.path].in_order if self.path in payload else []
        start = bisect_left(values, self.low)
        nearest = values[start : start + len(self.excluded) + 1]
        return any(value <= self.high and value not in self.excluded for value in nearest)


class AnyOf(NamedTuple):
    branches: tuple["Filter", ...]

    def holds(self, payload: Payload) -> bool:
        return any(passes(branch, payload) for branch in self.branches)


Simple = OneOf | Exists | Range
Filter = tuple[Simple | AnyOf, ...]


def passes(conditions: Filter, payload: Payload) -> bool:
    return all(condition.holds(payload) for condition in conditions)


def compiled(stored: Mapping[str, Any]) -> Filter:
    return tuple(_condition(path, wanted) for path, wanted in stored.items())


def simple_ones(conditions: Filter) -> Iterator[Simple]:
    for condition in conditions:
        if isinstance(condition, AnyOf):
            for branch in condition.branches:
                yield from simple_ones(branch)
        else:
            yield condition


def _condition(path: str, wanted: Any) -> Simple | AnyOf:
    if is_plain(wanted):
        return OneOf(path, _values(wanted))
    if path == OR:
        return AnyOf(tuple(map(compiled, wanted)))
    if wanted.keys() == {"$exists"}:
        return Exists(path, wanted["$exists"])
    bounds = [_bounds(operator, operand) for operator, operand in wanted.items()]
    excluded = _values(wanted.get("$ne", []))
    return Range(path, max(low for low, _ in bounds), min(high for _, high in bounds), excluded)


def _values(wanted: Any) -> frozenset[Value]:
    return frozenset(map(value_of, wanted if isinstance(wanted, list) else [wanted]))


def _bounds(operator: str, operand: Any) -> tuple[Value, Value]:
    if operator in ("$ne", "$exists"):
        return LOWEST, HIGHEST
    kind, value, _ = value_of(operand)
    if operator == "$prefix":
        stem = value.rstrip(_LAST_CHARACTER)
        return (TEXT, value, 0), (TEXT, stem[:-1] + chr(ord(stem[-1]) + 1), -1) if stem else (TEXT + 1,)
    edge = {"$gt": 1, "$lt": -1}.get(operator, 0)
    return ((kind, value, edge), (kind + 1,)) if operator.startswith("$g") else ((kind,), (kind, value, edge))
