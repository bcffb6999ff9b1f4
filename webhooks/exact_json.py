"""JSON whose numbers keep their digits: one that a float would change is a Decimal."""

from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec


def number(text: str) -> float | Decimal:
    try:
        return rounded if repr(rounded := float(text)) == text else Decimal(text)
    except InvalidOperation:
        raise ValueError("a number is out of range") from None


DECODER = msgspec.json.Decoder(float_hook=number)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_CONTAINER = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])


def dumps(value: Any) -> str:
    return _ENCODER.encode(value).decode()


def same(one: Any, other: Any) -> bool:
    """As `==`, except that true is not 1 and false is not 0."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and one == other


def children(raw: bytes | msgspec.Raw) -> dict[str, msgspec.Raw] | list[msgspec.Raw] | None:
    """Reads one level, and leaves the rest as bytes. None for what is no object or array."""
    try:
        return _CONTAINER.decode(raw)
    except msgspec.DecodeError:
        return None


def child(container: dict[str, msgspec.Raw] | list[msgspec.Raw] | None, step: str) -> msgspec.Raw | None:
    """By one step of a dotted path: a name, or an index from 0."""
    if isinstance(container, list):
        is_index = step.isascii() and step.isdecimal() and len(step) < 10
        return container[int(step)] if is_index and int(step) < len(container) else None
    return container.get(step) if container else None
