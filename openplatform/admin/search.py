"""Finds whatever an id belongs to."""

from contextlib import suppress
from uuid import UUID

from django.db.models import Model

from openplatform.models import App
from webhooks.admin.filters import row_id
from webhooks.models import Delivery, Event, Task, TaskWebhook
from webhooks.taskhooks import deliveries

MOST_TASKS = 20


def find(pasted: str) -> list[Model]:
    """Takes it as it was copied from a log or a JSON body, with the spaces and quotes around it."""
    text = pasted.replace("\0", "").strip().strip("\"',#").strip()
    found: list[Model | None] = [
        Delivery.objects.filter(pk=row_id(text)).first(),
        deliveries.find(text),
        *Task.objects.filter(task_id=text)[:MOST_TASKS],
        App.objects.filter(client_id=text).first(),
    ]
    uuids = [Event.uuid_for(text)]
    with suppress(ValueError):
        uuids.append(uuid := UUID(text))
        found += [TaskWebhook.objects.alive().filter(uuid=uuid).first()]
    found += Event.objects.defer("body").filter(uuid__in=uuids)
    return [row for row in found if row]
