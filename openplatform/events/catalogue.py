"""The event types that can be published and subscribed to."""

import json
import re
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from msgspec import UNSET

from openplatform.events import audiences, schemas
from openplatform.models import EventType, Subscription, new_version
from webhooks import exact_json, validation
from webhooks.access import Caller
from webhooks.errors import Conflict, Invalid, NoSuchRow
from webhooks.json_input import closest
from webhooks.validation import Omittable, Rule, checked

TEST = "app.test"
DELIVERY_FAILED = "hooklane.delivery.failed"
CREATED, UPDATED, DISABLED, DELETED = (
    f"hooklane.subscription.{verb}" for verb in ("created", "updated", "disabled", "deleted")
)
_CALL, _SUBSCRIPTION = {"method": "GET", "path": "/api/orders"}, {"subscriptionId": 7}
# Each has a label and an example. These are for subscriptions to all apps alone.
OWN: dict[str, tuple[str, Any]] = {
    DELIVERY_FAILED: ("A delivery failed for good", _SUBSCRIPTION | {"deliveryId": 927}),
    CREATED: ("A subscription was created", _SUBSCRIPTION),
    UPDATED: ("A subscription was changed", _SUBSCRIPTION),
    DISABLED: ("A subscription was disabled", _SUBSCRIPTION | {"automatic": True}),
    DELETED: ("A subscription was deleted", _SUBSCRIPTION),
}
RAISED_BY_US = OWN | {
    TEST: ("Test event", {"message": "This is a test delivery."}),
    "app.call.failed": ("API call failed", {**_CALL, "statusCode": 404}),
    "app.quota.warning": (
        "Quota nearly spent",
        {"dimension": "daily", "used": 800, "limit": 1000, "percentage": 80, "threshold": 80},
    ),
    "app.quota.exceeded": ("Quota exceeded", {"limit": "daily", "value": 1000}),
    "app.scope.denied": ("Scope denied", _CALL | {"scope": "shop:order:view"}),
}
BUILT_IN: dict[str, tuple[str, Any]] = RAISED_BY_US | {
    "cms.content.published": ("Content published", None),
    "cms.content.updated": ("Content updated", None),
    "cms.content.offline": ("Content taken offline", None),
    "cms.content.recycled": ("Content moved to the recycle bin", None),
    "cms.content.deleted": ("Content deleted", None),
}

LONGEST_DESCRIPTION = 10_000
MAX_TOPICS = 500
CODE_FORMAT = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,127}")
# Clients and proxies rewrite these in a path, so no route could name such a code.
_PATH_STEP = re.compile(r"/\.{0,2}(/|$)")


def _code(value: Any) -> str:
    if not CODE_FORMAT.fullmatch(validation.string(value)) or _PATH_STEP.search(value):
        raise ValueError("use up to 128 letters, digits and _ . : / -, as in order.created or orders/create")
    return value


_RULES: dict[str, Rule] = {
    "code": _code,
    "label": validation.text(validation.LONGEST_NAME, may_be_blank=True),
    "description": validation.text(LONGEST_DESCRIPTION, may_be_blank=True),
    "schema": validation.nullable(schemas.checked_schema),
    "example": validation.exact_json_value,
    "archived": validation.boolean,
}


def visible_to(caller: Caller) -> QuerySet[EventType]:
    types = EventType.objects.all()
    return types if caller.tenant_id is None else types.exclude(code__in=OWN)


def put_event_type(
    code: str,
    *,
    label: Omittable[str] = UNSET,
    description: Omittable[str] = UNSET,
    schema: Omittable[dict[str, Any] | bool | None] = UNSET,
    example: Any = UNSET,
    archived: Omittable[bool] = UNSET,
) -> EventType:
    """Adds a type, or changes what is given. None removes a `schema` or an `example`."""
    given = checked(_RULES, locals())
    if given.get("label") == "":
        given["label"] = code
    if given.get("archived") and code in RAISED_BY_US:
        raise Invalid("archived", f"Hooklane itself raises {code}")
    stored = EventType.objects.filter(code=code).first() or EventType()
    if given.keys() & {"schema", "example"}:
        _check_example(code, given.get("schema", stored.schema), given.get("example", stored.example), given)
    # As text, because to Python 1 and true are equal.
    if "schema" in given and json.dumps(given["schema"], sort_keys=True) != json.dumps(
        stored.schema, sort_keys=True
    ):
        given["schema_version"] = 0 if schema is None else new_version()
    else:
        given.pop("schema", None)
    with transaction.atomic():
        return EventType.objects.update_or_create(
            code=code, defaults=given, create_defaults={"label": code, **given}
        )[0]


