"""Recording tasks and their statuses. Each function joins the caller's transaction, if there is one."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, transaction

from webhooks import json_input, validation
from webhooks.access import gate
from webhooks.db import clock
from webhooks.db.times import aware, for_orm
from webhooks.engine.publishing import Outgoing, Route, new_event_id, store
from webhooks.engine.sql import NewEvent
from webhooks.errors import Conflict, Invalid, NotFound, Refusal
from webhooks.models import Event, Task
from webhooks.taskhooks import renderers, sql

LONGEST_ID = 255
MILLISECOND = timedelta(milliseconds=1)

_STATUSES = {status: status for status in Task.Status.values} | {"cancelled": Task.Status.CANCELED.value}
# A task's id goes into a header and a path as it is.
_TASK_ID = re.compile(r"(?!\.\.?$)[A-Za-z0-9_.:@~+=,-]+")


class Report(NamedTuple):
    agent_id: str
    task_id: str
    status: str


class Listener(NamedTuple):
    renderer: str
    route: Route


def create_task(
    *, agent_id: str, client_id: str | int, task_id: str | None = None, context_id: str | None = None
) -> Task:
    client_id = str(validation.apply(validation.client_id, client_id, "client_id"))
    task_id = str(uuid4()) if task_id is None else task_id
    context_id = task_id if context_id is None else context_id
    for field, value in {
        "agent_id": agent_id,
        "task_id": task_id,
        "context_id": context_id,
    }.items():
        check_id(value, field=field)
    if "/" in agent_id:
        raise Invalid("agent_id", "must not hold a slash")
    if not _TASK_ID.fullmatch(task_id):
        raise Invalid("task_id", "use only ASCII letters, digits and _ . : @ ~ + = , -")
    tenant_id = gate().tenant_of(client_id)
    if tenant_id is None:
        raise Invalid("client_id", f"there is no app {client_id}")

    now = for_orm(_now())
    fields = {"context_id": context_id, "tenant_id": tenant_id, "client_id": client_id}
    while True:
        task, created = Task.objects.get_or_create(
            agent_id=agent_id, task_id=task_id, defaults={**fields, "created_at": now, "changed_at": now}
        )
        if created:
            return task
        if not _is_orphan(task):
            raise Conflict("task_id", f"{task_id} is already in use")
        # It gives up its name now, and is removed in the background. No real agent's id has a slash.
        Task.objects.filter(pk=task.pk).update(agent_id=f"deleted/{task.pk}")


def get_task(*, agent_id: str, task_id: str) -> Task:
    _check_name(agent_id, task_id)
    task = Task.objects.filter(agent_id=agent_id, task_id=task_id).first()
    if task is None or _is_orphan(task):
        raise _no_such_task(agent_id, task_id)
    return task


def lock_task(task: Task) -> Task:
    """A fresh copy, whose status cannot change until the transaction ends."""
    locked = Task.objects.select_for_update(no_key=True).filter(pk=task.pk).first()
    if locked is None or _is_orphan(locked):
        raise _no_such_task(task.agent_id, task.task_id)
    return locked


def report_status(*, agent_id: str, task_id: str, status: str) -> Task:
    [outcome] = report_statuses([Report(agent_id, task_id, status)])
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def report_statuses(reports: Sequence[Report]) -> list[Task | Refusal]:
    """Applies them in order, in one transaction. Returns the task as each left it, or why it was refused."""
    checked = [_checked(report) for report in reports]
    with transaction.atomic(savepoint=False):
        tasks = _lock_tasks(report for report in checked if isinstance(report, Report))
        listeners = _listeners_of(tasks.values())
        # Deleting an app closes its queues, so a task with a listener has an app, and needs no look-up.
        tasks = {name: task for name, task in tasks.items() if task.pk in listeners or not _is_orphan(task)}

        outcomes: list[Task | Refusal] = []
        transitions: list[Task] = []
        for report in checked:
            if isinstance(report, Refusal):
                outcomes.append(report)
                continue
            name = sql.TaskName(report.task_id, report.agent_id)
            outcome = _apply(report, tasks.get(name))
            if isinstance(outcome, Task) and outcome is not tasks[name]:
                tasks[name] = outcome
                transitions.append(outcome)
            outcomes.append(outcome)

        latest = {task.pk: sql.TaskChange(task.pk, task.status, task.changed_at) for task in transitions}
        sql.UPDATE_TASKS(list(latest.values()))
        store([outgoing(task, listeners[task.pk]) for task in transitions])
    return outcomes


def outgoing(task: Task, listeners: Sequence[Listener]) -> Outgoing:
    """The task's present state, as an event for these webhooks."""
    body = renderers.event_body(
        task, sorted({renderers.GENERIC, *(listener.renderer for listener in listeners)})
    )
    event = NewEvent(new_event_id(), renderers.EVENT_TYPE, task.audience, None, body)
    return Outgoing(event, [listener.route for listener in listeners])


