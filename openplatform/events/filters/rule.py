"""What a filter may say."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from webhooks import validation
from webhooks.errors import Invalid
from webhooks.json_input import why_unknown
from webhooks.validation import Rule

MAX_PATHS = 20
MAX_CONDITIONS = 100
MAX_VALUES = 1000
LONGEST_PATH = 256
OR = "$or"


def is_plain(wanted: Any) -> bool:
    """A value, or a list of values."""
    values = wanted if isinstance(wanted, list) else [wanted]
    return 1 <= len(values) <= MAX_VALUES and not any(isinstance(value, dict | list) for value in values)


def _values(wanted: Any) -> None:
    if not is_plain(wanted):
        raise ValueError(f"needs a string, number, boolean or null, or a list of 1 to {MAX_VALUES} such")


def _bound(value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise ValueError("needs a number or a string")


COMPARISONS = ("$gt", "$gte", "$lt", "$lte")
OPERATORS: dict[str, Rule] = dict.fromkeys(COMPARISONS, _bound) | {
    "$ne": _values,
    "$exists": validation.boolean,
    "$prefix": validation.string,
}


def checked_filter(given: Any) -> dict[str, Any]:
    conditions = {} if given is None else validation.exact_json_value(validation.mapping(given))
    if len(list(islice(_checked_conditions(conditions, ""), MAX_CONDITIONS + 1))) > MAX_CONDITIONS:
        raise ValueError(f"must hold at most {MAX_CONDITIONS} conditions in all")
    return dict(conditions)


def _checked_conditions(conditions: Any, place: str) -> Iterator[str]:
    if not isinstance(conditions, dict) or len(conditions) > MAX_PATHS:
        shape = f'must be an object of up to {MAX_PATHS} paths, as in {{"order.status": "paid"}}'
        raise Invalid("", shape, path=place)
    for path, wanted in conditions.items():
        here = f"{place}.{path[:LONGEST_PATH]}"
        if path == OR:
            if not (isinstance(wanted, list) and wanted and all(wanted)):
                raise Invalid("", "needs a list of filters, none of them empty", path=here)
            for index, branch in enumerate(wanted):
                yield from _checked_conditions(branch, f"{here}[{index}]")
        else:
            with validation.naming("", path=here):
                _check_condition(path, wanted)
        yield path


def _check_condition(path: str, wanted: Any) -> None:
    if len(path) > LONGEST_PATH or not all(path.split(".")):
        raise ValueError(f"is not a dotted path of up to {LONGEST_PATH} characters")
    if path in OPERATORS:
        raise ValueError(f'belongs under a path, as in {{"total": {{"{path}": ...}}}}')
    # A payload's own names may begin with $ too.
    if path.startswith("$") and isinstance(wanted, list) and not is_plain(wanted):
        raise ValueError(why_unknown(path, [OR], "operator"))
    if not (isinstance(wanted, dict) and wanted):
        return _values(wanted)
    for operator, operand in wanted.items():
        if not operator.startswith("$"):
            raise ValueError(f"takes operators, not an object; write the path {path}.{operator[:100]}")
        if operator not in OPERATORS:
            raise Invalid("", why_unknown(operator, OPERATORS, "operator"), path=f".{operator[:100]}")
        validation.apply(OPERATORS[operator], operand, "", path=f".{operator}")
    if wanted.get("$exists") is False and len(wanted) > 1:
        raise ValueError("can never match: what does not exist passes no other operator")
    if len({isinstance(wanted[one], str) for one in wanted.keys() & {*COMPARISONS, "$prefix"}}) > 1:
        raise ValueError("can never match: no value is both a number and a string")
    return None
