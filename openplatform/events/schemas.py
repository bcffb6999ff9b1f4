"""Checks an event's data against the JSON Schema of its type. No `$ref` is ever fetched."""

from copy import deepcopy
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema
import msgspec
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from openplatform.events.schema_keywords import bounded, budget, compiled
from openplatform.models import EventType
from webhooks import json_input
from webhooks.errors import Invalid

LONGEST_MESSAGE = 300
ERRORS_COMPARED = 10
CPU_SECONDS = 1
CPU_SECONDS_A_MIB = 15

# Trying these shows up references that loop or multiply.
_SAMPLES: tuple[Any, ...] = ({}, [], "", 0)
# With a hook, a number too large for a float becomes infinity where it would be an error.
_DATA = msgspec.json.Decoder(float_hook=float)


def check_schema(schema: Any) -> None:
    if not isinstance(schema, dict | bool):
        raise Invalid("schema: must be a JSON Schema object")
    json_input.check_text(schema, name="schema")
    try:
        validator, parts = _prepare(schema)
        for part, _ in parts:
            for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
                compiled(pattern)
        # The library would run the patterns a second time, on an engine that backtracks.
        if {"patternProperties", "unevaluatedProperties"} <= {name for part, _ in parts for name in part}:
            raise ValueError("patternProperties and unevaluatedProperties cannot be used in one schema")
        with budget(CPU_SECONDS):
            for part, resolver in parts:
                for sample in _SAMPLES if any(name.lower().endswith("ref") for name in part) else ():
                    list(validator.descend(sample, part, resolver=resolver))
    except jsonschema.SchemaError as error:
        raise Invalid(f"schema{_fault(error)}") from None
    except Unresolvable as error:
        raise Invalid(f"schema: $ref {error.ref!r} is not in the schema, and nothing is fetched") from None
    except RecursionError:
        raise Invalid("schema: is nested too deeply") from None
    except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise Invalid(f"schema: {str(error)[:LONGEST_MESSAGE]}") from None


def check_data(code: str, schema_version: int, data: bytes) -> None:
    value = json_input.decode(_DATA, data, name="data")
    validator = _stored_validator(code, schema_version)
    try:
        with budget(CPU_SECONDS + CPU_SECONDS_A_MIB * len(data) / 2**20):
            error = best_match(islice(validator.iter_errors(value), ERRORS_COMPARED))
    except (RecursionError, ArithmeticError, ValueError, Unresolvable) as failure:
        cause = str(failure)[:LONGEST_MESSAGE]
        raise Invalid(f"data: cannot be checked against the schema of {code}: {cause}") from None
    if error:
        raise Invalid(f"data{_fault(error)} (the schema of {code})")


def _fault(error: jsonschema.ValidationError | jsonschema.SchemaError) -> str:
    # The message begins with the value, which may be huge, and ends with the rule.
    message, half = error.message, LONGEST_MESSAGE // 2
    if len(message) > LONGEST_MESSAGE:
        message = f"{message[:half]} ... {message[-half:]}"
    return f"{error.json_path[1:LONGEST_MESSAGE]}: {message}"


@lru_cache(maxsize=1024)
def _stored_validator(code: str, schema_version: int) -> Any:
    schema = EventType.objects.get(code=code).schema
    return _prepare(True if schema is None else schema)[0]


def _prepare(schema: Any) -> tuple[Any, list[tuple[dict[str, Any], Any]]]:
    """Its validator, and every subschema that a check can reach, with the resolver of its references."""
    schema = deepcopy(schema)
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise ValueError("$schema must be a string")
    dialect: Any = validator_for(schema, default=jsonschema.Draft202012Validator)
    dialect.check_schema(schema, format_checker=None)
    specification = specification_with(dialect.META_SCHEMA["$schema"])
    root = specification.create_resource(schema)

    parts: dict[int, tuple[dict[str, Any], Any]] = {}
    inside, referred_to = [(schema, Registry().resolver_with_root(root))], []  # type: ignore[var-annotated]
    while inside or referred_to:
        is_checked = bool(inside)
        part, resolver = (inside or referred_to).pop()
        if isinstance(part, bool) or id(part) in parts:
            continue
        if not is_checked:
            dialect.check_schema(part, format_checker=None)
        parts[id(part)] = part, resolver
        # On meeting this, the library would go back to its own, unbounded, validator.
        part.pop("$schema", None)
        for inner in specification.subresources_of(part):
            if isinstance(inner, dict):
                inside.append((inner, resolver.in_subresource(specification.create_resource(inner))))
        for keyword in part.keys() & {"$ref", "$dynamicRef"}:
            target = resolver.lookup(part[keyword])
            referred_to.append((target.contents, target.resolver))
    # Given a registry, jsonschema no longer falls back to fetching.
    return bounded(dialect)(schema, registry=Registry()), list(parts.values())
