"""The statements that run for every status report."""

from datetime import datetime

from msgspec import Struct

from webhooks.db.statements import Statement
from webhooks.models import Task


class TaskName(Struct, frozen=True, order=True):
    task_id: str
    agent_id: str


TASK_COLUMNS = [field.attname for field in Task._meta.concrete_fields]

# Takes the locks in the order of its rows.
LOCK_TASKS = Statement(
    f"""
    SELECT {", ".join(TASK_COLUMNS)} FROM webhooks_task
    WHERE task_id = r.task_id AND agent_id = r.agent_id FOR NO KEY UPDATE
    """,
    TaskName,
    replan=True,
)

# A statement of its own, so that it sees a webhook that was registered while the lock was being waited for.
LIVE_WEBHOOKS = Statement(
    """
    SELECT w.task_id, e.style, e.id, e.queue_id, e.tenant_id, e.profile
    FROM webhooks_taskwebhook AS w CROSS JOIN webhooks_endpoint AS e
    WHERE w.task_id = ANY(:tasks) AND e.id = w.endpoint_ptr_id AND e.status = 'enabled'
      AND (SELECT closed_at FROM webhooks_queue WHERE id = e.queue_id) IS NULL
    ORDER BY e.id
    """,
    replan=True,
)


class TaskChange(Struct):
    task_pk: int
    status: str
    changed_at: datetime


UPDATE_TASKS = Statement(
    "UPDATE webhooks_task SET status = r.status, changed_at = r.changed_at FROM rows WHERE id = r.task_pk",
    TaskChange,
    replan=True,
)
