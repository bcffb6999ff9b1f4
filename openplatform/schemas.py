"""Checks an event's data against the JSON Schema of its type. No `$ref` is ever fetched."""

from functools import lru_cache
from typing import Any

import jsonschema
import msgspec
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY as METASCHEMAS
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from openplatform.models import EventType
from webhooks import json_input
from webhooks.errors import Invalid

LONGEST_MESSAGE = 300
# Trying these shows up a $ref that loops.
_SAMPLES: tuple[Any, ...] = ({}, [], "", 0, None)

# With a hook, a number too large for a float becomes infinity where it would be an error.
_DATA = msgspec.json.Decoder(float_hook=float)


def check_schema(schema: Any) -> None:
    if not isinstance(schema, dict | bool) or not isinstance(_dialect_named(schema), str):
        raise Invalid("schema: must be a JSON Schema object, whose $schema, if it has one, is a string")
    try:
        validator = _validator(schema)
        validator.check_schema(schema)
        resource = specification_with(validator.META_SCHEMA["$schema"]).create_resource(schema)
        _resolve_references(resource, METASCHEMAS.resolver_with_root(resource))
        for sample in _SAMPLES:
            validator.is_valid(sample)
    except jsonschema.SchemaError as error:
        raise Invalid(f"schema{error.json_path[1:]}: {error.message[:LONGEST_MESSAGE]}") from None
    except Unresolvable as error:
        raise Invalid(f"schema: $ref {error.ref!r} is not in the schema, and nothing is fetched") from None
    except RecursionError:
        raise Invalid("schema: is nested too deeply, or a $ref leads back to itself") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise Invalid(f"schema: {str(error)[:LONGEST_MESSAGE]}") from None


def check_data(code: str, schema_version: int, data: bytes) -> None:
    value = json_input.decode(_DATA, data, name="data")
    try:
        error = best_match(_stored_validator(code, schema_version).iter_errors(value))
    except (RecursionError, OverflowError, ValueError, Unresolvable) as failure:
        raise Invalid(
            f"data: cannot be checked against the schema of {code} ({type(failure).__name__})"
        ) from None
    if error:
        # The message begins with the value, which may be huge, and ends with the rule.
        raise Invalid(f"data{error.json_path[1:]}: {error.message[-LONGEST_MESSAGE:]} (the schema of {code})")


@lru_cache(maxsize=1024)
def _stored_validator(code: str, schema_version: int) -> Validator:
    schema = EventType.objects.get(code=code).schema
    return _validator(True if schema is None else schema)


def _validator(schema: Any) -> Any:
    # Given a registry, jsonschema no longer falls back to fetching.
    return validator_for(schema, default=jsonschema.Draft202012Validator)(schema, registry=METASCHEMAS)


def _dialect_named(schema: dict[str, Any] | bool) -> Any:
    return schema.get("$schema", "") if isinstance(schema, dict) else ""


def _resolve_references(resource: Resource[Any], resolver: Any) -> None:
    resolver = resolver.in_subresource(resource)
    if isinstance(resource.contents, dict):
        for keyword in ("$ref", "$dynamicRef"):
            if keyword in resource.contents:
                target = resolver.lookup(resource.contents[keyword]).contents
                if not isinstance(target, dict | bool):
                    raise ValueError(f"{keyword} {resource.contents[keyword]!r} does not point at a schema")
    for inner in resource.subresources():
        _resolve_references(inner, resolver)