def _check_example(code: str, schema: Any, example: Any, given: dict[str, Any]) -> None:
    if schema is None or example is None:
        return
    if fault := schemas.find_fault(json.dumps(schema), exact_json.dumps(example).encode()):
        if "example" in given:
            raise Invalid("example", f"{fault[1]} (the schema of {code})", path=fault[0])
        raise Invalid("schema", f"the type's example breaks it, at example{fault[0]}: {fault[1]}")


def delete_event_type(code: str) -> None:
    """Only one that is not built in, that no kept event has, and that no subscription names."""
    checked(_RULES, locals())
    if not EventType.objects.filter(code=code).exists():
        raise NoSuchRow("code", f"there is no event type {code}")
    if code in BUILT_IN:
        raise Conflict("code", f"{code} is built in")
    # SQLite can't look inside a JSON list, so its text narrows the search.
    alike = Subscription.objects.filter(events__icontains=code).values_list("events", flat=True)
    if any(code in topics for topics in alike):
        raise Conflict("code", f"a subscription names {code}")
    if audiences.all_events().filter(type=code).exists():
        raise Conflict("code", f"events of the type {code} are still kept")
    EventType.objects.filter(code=code).delete()


def checked_topics(topics: Any) -> list[str]:
    """Each is a code or a trailing wildcard, which may match nothing yet."""
    unique = validation.list_of(validation.text(129), MAX_TOPICS)(topics)
    for topic in (one for one in unique if "*" in one and one != "*"):
        if not (topic.endswith((".*", "/*", ":*")) and CODE_FORMAT.fullmatch(topic[:-1])):
            raise ValueError(
                f"in {topic[:128]!r}, a wildcard must come last and follow . or / or :, as in cms.*"
            )
    return unique


def open_types(codes: Iterable[str]) -> dict[str, bool]:
    """For those that exist: whether they can be newly subscribed to."""
    found = EventType.objects.filter(code__in=codes).values_list("code", "archived")
    return {code: not archived for code, archived in found}


def check_can_subscribe(topics: Iterable[str], types: dict[str, bool], *, all_apps: bool) -> None:
    """`types` are from `open_types`."""
    for topic in topics:
        if not all_apps and topic in OWN:
            raise Invalid("events", f"{topic} is only for a subscription with {{}}", mentions=["all_apps"])
        if "*" not in topic and not types.get(topic):
            raise (
                Invalid("events", f"{topic} is archived") if topic in types else unknown_type("events", topic)
            )


def example_of(code: str, *, all_apps: bool) -> Any:
    kind = EventType.objects.filter(code=code).exclude(code__in=[] if all_apps else OWN).first()
    if kind is None:
        raise unknown_type("type", code)
    if kind.archived or kind.example is None:
        raise Invalid("type", f"{code} {'is archived' if kind.archived else 'has no example'}")
    return kind.example


def covers(topics: list[str], code: str) -> bool:
    return not topics or any(code.startswith(t[:-1]) if t.endswith("*") else code == t for t in topics)


def unknown_type(field: str, code: str) -> Invalid:
    meant = closest(code, EventType.objects.values_list("code", flat=True))
    hint = f" The closest is {meant}." if meant else ""
    return Invalid(
        field, f"{code[:128]!r} is not a known event type.{hint} PUT /api/event-types/{{code}} adds one."
    )


def add_built_in_types() -> None:
    built_in = [
        EventType(code=code, label=label, example=example) for code, (label, example) in BUILT_IN.items()
    ]
    EventType.objects.bulk_create(built_in, ignore_conflicts=True)
