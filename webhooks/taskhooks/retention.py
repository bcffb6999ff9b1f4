"""Prunes finished tasks with their webhooks, and the shared queues that no webhook uses any more."""

from datetime import datetime

from django.db.models import Exists, OuterRef

from webhooks.db.connections import on_postgresql
from webhooks.db.statements import Statement
from webhooks.db.times import aware
from webhooks.engine.maintenance.age_scan import AgeScan
from webhooks.models import Endpoint, Event, Queue, QueueEntry, Task

# The one lock that stops a delete and lets other callers through. The ORM doesn't offer it.
_SHARE_QUEUE = Statement("SELECT id FROM webhooks_queue WHERE id = :id FOR KEY SHARE", replan=True)


def hold_queue(queue: Queue) -> bool:
    """Keeps retention off the queue until the transaction ends, and returns whether it still exists."""
    return not on_postgresql() or bool(_SHARE_QUEUE(id=queue.pk))


def prune_tasks(ids: list[int], before: datetime) -> None:
    """A task goes after its events, which stay while a delivery is unfinished or recent."""
    ended = Task.objects.filter(pk__in=ids, status__in=Task.FINAL, changed_at__lt=before)
    # A registration takes the task's lock, and on a finished task it stores an event.
    tasks = {task.audience: task.pk for task in ended.select_for_update(skip_locked=True).only("pk")}
    logged = set(Event.objects.filter(audience__in=tasks).values_list("audience", flat=True))
    Task.objects.filter(pk__in=[pk for audience, pk in tasks.items() if audience not in logged]).delete()


def prune_queues(ids: list[int], before: datetime) -> None:
    unused = Queue.objects.exclude(shared_origin="").exclude(
        Exists(Endpoint.objects.filter(queue=OuterRef("pk")))
    )
    # A webhook that moved to another origin may have left a delivery behind. Each state has its own index.
    for state in QueueEntry.State:
        unused = unused.exclude(Exists(QueueEntry.objects.filter(queue=OuterRef("pk"), state=state)))
    idle = unused.filter(pk__in=ids, health__answered_at__lt=aware(before).timestamp())
    locked = list(idle.select_for_update(skip_locked=True, of=["self"]).values_list("pk", flat=True))
    unused.filter(pk__in=locked).delete()


TASKS = AgeScan(Task, prune_tasks)
QUEUES = AgeScan(Queue, prune_queues, born=None)
