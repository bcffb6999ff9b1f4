"""Everything that can be done to a task's webhooks. The APIs and the admin all call these."""

from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from webhooks import validation
from webhooks.db import clock
from webhooks.engine import endpoints, transitions, turns
from webhooks.engine.publishing import Route, store
from webhooks.engine.sql import NewDelivery
from webhooks.engine.tuning import LANES
from webhooks.errors import Conflict, NotFound
from webhooks.models import Delivery, Endpoint, Event, Queue, QueueEntry, Task, TaskWebhook
from webhooks.taskhooks import deliveries, renderers, tasks
from webhooks.taskhooks.retention import hold_queue
from webhooks.transport.headers import clean_header_value
from webhooks.transport.urls import mask_url, origin
from webhooks.validation import Rule, checked


def _task(value: Any) -> Task:
    if not isinstance(value, Task) or value.pk is None:
        raise ValueError("must be a task, as `create_task` and `get_task` return it")
    return value


def _unless_empty(rule: Rule) -> Rule:
    return lambda value: None if value in (None, "") else rule(value)


_RULES: dict[str, Rule] = {
    "task": _task,
    "url": validation.url,
    "secret": _unless_empty(validation.secret),
    "token": _unless_empty(clean_header_value),
    "renderer": validation.one_of(TaskWebhook.Renderer.values),
    "config_id": _unless_empty(partial(tasks.check_id, field="config_id")),
    "authorization": _unless_empty(clean_header_value),
}


def set_webhook(
    task: Task,
    *,
    url: str,
    secret: str | None = None,
    token: str | None = None,
    renderer: str = renderers.OPENAPI,
    config_id: str | None = None,
    authorization: str | None = None,
) -> TaskWebhook:
    """Registers the URL, or changes the webhook that it has for this renderer. Empty credentials keep the
    old ones.

    The last two are for A2A: a `config_id` picks the webhook in place of the URL, and `authorization` is
    sent as that header.
    """
    given = checked(_RULES, locals())
    url, credentials = given["url"], _credentials(given)
    with transaction.atomic():
        # Registrations and status reports take turns, so each sees all that the other did.
        task = tasks.lock_task(task)
        same = matching(task, url=url, renderer=renderer, config_id=config_id)
        webhook = same.select_for_update(no_key=True).first()
        is_new = webhook is None
        if webhook is None:
            webhook = TaskWebhook(
                task=task, tenant_id=task.tenant_id, profile=TaskWebhook.PROFILE, style=renderer
            )
            webhook.config_id = config_id or str(webhook.uuid)
            webhook.queue = _queue_for(task.tenant_id, url)
        elif webhook.queue.shared_origin != origin(url):
            # Afterwards, as it locks rows that workers need, and the caller's transaction may be long.
            transaction.on_commit(lambda: _move_to_its_origin(webhook), robust=True)
        if credentials or webhook.url_or_masked != url:
            webhook.change_credentials(url=url, **credentials)
        webhook.url_bucket = TaskWebhook.bucket_of(url)
        webhook.updated_at = clock.now()
        webhook.save()
        if is_new and task.final:
            store([tasks.outgoing(task, [tasks.Listener(renderer, _route_of(webhook))])])
    return webhook


def matching(task: Task, *, url: str, renderer: str, config_id: str | None = None) -> QuerySet[TaskWebhook]:
    """The webhook that `set_webhook` would change."""
    webhooks = webhooks_of(task).filter(style=renderer)
    if config_id:
        return webhooks.filter(config_id=config_id)
    masked = mask_url(url)
    alike = webhooks.filter(masked_url__in=[masked, url], url_bucket=TaskWebhook.bucket_of(url))
    return webhooks.filter(pk__in=[one.pk for one in alike if one.url_or_masked in (url, masked)])


def webhooks_of(task: Task) -> QuerySet[TaskWebhook]:
    return task.webhooks.alive().order_by("pk")


def delete_webhook(webhook: TaskWebhook) -> None:
    """A request that is under way may still arrive. Its deliveries are removed in the background."""
    endpoints.delete(Endpoint.objects.filter(pk=webhook.pk))


def redeliver(delivery: Delivery) -> Delivery:
    """Returns a new delivery of the same bytes, as a row of `deliveries.log`."""
    with transaction.atomic():
        # The lock keeps the event from being pruned under its new delivery.
        event = Event.objects.select_for_update(no_key=True).filter(pk=delivery.event_id).first()
        webhook = TaskWebhook.objects.alive().filter(pk=delivery.endpoint_id, queue__closed_at=None).first()
        status = getattr(deliveries.log().filter(pk=delivery.pk).first(), "task_status", None)
        if not (event and webhook and status):
            raise NotFound("The delivery or its task webhook no longer exists")
        if status not in (deliveries.FAILED, deliveries.DEAD_LETTER):
            raise Conflict(
                "", f"The delivery is {status}; only a failed or dead_letter one can be redelivered"
            )
        clone = NewDelivery(event.pk, event.type, len(event.body), *_route_of(webhook), resend_of=delivery.pk)
        [pk] = transitions.enqueue([clone], priority=transitions.Priority.MANUAL)
        return deliveries.log().get(pk=pk)


def resend(delivery: Delivery) -> int:
    """One that waits for a retry gets that attempt now, and a dead letter a new delivery. Returns its id."""
    return delivery.pk if transitions.send_now(delivery.pk) else redeliver(delivery).pk


def _credentials(given: dict[str, Any]) -> dict[str, object]:
    """Those that were given, as fields of `Credentials`."""
    headers = given["authorization"] and {"Authorization": given["authorization"]}
    every = {"secret": given["secret"], "token": given["token"], "headers": headers}
    return {name: value for name, value in every.items() if value}


def _queue_for(tenant_id: int, url: str) -> Queue:
    """One for an app and origin, so that thousands of webhooks at a dead receiver count as one."""
    queue, _ = Queue.objects.get_or_create(
        tenant_id=tenant_id,
        shared_origin=origin(url),
        defaults={"first_attempts_in_order": True, "base_window": LANES},
    )
    return queue if hold_queue(queue) else _queue_for(tenant_id, url)


@transaction.atomic
def _move_to_its_origin(webhook: TaskWebhook) -> None:
    """What is still queued moves along, or later transitions could overtake it."""
    tasks.lock_task(webhook.task)
    webhook.refresh_from_db()
    queue = _queue_for(webhook.tenant_id, webhook.masked_url)
    Endpoint.objects.filter(pk=webhook.pk).update(queue=queue)
    entries = QueueEntry.objects.filter(delivery__endpoint=webhook.pk)
    idle = entries.select_for_update(skip_locked=True, of=["self"]).values_list("pk", flat=True)
    QueueEntry.objects.filter(pk__in=list(idle)).update(queue=queue)
    turns.announce({queue.pk: turns.START})


def _route_of(webhook: TaskWebhook) -> Route:
    return Route(webhook.pk, webhook.queue_id, webhook.tenant_id, webhook.profile)
