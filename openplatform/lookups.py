"""Rules for an argument that names a row. Each reads it afresh, as a caller's copy may have been deleted."""

from typing import Any
from uuid import UUID

from django.db.models import Model

from openplatform.models import ApiKey, App, ReplayJob, Subscription
from webhooks import validation
from webhooks.errors import NoSuchRow
from webhooks.models import Delivery, Event, Task


def app(given: Any) -> App:
    """An app, or its client id."""
    if isinstance(given, App):
        return _found(App, f"app {given.client_id!r}", pk=given.pk)
    client_id = validation.client_id(given)
    return _found(App, f"app {client_id!r}", client_id=client_id)


def key(given: Any) -> ApiKey:
    return _by_id(ApiKey, given)


def subscription(given: Any) -> Subscription:
    return _by_id(Subscription, given)


def job(given: Any) -> ReplayJob:
    return _by_id(ReplayJob, given)


def delivery(given: Any) -> Delivery:
    pk = validation.row_id(given.pk if isinstance(given, Delivery) else given)
    return _found(Delivery, f"delivery {pk}", pk=pk, profile=Subscription.PROFILE)


def event(given: Any) -> Event:
    """The id that publishing returned."""
    public_id = str(given) if isinstance(given, UUID) else validation.client_id(given)
    row = (
        Event.objects.exclude(audience__startswith=Task.AUDIENCE)
        .filter(uuid=Event.uuid_for(public_id))
        .first()
    )
    if row is None:
        raise NoSuchRow("", f"there is no event {public_id}")
    return row


def _by_id(model: type[Model], given: Any) -> Any:
    pk = validation.row_id(given.pk if isinstance(given, model) else given)
    return _found(model, f"{model._meta.verbose_name} {pk}", pk=pk)


def _found(model: Any, described: str, **lookup: Any) -> Any:
    row = model.objects.filter(**lookup).first()
    if row is None:
        raise NoSuchRow("", f"there is no {described}")
    return row
