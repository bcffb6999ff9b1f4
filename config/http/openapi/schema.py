"""Turns the table of operations into OpenAPI, with each API's envelopes."""

import re
from functools import cache
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework.serializers import BooleanField, CharField, IntegerField, JSONField

from openplatform.api.base import AppApiViewSet
from openplatform.api.events import EventViewSet
from webhooks.taskhooks.api.base import TaskApiViewSet

from ..metrics import MetricsViewSet
from . import shapes
from .operations import OPERATIONS, Operation

REFUSALS = {
    400: "The input breaks a rule. The message names the field and the cause.",
    401: "The key is missing, unknown, expired or revoked.",
    403: "The key lacks the scope, or the task is another app's.",
    404: "There is no such row.",
    409: "It conflicts with what is stored.",
    413: "The body is past its limit.",
    429: "The app's quota is spent. See Retry-After.",
    503: "The database is unavailable. Try again.",
}


class HooklaneSchema(AutoSchema):
    @property
    def operation(self) -> Operation:
        return OPERATIONS[type(self.view)][1][self._action.removeprefix("partial_")]

    @property
    def _action(self) -> str:
        return getattr(self.view, "action", self.method.lower())

    def get_operation_id(self) -> str:
        return f"{self.get_tags()[0].lower().replace(' ', '_')}_{self._action}"

    def get_tags(self) -> list[str]:
        return [OPERATIONS[type(self.view)][0]]

    def get_summary(self) -> str:
        return self.operation.summary

    def get_description(self) -> str:  # type: ignore[override]
        scopes = getattr(self.view, "scopes", {}).get(self._action)
        return f"Needs the scope {' or '.join(f'`{scope}`' for scope in scopes)}." if scopes else ""

    def get_auth(self) -> list[dict[str, Any]]:
        return [{"key": []}]

    def get_override_parameters(self) -> list[Any]:
        in_path = [
            OpenApiParameter(name, self._type_in_path(name), OpenApiParameter.PATH)
            for name in re.findall(r"{(\w+)}", self.path)
        ]
        return [*in_path, self.operation.query] if self.operation.query else in_path

    def get_request_serializer(self) -> Any:
        return self.operation.takes

    def get_response_serializers(self) -> Any:
        status, gives = self.operation.status, self.operation.gives
        if isinstance(self.view, MetricsViewSet):
            return _refusals(shapes.AppError) | {(status, "text/plain"): OpenApiTypes.STR}
        if isinstance(self.view, AppApiViewSet):
            data = _page_of(gives) if self.operation.query else gives
            return _refusals(shapes.AppError) | {status: _app_envelope(data)}
        if isinstance(self.view, TaskApiViewSet):
            return _refusals(shapes.TaskError) | {status: gives and _task_envelope(gives)}
        return _refusals(gives) | {status: gives, 204: None}

    def _is_list_view(self, serializer: Any = None) -> bool:
        return False

    def _type_in_path(self, name: str) -> OpenApiTypes:
        if name in ("webhook_id", "delivery_id") or isinstance(self.view, EventViewSet):
            return OpenApiTypes.UUID
        return OpenApiTypes.INT if name in ("id", "job_id") else OpenApiTypes.STR


def add_probes(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """They are plain Django views, which the generator doesn't see."""
    report = {"type": "object", "required": ["status"], "properties": {"status": {"type": "string"}}}
    answer = {"description": "A report.", "content": {"application/json": {"schema": report}}}
    for name, summary, statuses in (
        ("healthz", "Whether the process serves", ["200"]),
        ("readyz", "Whether the database answers, and how the rest stands", ["200", "503"]),
    ):
        operation = {"operationId": name, "summary": summary, "tags": ["Service"]}
        result["paths"][f"/{name}"] = {"get": operation | {"responses": dict.fromkeys(statuses, answer)}}
    return result


def _refusals(body: Any) -> dict[Any, Any]:
    return {status: OpenApiResponse(body, meaning) for status, meaning in REFUSALS.items()}


def _name(body: type) -> str:
    return body.__name__.removesuffix("Serializer")


@cache
def _page_of(row: Any) -> Any:
    counts = {name: IntegerField() for name in ("total", "page", "pageSize")}
    return shapes.shape(f"{_name(row)}Page", list=row(many=True), **counts)


@cache
def _app_envelope(data: Any) -> Any:
    if data is None:
        name, field = "Empty", JSONField(allow_null=True)
    elif isinstance(data, type):
        name, field = _name(data), data()
    else:
        name, field = f"{_name(type(data.child))}List", data
    return shapes.shape(f"{name}Answer", code=IntegerField(), message=CharField(), data=field)


@cache
def _task_envelope(data: Any) -> Any:
    return shapes.shape(f"{_name(data)}Answer", success=BooleanField(), data=data())
