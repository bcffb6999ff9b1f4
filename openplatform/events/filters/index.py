"""Finds the filters that an event passes, at a cost that doesn't grow with those that it fails.

Each filter is filed under conditions of which one must hold if it does. Only the filters that are found
there are checked in full.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from openplatform.events.filters.conditions import (
    AnyOf,
    Exists,
    Filter,
    OneOf,
    Range,
    Simple,
    compiled,
    passes,
    simple_ones,
)
from openplatform.events.filters.values import Reader, Value

T = TypeVar("T")


class FilterIndex(Generic[T]):
    def __init__(self, filters: Sequence[tuple[dict[str, Any], T]]) -> None:
        owners = defaultdict(list)
        for stored, owner in filters:
            owners[compiled(stored)].append(owner)
        self._filters = list(owners.items())
        everything = [one for conditions in owners for one in simple_ones(conditions)]
        self._reader = Reader({one.path for one in everything})
        crowding = Counter(place for one in everything for place in _places(one))

        # Each holds filters by their numbers.
        self._by_value: dict[tuple[str, Value], list[int]] = defaultdict(list)
        self._if_present: dict[str, list[int]] = defaultdict(list)
        self._if_missing: dict[str, list[int]] = defaultdict(list)
        ranges = defaultdict(list)
        for number, conditions in enumerate(owners):
            for one in _least_crowded(conditions, crowding)[1]:
                if isinstance(one, OneOf):
                    for value in one.allowed:
                        self._by_value[one.path, value].append(number)
                elif isinstance(one, Exists):
                    (self._if_present if one.wanted else self._if_missing)[one.path].append(number)
                else:
                    ranges[one.path].append((one.low, one.high, number))
        self._by_range = {path: _Ranges(sorted(its)) for path, its in ranges.items()}

    def passed_by(self, data: bytes | msgspec.Raw) -> list[T]:
        payload = self._reader.read(data)
        numbers: set[int] = set()
        for path, found in payload.items():
            numbers.update(self._if_present.get(path, ()))
            for value in found.members:
                numbers.update(self._by_value.get((path, value), ()))
            if path in self._by_range:
                numbers.update(self._by_range[path].holding_any(found.in_order))
        for path in self._if_missing.keys() - payload.keys():
            numbers.update(self._if_missing[path])
        candidates = (self._filters[number] for number in sorted(numbers))
        return [owner for conditions, owners in candidates if passes(conditions, payload) for owner in owners]


def _least_crowded(conditions: Filter, crowding: Counter[Hashable]) -> tuple[float, list[Simple]]:
    """Where to file it, after how many filters might be found there."""
    choices: list[tuple[float, list[Simple]]] = []
    for condition in conditions:
        if isinstance(condition, AnyOf):
            branches = [_least_crowded(branch, crowding) for branch in condition.branches]
            choices.append((sum(crowd for crowd, _ in branches), [one for _, its in branches for one in its]))
        else:
            crowd = max(crowding[place] for place in _places(condition))
            # Of the ranges with an open end, only some hold.
            choices.append((crowd / 2 if isinstance(condition, Range) else crowd, [condition]))
    return min(choices, key=lambda choice: choice[0])


def _places(condition: Simple) -> list[Hashable]:
    """Conditions that share one tend to hold together. So do all of a path's ranges with an open end."""
    if isinstance(condition, OneOf):
        return [(condition.path, value) for value in condition.allowed]
    is_narrow = isinstance(condition, Range) and len(condition.low) > 1 and len(condition.high) > 1
    return [condition if is_narrow else condition.path]


class _Ranges:
    """An interval tree, of ranges in the order of their lower bounds."""

    def __init__(self, ranges: Sequence[tuple[Value, Value, int]]) -> None:
        middle = len(ranges) // 2
        self._low, self._high, self._number = ranges[middle]
        self._span = ranges[0][0], max(high for _, high, _ in ranges)
        self._sides = [_Ranges(side) for side in (ranges[:middle], ranges[middle + 1 :]) if side]

    def holding_any(self, values: Sequence[Value]) -> Iterator[int]:
        if _any_within(values, *self._span):
            if _any_within(values, self._low, self._high):
                yield self._number
            for side in self._sides:
                yield from side.holding_any(values)


def _any_within(values: Sequence[Value], low: Value, high: Value) -> bool:
    first = bisect_left(values, low)
    return first < len(values) and values[first] <= high
