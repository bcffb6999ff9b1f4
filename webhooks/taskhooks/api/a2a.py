"""POST /a2a/{agent_id}: the push-notification-config methods of A2A 1.0, over JSON-RPC 2.0."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from webhooks.access import MANAGE_WEBHOOKS, VIEW_WEBHOOKS, Caller
from webhooks.api.bodies import JsonResponse
from webhooks.api.schema import refusals, shape
from webhooks.errors import Invalid, InvalidJson, NotFound, Refusal
from webhooks.models import Task, TaskWebhook
from webhooks.taskhooks import registrations
from webhooks.taskhooks.api.base import TaskView
from webhooks.taskhooks.renderers import A2A
from webhooks.wording import camel_case

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
# JSON-RPC leaves this one to the server. The HTTP status says what kind of refusal it is.
REFUSED = -32000
TASK_NOT_FOUND = -32001
VERSION_NOT_SUPPORTED = -32009

MAX_PAGE_SIZE = 1000

_CODES = {400: INVALID_PARAMS, 404: TASK_NOT_FOUND, 500: INTERNAL_ERROR, 503: INTERNAL_ERROR}
# JSON-RPC answers these with 200. The others keep their status, for proxies and clients to act on.
_STATUSES_OF_CALLS = (400, 404)
_PROTO_NAMES = {"task_id": "taskId", "page_size": "pageSize", "page_token": "pageToken"}
_PARAMS_BY_ARGUMENT = {"config_id": "id", "authorization": "authentication"}


class RpcError(Refusal):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Text(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("must be a string")
        return super().to_internal_value(data)


class TaskParams(serializers.Serializer[Any]):
    """A2A has a server ignore fields that it doesn't know, and takes null for a field left out."""

    taskId = Text(trim_whitespace=False)


class ConfigParams(TaskParams):
    id = Text(trim_whitespace=False)


class Authentication(serializers.Serializer[Any]):
    scheme = serializers.RegexField(
        r"^[A-Za-z0-9._+-]+\Z", error_messages={"invalid": "must be an HTTP scheme, such as Bearer"}
    )
    credentials = Text(allow_blank=True, allow_null=True, default="")


class CreateParams(TaskParams):
    id = Text(allow_blank=True, trim_whitespace=False, default="")
    url = Text()
    token = Text(allow_blank=True, default="")
    authentication = Authentication(required=False)


class ListParams(TaskParams):
    pageSize = serializers.IntegerField(min_value=0, default=0)
    pageToken = serializers.RegexField(
        r"^[0-9]{1,18}\Z",
        allow_blank=True,
        default="",
        error_messages={"invalid": "must be the nextPageToken of an earlier page"},
    )


def create_config(caller: Caller, task: Task, params: dict[str, Any]) -> dict[str, Any]:
    given = params.get("authentication", {})
    webhook = registrations.set_webhook(
        task,
        url=params["url"],
        token=params["token"],
        renderer=A2A,
        config_id=params["id"],
        authorization=given.get("credentials") and f"{given['scheme']} {given['credentials']}",
    )
    return _show(caller, webhook)


def get_config(caller: Caller, task: Task, params: dict[str, Any]) -> dict[str, Any]:
    webhook = _configs_of(task).filter(config_id=params["id"]).first()
    if webhook is None:
        raise NotFound(f"The task has no push notification config {params['id'][:100]}")
    return _show(caller, webhook)


def list_configs(caller: Caller, task: Task, params: dict[str, Any]) -> dict[str, Any]:
    size = min(params["pageSize"] or MAX_PAGE_SIZE, MAX_PAGE_SIZE)
    found = list(_configs_of(task).filter(pk__gte=int(params["pageToken"] or 0))[: size + 1])
    token = str(found.pop().pk) if len(found) > size else ""
    return {"configs": [_show(caller, webhook) for webhook in found], "nextPageToken": token}


def delete_config(caller: Caller, task: Task, params: dict[str, Any]) -> dict[str, Any]:
    """Deleting twice is no error."""
    for webhook in _configs_of(task).filter(config_id=params["id"]):
        registrations.delete_webhook(webhook)
    return {}


def _configs_of(task: Task) -> QuerySet[TaskWebhook]:
    return registrations.webhooks_of(task).filter(style=A2A)


def _show(caller: Caller, webhook: TaskWebhook) -> dict[str, Any]:
    config: dict[str, Any] = {
        "id": webhook.config_id,
        "taskId": webhook.task.task_id,
        "url": caller.url_of(webhook),
    }
    if authorization := webhook.credentials.headers.get("Authorization"):
        config["authentication"] = {"scheme": authorization.partition(" ")[0]}
    return config


class Method(NamedTuple):
    scope: str
    params: type[TaskParams]
    run: Callable[[Caller, Task, dict[str, Any]], dict[str, Any]]


