"""Payload filters: dotted paths into `data`, each with the values that it allows."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Generic, TypeVar

import msgspec

from webhooks import validation
from webhooks.errors import Invalid

MAX_PATHS = 20
MAX_VALUES = 1000

T = TypeVar("T")
PathTree = dict[str, "PathTree"]

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SCALAR = msgspec.json.Decoder(float_hook=Decimal)


def checked_filter(conditions: Any) -> dict[str, Any]:
    if conditions is None:
        return {}
    if not isinstance(conditions, dict) or len(conditions) > MAX_PATHS:
        raise Invalid(
            "filter", f'must be an object of up to {MAX_PATHS} paths, as in {{"order.status": "paid"}}'
        )
    conditions = validation.json_value(validation.mapping(conditions))
    for path, allowed in conditions.items():
        if len(path) > 256 or not all(path.split(".")):
            raise Invalid("filter", f"{path[:256]!r} is not a dotted path of up to 256 characters")
        values = _listed(allowed)
        if not 1 <= len(values) <= MAX_VALUES or any(isinstance(value, dict | list) for value in values):
            raise Invalid(
                "filter",
                f"{path} needs a string, number, boolean or null, or a list of 1 to {MAX_VALUES} such",
            )
    return conditions


class FilterIndex(Generic[T]):
    """Finds the filters that an event passes, at a cost that doesn't grow with those that it fails."""

    def __init__(self, filters: Sequence[tuple[dict[str, Any], T]]) -> None:
        compiled = [
            ({path: set(map(_comparable, _listed(allowed))) for path, allowed in conditions.items()}, owner)
            for conditions, owner in filters
        ]
        variety: dict[str, set[Hashable]] = defaultdict(set)
        for conditions, _ in compiled:
            for path, values in conditions.items():
                variety[path] |= values

        self._paths: PathTree = {}
        for path in variety:
            branch = self._paths
            for step in path.split("."):
                branch = branch.setdefault(step, {})

        # Each filter is filed under the one of its paths that tells the filters apart best.
        self._by_value = defaultdict(list)
        for conditions, owner in compiled:
            path = max(conditions, key=lambda path: len(variety[path]))
            for value in conditions[path]:
                self._by_value[path, value].append((conditions, owner))

    def passed_by(self, data: bytes | msgspec.Raw) -> list[T]:
        found = dict(_values_at(self._paths, data))
        return [
            owner
            for path_and_value in found.items()
            for conditions, owner in self._by_value.get(path_and_value, ())
            if all(found.get(path) in values for path, values in conditions.items())
        ]


def _values_at(
    paths: PathTree, data: bytes | msgspec.Raw, prefix: str = ""
) -> Iterator[tuple[str, Hashable]]:
    """Parses only the objects along the paths."""
    try:
        members = _MEMBERS.decode(data)
    except msgspec.DecodeError:
        return
    for name in members.keys() & paths.keys():
        raw = members[name]
        if memoryview(raw)[0] not in b"{[":
            try:
                yield prefix + name, _comparable(_SCALAR.decode(raw))
            except (msgspec.DecodeError, ArithmeticError):
                continue
        elif paths[name]:
            yield from _values_at(paths[name], raw, f"{prefix}{name}.")


def _listed(allowed: Any) -> list[Any]:
    return allowed if isinstance(allowed, list) else [allowed]


def _comparable(value: Any) -> Hashable:
    """Equal for equal JSON values: 1 and 1.0 are, while 1 and true are not, as they are in Python."""
    return isinstance(value, bool), Decimal(repr(value)) if isinstance(value, float) else value
