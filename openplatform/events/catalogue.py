"""The event types that can be published and subscribed to."""

import re
from collections.abc import Iterable
from typing import Any

from django.db import transaction

from openplatform.events import schemas
from openplatform.models import EventType, new_version
from webhooks.errors import Invalid
from webhooks.json_input import closest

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
CODE_FORMAT = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,127}")
# Clients and proxies rewrite these in a path, so no route could name such a code.
_PATH_STEP = re.compile(r"/\.{0,2}(/|$)")


def put_event_type(code: str, **fields: Any) -> EventType:
    """Adds a type, or changes those of its `label`, `description` and `schema` that are given."""
    if not CODE_FORMAT.fullmatch(code) or _PATH_STEP.search(code):
        raise Invalid(
            "code", "use up to 128 letters, digits and _ . : / -, as in order.created or orders/create"
        )
    if "schema" in fields:
        if fields["schema"] is not None:
            schemas.check_schema(fields["schema"])
        fields["schema_version"] = 0 if fields["schema"] is None else new_version()
    if fields.get("label") == "":
        fields["label"] = code
    with transaction.atomic():
        return EventType.objects.update_or_create(
            code=code, defaults=fields, create_defaults={"label": code, **fields}
        )[0]


def checked_topics(topics: Iterable[str]) -> list[str]:
    """Each is a known type or a trailing wildcard, which may match nothing yet."""
    unique = list(dict.fromkeys(topic.strip() for topic in topics))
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
