"""Erases, in the background, all that was a deleted app's own."""

from django.db.models import CharField, Exists, OuterRef, Q, Value
from django.db.models.functions import Cast, Concat

from openplatform.events import audiences
from openplatform.models import App, Notice, Subscription
from webhooks.db import clock
from webhooks.db.transactions import engine_transaction
from webhooks.engine import endpoints
from webhooks.engine.maintenance.cleanup import TOMBSTONE_LIFE
from webhooks.engine.removal import hold_events, remove_events
from webhooks.history import forget_in_history
from webhooks.models import Event, Queue, Task, TaskWebhook

CHORE = "deleted apps"
REMOVAL_BATCH = 500
# The ORM reads each of a task's webhooks before it deletes them.
TASK_REMOVAL_BATCH = 100


def remove_deleted_apps() -> bool:
    """Most only wait for the engine to remove their closed queues, so one query passes over those."""
    deleted = App.with_deleted.filter(deleted_at__isnull=False)
    if not deleted.exists():
        return False
    its_id = Cast(OuterRef("pk"), CharField())
    its_audiences = [Concat(Value(kind), its_id) for kind in (audiences.APP, audiences.TEST, audiences.ABOUT)]
    queues = Queue.objects.filter(tenant_id=OuterRef("pk"))
    with_work = deleted.filter(
        Exists(Event.objects.filter(audience__in=its_audiences))
        | Exists(Task.objects.filter(tenant_id=OuterRef("pk")))
        | Exists(Notice.objects.filter(app=OuterRef("pk")))
        | Exists(queues.filter(Q(closed_at=None) | ~Q(shared_origin="")))
        | Exists(Subscription.with_deleted.filter(app=OuterRef("pk")).exclude(name=""))
        | (~Exists(queues) & Q(deleted_at__lt=clock.now() - TOMBSTONE_LIFE))
    )
    return any(map(_remove_some_of, with_work))


def _remove_some_of(app: App) -> bool:
    if (
        _forget_subscriptions(app)
        or _remove_some_events(audiences.named_for(app.pk))
        or _remove_some_tasks(app)
    ):
        return True
    if ids := list(app.notices.values_list("pk", flat=True)[:REMOVAL_BATCH]):
        Notice.objects.filter(pk__in=ids).delete()
        return True
    # The engine removes the queues last, so the app goes after them.
    queues = Queue.objects.filter(tenant_id=app.pk)
    queues.exclude(shared_origin="").update(shared_origin="")
    if queues.filter(closed_at=None).exists():
        endpoints.close(queues)
    elif not queues.exists() and not Task.objects.filter(tenant_id=app.pk).exists():
        # An event that was published before the delete may be committed long after it.
        App.with_deleted.filter(pk=app.pk, deleted_at__lt=clock.now() - TOMBSTONE_LIFE).delete()
    return False


def _remove_some_tasks(app: App) -> bool:
    with engine_transaction():
        # A report that began before the delete holds its task until it has stored its event.
        free = Task.objects.filter(tenant_id=app.pk).select_for_update(skip_locked=True)
        tasks = list(free.only("pk")[:TASK_REMOVAL_BATCH])
        if not _remove_some_events([task.audience for task in tasks]):
            ids = [task.pk for task in tasks]
            forget_in_history(Task, ids)
            forget_in_history(
                TaskWebhook, TaskWebhook.objects.filter(task__in=ids).values_list("pk", flat=True)
            )
            Task.objects.filter(pk__in=ids).delete()
    return bool(tasks)


def _remove_some_events(of_audiences: list[str]) -> bool:
    ids = list(Event.objects.filter(audience__in=of_audiences).values_list("pk", flat=True)[:REMOVAL_BATCH])
    if ids:
        with engine_transaction():
            remove_events(list(hold_events(ids)))
    return bool(ids)


def _forget_subscriptions(app: App) -> bool:
    named = Subscription.with_deleted.filter(app=app).exclude(name="")
    ids = list(named.values_list("pk", flat=True)[:REMOVAL_BATCH])
    if ids:
        with engine_transaction():
            Subscription.forget(ids)
    return bool(ids)
