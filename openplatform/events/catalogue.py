"""The event types that can be published and subscribed to."""

import re
from typing import Any

from django.db import transaction
from msgspec import UNSET

from openplatform.events import audiences, schemas
from openplatform.models import EventType, Subscription, new_version
from webhooks import validation
from webhooks.errors import Conflict, Invalid, NoSuchRow
from webhooks.json_input import closest
from webhooks.validation import Omittable, Rule, checked

TEST = "app.test"
BUILT_IN = {
    TEST: "Test event",
    "app.call.failed": "API call failed",
    "app.quota.warning": "Quota nearly spent",
    "app.quota.exceeded": "Quota exceeded",
    "app.scope.denied": "Scope denied",
    "cms.content.published": "Content published",
    "cms.content.updated": "Content updated",
    "cms.content.offline": "Content taken offline",
    "cms.content.recycled": "Content moved to the recycle bin",
    "cms.content.deleted": "Content deleted",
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
}


def put_event_type(
    code: str,
    *,
    label: Omittable[str] = UNSET,
    description: Omittable[str] = UNSET,
    schema: Omittable[dict[str, Any] | bool | None] = UNSET,
) -> EventType:
    """Adds a type, or changes what is given. A `schema` of None removes it."""
    given = checked(_RULES, locals())
    if "schema" in given:
        given["schema_version"] = 0 if schema is None else new_version()
    if given.get("label") == "":
        given["label"] = code
    with transaction.atomic():
        return EventType.objects.update_or_create(
            code=code, defaults=given, create_defaults={"label": code, **given}
        )[0]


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
    """Each is a known type or a trailing wildcard, which may match nothing yet."""
    unique = validation.list_of(validation.text(129), MAX_TOPICS)(topics)
    known = set(EventType.objects.filter(code__in=unique).values_list("code", flat=True))
    for topic in unique:
        if "*" not in topic:
            if topic not in known:
                raise unknown_type("events", topic)
        elif topic != "*" and not (topic.endswith((".*", "/*", ":*")) and CODE_FORMAT.fullmatch(topic[:-1])):
            raise Invalid(
                "events", f"in {topic[:128]!r}, a wildcard must come last and follow . or / or :, as in cms.*"
            )
    return unique


def covers(topics: list[str], code: str) -> bool:
    return not topics or any(code.startswith(t[:-1]) if t.endswith("*") else code == t for t in topics)


def unknown_type(field: str, code: str) -> Invalid:
    meant = closest(code, EventType.objects.values_list("code", flat=True))
    hint = f" The closest is {meant}." if meant else ""
    return Invalid(
        field, f"{code[:128]!r} is not a known event type.{hint} PUT /api/event-types/{{code}} adds one."
    )


def add_built_in_types() -> None:
    built_in = [EventType(code=code, label=label) for code, label in BUILT_IN.items()]
    EventType.objects.bulk_create(built_in, ignore_conflicts=True)
