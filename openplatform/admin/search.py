"""Finds whatever an id belongs to."""

import re
from contextlib import suppress
from uuid import UUID

from django.db.models import Model, Q

from openplatform.models import App, Subscription
from webhooks.models import Delivery, Event, Task, TaskWebhook
from webhooks.taskhooks import deliveries
from webhooks.validation import typed_id

MOST = 20


def find(pasted: str) -> list[Model]:
    """Takes it as it was copied from a log or a JSON body, with the spaces and quotes around it."""
    text = pasted.replace("\0", "").strip().strip("\"',#").strip()
    found: list[Model | None] = [
        Delivery.objects.filter(pk=typed_id(text)).first(),
        deliveries.find(text),
        *Task.objects.filter(task_id=text)[:MOST],
        App.objects.filter(client_id=text).first(),
        *Subscription.objects.filter(external_id=text)[:MOST],
        *_at_host(text),
    ]
    uuids = [Event.uuid_for(text)]
    with suppress(ValueError):
        uuids.append(uuid := UUID(text))
        found += [TaskWebhook.objects.alive().filter(uuid=uuid).first()]
    found += Event.objects.defer("body").filter(uuid__in=uuids)
    return [row for row in found if row]


def _at_host(text: str) -> list[Model]:
    """Takes a host, with or without a port, or a whole URL."""
    host = re.split("[/?#]", text.rpartition("://")[2])[0]
    if not re.fullmatch(r"[\w.:\[\]-]*[.:][\w.:\[\]-]*|localhost", host):
        return []
    there = Q(masked_url__icontains=f"://{host}", masked_url__iregex=f"^https?://{re.escape(host)}([:/?#]|$)")
    return [*Subscription.objects.filter(there)[:MOST], *TaskWebhook.objects.alive().filter(there)[:MOST]]
