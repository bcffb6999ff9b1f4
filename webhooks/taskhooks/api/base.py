"""What the REST and A2A views share, and the REST API's envelope."""

from contextlib import suppress
from functools import cache
from typing import Any
from uuid import UUID

from rest_framework.serializers import BooleanField, CharField, ChoiceField
from rest_framework.viewsets import ViewSetMixin

from webhooks.api.bodies import JsonResponse
from webhooks.api.schema import name_of, refusals, shape
from webhooks.api.views import GuardedView
from webhooks.errors import InvalidJson, Missing, Refusal
from webhooks.models import Task
from webhooks.taskhooks import ownership, registrations
from webhooks.transport.urls import clean_url

ERROR_CODES = {
    400: "invalid_param",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "invalid_param",
    409: "conflict",
    413: "payload_too_large",
    415: "invalid_param",
    429: "rate_limited",
}

_ALL_CODES = sorted({*ERROR_CODES.values(), "invalid_json", "missing_param", "internal_error"})
_Fault = shape("TaskFault", code=ChoiceField(_ALL_CODES), message=CharField())
REFUSED = refusals(shape("TaskError", success=BooleanField(), error=_Fault()))


def error_envelope(status: int, message: str, code: str = "") -> dict[str, Any]:
    code = code or ERROR_CODES.get(status, "internal_error")
    return {"success": False, "error": {"code": code, "message": message}}


def success(data: Any, status: int = 200) -> JsonResponse:
    return JsonResponse({"success": True, "data": data}, status)


def answers(data: Any, status: int = 200) -> dict[Any, Any]:
    """An operation's responses, for OpenAPI. `data` is the serializer of what the envelope holds."""
    return REFUSED | {status: data and _envelope(data)}


@cache
def _envelope(data: Any) -> Any:
    return shape(f"{name_of(data)}Answer", success=BooleanField(), data=data())


class TaskView(GuardedView):
    def own_task(self, task_id: str) -> Task:
        return ownership.own_task(self.caller, agent_id=self.kwargs["agent_id"], task_id=task_id)

    def is_registered(self, task_id: str, *, url: str, renderer: str, config_id: str | None = None) -> bool:
        """Whether setting it would change a webhook's credentials alone, and not its URL."""
        with suppress(Refusal, ValueError):
            same = registrations.matching(self.own_task(task_id), url=clean_url(url), renderer=renderer)
            return (same.filter(config_id=config_id) if config_id else same).exists()
        return False


class TaskApiViewSet(ViewSetMixin, TaskView):
    lookup_value_regex = "[^/]+"
    path_types = {"webhook_id": UUID, "delivery_id": UUID}

    def error_body(self, status: int, message: str, error: Exception) -> Any:
        if isinstance(error, InvalidJson):
            return error_envelope(status, message, "invalid_json")
        return error_envelope(status, message, "missing_param" if isinstance(error, Missing) else "")
