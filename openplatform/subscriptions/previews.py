"""What a subscription would make of a recent event, before it is saved."""

from typing import Any, NamedTuple

from openplatform.events import audiences, catalogue, inputs
from openplatform.events.filters.index import FilterIndex
from openplatform.models import App, EventType
from openplatform.subscriptions import rules, templates
from webhooks import exact_json
from webhooks.db import clock
from webhooks.engine.publishing import new_event_id
from webhooks.errors import Invalid
from webhooks.models import Event
from webhooks.transport.reply import Failure
from webhooks.validation import checked

RECENT = 200


class Preview(NamedTuple):
    type: str
    # None for a type's example.
    event: Event | None
    passes: bool
    body: bytes


def preview(app: App, *, events: Any, filter: Any, body_template: Any) -> Preview | None:
    """None where there is neither an event of those types nor an example."""
    given = checked(rules.FIELDS, {"events": events, "filter": filter, "body_template": body_template})
    event = _recent(app, given["events"])
    envelope = bytes(event.body) if event else _example(app, given["events"])
    if envelope is None:
        return None
    read = inputs.read_body(envelope)
    passes = not given["filter"] or bool(FilterIndex([(given["filter"], True)]).passed_by(read.data))
    if given["body_template"] is None:
        return Preview(read.type, event, passes, envelope)
    try:
        return Preview(
            read.type, event, passes, templates.render(templates.compiled(given["body_template"]), envelope)
        )
    except Failure as failure:
        raise Invalid("body_template", str(failure)) from None


def _recent(app: App, topics: list[str]) -> Event | None:
    latest = audiences.events_for(app.pk).order_by("-created_at", "-pk").values_list("pk", "type")[:RECENT]
    return Event.objects.filter(
        pk=next((pk for pk, code in latest if catalogue.covers(topics, code)), 0)
    ).first()


def _example(app: App, topics: list[str]) -> bytes | None:
    kinds = EventType.objects.filter(example__isnull=False, archived=False).exclude(code__in=catalogue.OWN)
    kind = next((kind for kind in kinds.order_by("-pk") if catalogue.covers(topics, kind.code)), None)
    if kind is None:
        return None
    sample = inputs.from_python(
        type=kind.code, data=exact_json.dumps(kind.example).encode(), client_id=app.client_id
    )
    return inputs.render(sample, new_event_id(), clock.utc_now())
