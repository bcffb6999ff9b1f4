"""Which tasks a caller may reach."""

from django.db.models import QuerySet

from webhooks.access import Caller
from webhooks.errors import Forbidden
from webhooks.models import Task
from webhooks.taskhooks import tasks


def visible_to(caller: Caller) -> QuerySet[Task]:
    return caller.own(Task.objects.all(), "tenant_id")


def own_task(caller: Caller, *, agent_id: str, task_id: str) -> Task:
    """The task contract tells another app's task from one that doesn't exist."""
    task = tasks.get_task(agent_id=agent_id, task_id=task_id)
    if not visible_to(caller).filter(pk=task.pk).exists():
        raise Forbidden(f"The task {task_id} belongs to another app")
    return task