CREATE = Method(MANAGE_WEBHOOKS, CreateParams, create_config)
DELETE = Method(MANAGE_WEBHOOKS, ConfigParams, delete_config)
METHODS = {
    "CreateTaskPushNotificationConfig": CREATE,
    "GetTaskPushNotificationConfig": Method(VIEW_WEBHOOKS, ConfigParams, get_config),
    "ListTaskPushNotificationConfigs": Method(VIEW_WEBHOOKS, ListParams, list_configs),
    "DeleteTaskPushNotificationConfig": DELETE,
}

RpcCall = shape(
    "RpcCall",
    jsonrpc=serializers.ChoiceField(["2.0"]),
    id=serializers.JSONField(required=False, allow_null=True),
    method=serializers.ChoiceField(list(METHODS)),
    params=serializers.DictField(help_text="As A2A 1.0 defines them for the method."),
)
RpcAnswer = shape(
    "RpcAnswer",
    jsonrpc=Text(),
    id=serializers.JSONField(allow_null=True),
    result=serializers.DictField(required=False),
    error=shape("RpcFault", code=serializers.IntegerField(), message=Text())(required=False),
)


class A2AView(TaskView):
    tag = "A2A"

    def spell(self, argument: str) -> str:
        return _PARAMS_BY_ARGUMENT.get(argument) or camel_case(argument)

    def required_scopes(self) -> Sequence[str]:
        method = self._method()
        return [method.scope] if method else [VIEW_WEBHOOKS, MANAGE_WEBHOOKS]

    def is_essential(self) -> bool:
        if self._method() is not CREATE:
            return self._method() is DELETE
        params = self._params()
        return bool(params.get("token") or params.get("authentication")) and self.is_registered(
            params.get("taskId", ""), url=str(params.get("url")), renderer=A2A, config_id=params.get("id")
        )

    def check_query(self) -> None:
        """A2A has a server ignore what it doesn't know."""

    @extend_schema(
        summary="Manage push configs over JSON-RPC",
        parameters=[OpenApiParameter("A2A-Version", location=OpenApiParameter.HEADER)],
        request=RpcCall,
        responses=refusals(RpcAnswer) | {200: RpcAnswer, 204: None},
    )
    def post(self, request: Request, agent_id: str) -> JsonResponse:
        method = self._checked_method()
        params = self.validated(method.params, self._params())
        result = method.run(self.caller, self.own_task(params["taskId"]), params)
        if self._is_notification():
            return JsonResponse(None, 204)
        return JsonResponse({"jsonrpc": "2.0", "id": self._call_id(), "result": result})

    def error_body(self, status: int, message: str, error: Exception) -> Any:
        code = error.code if isinstance(error, RpcError) else _CODES.get(status, REFUSED)
        # The body of a caller without a key is never read.
        call_id = self._call_id() if hasattr(self, "caller") else None
        return {"jsonrpc": "2.0", "id": call_id, "error": {"code": code, "message": message}}

    def handle_exception(self, exc: Exception) -> Any:
        response = super().handle_exception(exc)
        if response.status_code in _STATUSES_OF_CALLS:
            response.status_code = 200
        return response

    def _checked_method(self) -> Method:
        try:
            call = self.body
        except Invalid as error:
            if error.status != Invalid.status:
                raise
            raise RpcError(
                PARSE_ERROR if isinstance(error, InvalidJson) else INVALID_REQUEST, str(error)
            ) from None
        if call.get("jsonrpc") != "2.0":
            raise RpcError(INVALID_REQUEST, 'jsonrpc: must be "2.0"')
        if call.get("id") is not self._call_id():
            raise RpcError(INVALID_REQUEST, "id: must be a string, a number or null")
        if not isinstance(call.get("method"), str):
            raise RpcError(INVALID_REQUEST, "method: must be a string")
        version = self.request.headers.get("A2A-Version") or self.query.get("A2A-Version")
        # A 0.3 client names no version. Its methods, such as tasks/get, hold a slash, and 1.0's don't.
        if not re.fullmatch(r"1(\.[0-9]+){0,2}", version or ("0.3" if "/" in call["method"] else "1.0")):
            raise RpcError(VERSION_NOT_SUPPORTED, "A2A-Version: only 1.0 is served")
        method = self._method()
        if method is None:
            raise RpcError(METHOD_NOT_FOUND, f"method: must be one of {', '.join(METHODS)}")
        if not isinstance(call.get("params", {}), dict):
            raise RpcError(INVALID_PARAMS, "params: must be an object")
        return method

    def _method(self) -> Method | None:
        return METHODS.get(str(self.peek().get("method")))

    def _params(self) -> dict[str, Any]:
        """Protobuf's JSON lets a field go by its name in the schema too."""
        params = self.peek().get("params")
        given: Any = params.items() if isinstance(params, dict) else ()
        return {_PROTO_NAMES.get(name, name): value for name, value in given if value is not None}

    def _call_id(self) -> str | float | None:
        call_id = self.peek().get("id")
        return call_id if type(call_id) in (str, int, float) else None

    def _is_notification(self) -> bool:
        return "id" not in self.body
