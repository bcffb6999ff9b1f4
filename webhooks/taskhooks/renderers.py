"""The three payloads of a transition.

A transition is one event, whatever its webhooks' renderers, so that the cap of five requests holds across
them. The event's body has each payload that is needed, and a delivery sends the bytes of its own.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec

from webhooks.db.times import aware
from webhooks.models import Task, TaskWebhook

EVENT_TYPE = "task.state"
OPENAPI, A2A, GENERIC = TaskWebhook.Renderer.values

A2A_STATES = {
    "queued": "TASK_STATE_SUBMITTED",
    "running": "TASK_STATE_WORKING",
    "input_required": "TASK_STATE_INPUT_REQUIRED",
    "auth_required": "TASK_STATE_AUTH_REQUIRED",
    "completed": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "canceled": "TASK_STATE_CANCELED",
    "timeout": "TASK_STATE_FAILED",
    "rejected": "TASK_STATE_REJECTED",
}


class Transition(msgspec.Struct):
    task_id: str
    payloads: dict[str, msgspec.Raw]


_TRANSITION = msgspec.json.Decoder(Transition)


def event_body(task: Task, renderers: Iterable[str]) -> bytes:
    payloads = {name: msgspec.Raw(msgspec.json.encode(_RENDERERS[name](task))) for name in renderers}
    return msgspec.json.encode(Transition(task.task_id, payloads))


def read_event_body(body: bytes | memoryview) -> Transition:
    return _TRANSITION.decode(body)


def status_in(body: bytes | memoryview) -> tuple[str, datetime]:
    """Whichever renderers it was stored for."""
    payloads = read_event_body(body).payloads
    fields = msgspec.json.decode(payloads.get(GENERIC) or payloads.get(OPENAPI) or payloads[A2A])
    if update := fields.get("statusUpdate"):
        fields = update["status"]
        fields["status"] = next(status for status, state in A2A_STATES.items() if state == fields["state"])
    return str(fields["status"]), datetime.fromisoformat(fields["timestamp"])


def timestamp(moment: datetime) -> str:
    return aware(moment).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _openapi(task: Task) -> dict[str, Any]:
    return {"type": "task_status", "task_id": task.task_id, "context_id": task.context_id, **_generic(task)}


def _a2a(task: Task) -> dict[str, Any]:
    status = {"state": A2A_STATES[task.status], "timestamp": timestamp(task.changed_at)}
    return {"statusUpdate": {"taskId": task.task_id, "contextId": task.context_id, "status": status}}


def _generic(task: Task) -> dict[str, Any]:
    return {
        "task_id": task.task_id,
        "status": task.status,
        "final": task.final,
        "timestamp": timestamp(task.changed_at),
    }


_RENDERERS: dict[str, Callable[[Task], dict[str, Any]]] = {OPENAPI: _openapi, A2A: _a2a, GENERIC: _generic}