def transitions_of(task: Task, *, most: int) -> list[tuple[str, datetime]]:
    """The latest that are kept, oldest first, each as its status and its time."""
    events = Event.objects.filter(audience=task.audience).order_by("-created_at")[:most]
    # A webhook that is set on a finished task gets its last one again.
    found = set(map(renderers.status_in, events.values_list("body", flat=True)))
    return [(Task.Status.QUEUED.value, aware(task.created_at)), *sorted(found, key=lambda one: one[1])]


def check_id(value: object, *, field: str) -> None:
    if not isinstance(value, str) or not 1 <= len(value) <= LONGEST_ID:
        raise Invalid(field, f"must be a string of 1 to {LONGEST_ID} characters")
    json_input.check_text(value, name=field)


def _check_name(agent_id: str, task_id: str) -> None:
    check_id(agent_id, field="agent_id")
    check_id(task_id, field="task_id")


def _checked(report: Report) -> Report | Refusal:
    try:
        _check_name(report.agent_id, report.task_id)
    except Invalid as refusal:
        return refusal
    if not isinstance(report.status, str) or report.status not in _STATUSES:
        return Invalid("status", f"must be one of {', '.join(Task.Status.values)}")
    return report._replace(status=_STATUSES[report.status])


def _lock_tasks(reports: Iterable[Report]) -> dict[sql.TaskName, Task]:
    # In one order, so that two batches that share tasks cannot deadlock.
    names = sorted({sql.TaskName(report.task_id, report.agent_id) for report in reports})
    tasks = (Task.from_db(DEFAULT_DB_ALIAS, sql.TASK_COLUMNS, _aware(row)) for row in sql.LOCK_TASKS(names))
    return {sql.TaskName(task.task_id, task.agent_id): task for task in tasks}


def _aware(row: Sequence[object]) -> list[object]:
    """SQLite gives its times without a zone."""
    zoned = partial(datetime.replace, tzinfo=UTC) if settings.USE_TZ else aware
    return [zoned(v) if isinstance(v, datetime) and not v.tzinfo else v for v in row]


def _listeners_of(tasks: Iterable[Task]) -> dict[int, list[Listener]]:
    listeners = defaultdict(list)
    if pks := [task.pk for task in tasks]:
        for pk, renderer, *route in sql.LIVE_WEBHOOKS(tasks=pks):
            listeners[pk].append(Listener(renderer, Route(*route)))
    return listeners


def _apply(report: Report, task: Task | None) -> Task | Refusal:
    """Returns the same task where nothing changes, and otherwise a changed copy."""
    if task is None:
        return _no_such_task(report.agent_id, report.task_id)
    if report.status == task.status:
        return task
    if task.final:
        return Conflict("status", f"the task has already ended as {task.status}")
    changed = copy.copy(task)
    changed.status = report.status
    # Receivers order and de-duplicate by it, so it rises even if the clock stands still or goes back.
    changed.changed_at = max(_now(), task.changed_at + MILLISECOND)
    return changed


def _is_orphan(task: Task) -> bool:
    """Whether its app was deleted. A new app may have taken the client id since."""
    return gate().tenant_of(task.client_id) != task.tenant_id


def _no_such_task(agent_id: str, task_id: str) -> NotFound:
    return NotFound(f"There is no task {task_id} of the agent {agent_id}")


def _now() -> datetime:
    now = clock.utc_now()
    return now.replace(microsecond=now.microsecond // 1000 * 1000)
