"""The parts that rules are made of.

A rule takes whatever a caller gave, and returns it as it is to be stored or raises ValueError with the cause.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import msgspec
from django.conf import settings
from msgspec import UNSET, UnsetType

from webhooks import exact_json, json_input
from webhooks.access import as_client_id
from webhooks.db.connections import release_connection
from webhooks.db.times import aware, for_orm
from webhooks.errors import Invalid, Missing
from webhooks.time_input import read_time
from webhooks.transport.guard import check_url
from webhooks.transport.urls import clean_url
from webhooks.wording import camel_case

T = TypeVar("T")
Rule = Callable[[Any], Any]
# An argument that may be left out, which is not the same as None.
Omittable: TypeAlias = T | UnsetType

MAX_ID = 2**63 - 1
LONGEST_NAME = 200
SECRET_LENGTHS = range(16, 257)


def checked(rules: Mapping[str, Rule], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, each passed through its rule. A function begins by handing it its `locals()`."""
    return {name: apply(rules[name], value, name) for name, value in arguments.items() if value is not UNSET}


def apply(rule: Rule, value: Any, field: str, *, path: str = "") -> Any:
    with naming(field, path=path):
        return rule(value)


@contextmanager
def naming(field: str, *, path: str = "", prefix: str = "") -> Iterator[None]:
    """Turns a ValueError into a refusal that names the field."""
    try:
        yield
    except Invalid as refusal:
        refusal.field, refusal.path = field, path + refusal.path
        raise
    except ValueError as error:
        raise Invalid(field, f"{prefix}{error}", path=path) from None


def nullable(rule: Rule) -> Rule:
    return lambda value: None if value is None else rule(value)


def string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be a string")
    json_input.check_text(value, name="text")
    return value


def text(longest: int, *, may_be_blank: bool = False) -> Rule:
    """Without the spaces around it."""

    def rule(value: Any) -> str:
        trimmed = string(value).strip()
        if not (trimmed or may_be_blank):
            raise ValueError("must not be blank")
        if len(trimmed) > longest:
            raise ValueError(f"must be at most {longest:,} characters long")
        return trimmed

    return rule


def integer(least: int, most: int, *, note: str = "") -> Rule:
    def rule(value: Any) -> int:
        if not isinstance(value, int) or isinstance(value, bool):
            raise ValueError("must be an integer")
        if not least <= value <= most:
            raise ValueError(f"must be from {least:,} to {most:,}{note}")
        return int(value)

    return rule


def boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def one_of(choices: Sequence[str]) -> Rule:
    def rule(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return choices[choices.index(value)]

    return rule


def list_of(item: Rule, most: int) -> Rule:
    """Takes any collection, and drops repeats."""

    def rule(value: Any) -> list[Any]:
        if not isinstance(value, Iterable) or isinstance(value, str | bytes | bytearray | Mapping):
            raise ValueError("must be a list")
        if len(items := list(islice(value, most + 1))) > most:
            raise ValueError(f"must hold at most {most:,} items")
        return list(dict.fromkeys(apply(item, one, "", path=f"[{n}]") for n, one in enumerate(items)))

    return rule


def object_of(members: Mapping[str, Rule], *, required: Sequence[str] = ()) -> Rule:
    """A member may be named as in the REST API too, and comes back in snake_case."""

    def rule(value: Any) -> dict[str, Any]:
        known = {camel_case(name): name for name in members} | {name: name for name in members}
        for name in mapping(value):
            if name not in known:
                why = json_input.why_unknown(name, map(camel_case, members))
                raise Invalid("", why, path=f".{name[:100]}")
        taken = {
            known[name]: apply(members[known[name]], one, "", path=f".{name}") for name, one in value.items()
        }
        if len(taken) < len(value):
            raise ValueError("names a member twice, in two spellings")
        for name in required:
            if taken.get(name) is None:
                raise Missing("", "needs {}", mentions=[name])
        return taken

    return rule


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise ValueError("must be an object")
    return {string(name): one for name, one in value.items()}


def json_value(value: Any) -> Any:
    """A copy, as it will be read back."""
    return _check_json(value, default=_as_float)


def _check_json(value: Any, *, default: Callable[[Any], Any]) -> Any:
    try:
        written = json.dumps(value, allow_nan=False, default=default)
    except TypeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise json_input.too_deep("JSON") from None
    json_input.check_depth(written.encode(), name="JSON")
    copy = json.loads(written)
    json_input.check_text(copy, name="JSON")
    return copy


def exact_json_value(value: Any) -> Any:
    """Like `json_value`, but a Decimal keeps its digits."""
    _check_json(value, default=lambda number: 0 if _is_finite(number) else _as_float(number))
    try:
        return exact_json.DECODER.decode(exact_json.dumps(value))
    except (TypeError, msgspec.MsgspecError) as error:
        raise ValueError(str(error)) from None


def _is_finite(value: Any) -> bool:
    return isinstance(value, Decimal) and value.is_finite()


def _as_float(value: Any) -> float:
    if not isinstance(value, Decimal):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return float(value)


def moment(value: Any) -> datetime:
    """A datetime, or its text in ISO 8601."""
    if not isinstance(value, datetime):
        return for_orm(read_time(value))
    if settings.USE_TZ and not value.tzinfo:
        raise ValueError("needs a time zone")
    try:
        return for_orm(aware(value).astimezone(UTC))
    except OverflowError:
        raise ValueError("is out of range") from None


row_id = integer(1, MAX_ID)


def client_id(value: Any) -> str:
    return text(128)(as_client_id(value))


def url(value: Any) -> str:
    """It may wait for DNS, so apply it before a transaction begins."""
    cleaned = clean_url(string(value))
    release_connection()
    check_url(cleaned)
    return cleaned


def secret(value: Any) -> str:
    if len(string(value)) not in SECRET_LENGTHS:
        raise ValueError(f"must be {SECRET_LENGTHS[0]} to {SECRET_LENGTHS[-1]} characters long")
    if value != value.strip():
        # Trimming it would sign with a key that the receiver may not have.
        raise ValueError("must not begin or end with a space or a line break")
    return value


def typed_id(text: str | None) -> int:
    """For a page's address or input: 0, which no row has, for text that is not an id."""
    return int(text) if text and re.fullmatch(r"[0-9]{1,18}", text) else 0
