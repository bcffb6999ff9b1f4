"""The event types as OpenAPI's `webhooks`, from which a receiver can generate its types."""

import re
from typing import Any

from openplatform.models import EventType

SCHEMAS = "#/components/schemas/"
# Their members are data, or are named by the user.
_DATA_KEYWORDS = ("const", "enum", "default", "examples")
_NAMING_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


def with_catalogue(document: dict[str, Any]) -> dict[str, Any]:
    schemas, webhooks = dict(document["components"]["schemas"]), {}
    for kind in EventType.objects.order_by("code"):
        name = "Event" + "".join(word[:1].upper() + word[1:] for word in re.split("[^A-Za-z0-9]+", kind.code))
        name += str(kind.pk) if name in schemas or f"{name}Data" in schemas else ""
        schemas |= {name: _envelope(kind, name), **_data_schemas(kind.schema, f"{name}Data")}
        content: dict[str, Any] = {"schema": {"$ref": SCHEMAS + name}}
        if kind.example is not None:
            content["example"] = {
                "type": kind.code,
                "eventId": "01a2e1c2-a1f3-7a9d-95c7-c84a0f934138",
                "clientId": "shop",
                "occurredAt": "2027-01-04T10:00:00Z",
                "data": kind.example,
            }
        operation = {
            "summary": kind.label,
            "description": kind.description,
            "deprecated": kind.archived,
            "requestBody": {"required": True, "content": {"application/json": content}},
            "responses": {"200": {"description": "Any 2xx says that it has arrived."}},
        }
        webhooks[kind.code] = {"post": operation}
    return document | {"webhooks": webhooks, "components": document["components"] | {"schemas": schemas}}


def _envelope(kind: EventType, name: str) -> dict[str, Any]:
    properties = {
        "type": {"type": "string", "const": kind.code},
        "eventId": {"type": "string"},
        "clientId": {"type": ["string", "null"]},
        "occurredAt": {"type": "string", "format": "date-time"},
        "data": {"$ref": f"{SCHEMAS}{name}Data"},
    }
    return {
        "type": "object",
        "required": list(properties),
        "properties": properties | {"scope": {"$ref": f"{SCHEMAS}Scope"}},
    }


def _data_schemas(schema: Any, name: str) -> dict[str, Any]:
    """Its own definitions become components too, which is where generators look for them."""
    if not isinstance(schema, dict):
        return {name: {"not": {}} if schema is False else {}}
    moved: dict[str, str] = {}
    found: dict[str, Any] = {}
    for keyword in ("$defs", "definitions"):
        # Each draft checks only its own keyword.
        definitions = schema.get(keyword)
        for key, definition in definitions.items() if isinstance(definitions, dict) else ():
            own = f"{name}_{re.sub('[^A-Za-z0-9]', '_', key)}"
            own += str(len(found)) if own in found else ""
            moved[f"#/{keyword}/{key.replace('~', '~0').replace('/', '~1')}"], found[own] = own, definition
    found[name] = {
        key: value for key, value in schema.items() if key not in ("$defs", "definitions", "$schema", "$id")
    }
    return {key: _with_references(value, moved | {"#": name}) for key, value in found.items()}


def _with_references(schema: Any, moved: dict[str, str]) -> Any:
    if isinstance(schema, list):
        return [_with_references(one, moved) for one in schema]
    if not isinstance(schema, dict):
        return schema
    rewritten = {}
    for keyword, value in schema.items():
        if keyword == "$ref" and isinstance(value, str):
            old = next((old for old in moved if f"{value}/".startswith(f"{old}/")), None)
            value = SCHEMAS + moved[old] + value.removeprefix(old) if old else value
        elif keyword in _NAMING_KEYWORDS and isinstance(value, dict):
            value = {key: _with_references(one, moved) for key, one in value.items()}
        elif keyword not in _DATA_KEYWORDS:
            value = _with_references(value, moved)
        rewritten[keyword] = value
    return rewritten
