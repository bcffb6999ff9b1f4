"""An example for each call. They are in the browser's order, in which each succeeds on a new installation."""

from copy import deepcopy
from typing import Any

from openplatform.models import Subscription

HOOKS, DELIVERIES = "/api/app-webhooks", "/api/app-webhooks/deliveries"
TASK = "/api/v1/agents/{agent_id}/tasks/{task_id}"
TASK_DELIVERIES = f"{TASK}/webhooks/{{webhook_id}}/deliveries"
DELETING = "Deleting"
# The examples change and delete these, so they are names that no installation has in earnest.
APP, TYPE = "api-docs-example", "api-docs.order.paid"
COPY_IT = "Copy it from an earlier answer."
NO_ROW = 999_999_999_999

_ORDER = {"order": 1042, "total": "59.90"}
_EVENT = {"type": TYPE, "clientId": APP, "data": _ORDER}
_SINCE = {"since": "2020-01-01T00:00:00Z"}
_SCHEMA = {"type": "object", "required": ["order"], "properties": {"order": {"type": "integer"}}}
_PUSH_CONFIGS = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "ListTaskPushNotificationConfigs",
    "params": {"taskId": "api-docs-task"},
}

# Each is a method, a path, a body, and the parameters that differ from those below.
TOUR: list[tuple[str, str, Any, dict[str, Any]]] = [
    ("put", "/api/event-types/{code}", {"label": "Order paid", "schema": _SCHEMA, "example": _ORDER}, {}),
    ("get", "/api/event-types/{code}", None, {}),
    ("post", "/api/apps", {"name": "Shop", "clientId": APP}, {}),
    ("put", "/api/apps/{client_id}", {"quota": {"daily": 10_000}}, {}),
    ("patch", "/api/apps/{client_id}", {"name": "The shop"}, {}),
    ("post", "/api/apps/{client_id}/keys", {"name": "Production"}, {}),
    ("post", "/api/events", _EVENT | {"eventId": "api-docs-1"}, {}),
    ("post", "/api/events/batch", {"events": [_EVENT | {"eventId": f"api-docs-{n}"} for n in (2, 3)]}, {}),
    ("get", "/api/events/{id}", None, {"id": "api-docs-1"}),
    # It pulls, so that trying it sends nothing to anybody.
    ("post", HOOKS, {"clientId": APP, "name": "Orders", "events": ["api-docs.*"], "transport": "pull"}, {}),
    ("post", f"{HOOKS}/{{id}}/catch-up", _SINCE, {}),
    ("post", f"{HOOKS}/{{id}}/recover", _SINCE, {}),
    ("post", f"{HOOKS}/{{id}}/replay-missed", _SINCE, {}),
    ("post", f"{HOOKS}/{{id}}/pull", {"limit": 1, "ackSeconds": 60}, {}),
    ("post", f"{HOOKS}/{{id}}/ack", {"receipts": ["1.0"]}, {}),
    ("post", f"{HOOKS}/{{id}}/test", {"type": TYPE}, {}),
    ("post", f"{HOOKS}/{{id}}/regenerate-secret", {"overlapSeconds": 86_400}, {}),
    ("put", f"{HOOKS}/{{id}}", {"status": "disabled"}, {}),
    ("patch", f"{HOOKS}/{{id}}", {"status": "enabled"}, {}),
    ("post", f"{DELIVERIES}/{{id}}/retry", None, {"id": 2}),
    ("post", f"{DELIVERIES}/{{id}}/resend", None, {"id": 3}),
    ("post", f"{DELIVERIES}/batch-retry", {"ids": [2, 3]}, {}),
    ("post", "/api/portal-links", {"clientId": APP}, {}),
    ("post", "/api/v1/agents/{agent_id}/tasks", {"client_id": APP, "task_id": "api-docs-task"}, {}),
    ("post", f"{TASK}/status", {"status": "completed"}, {}),
    ("post", f"{TASK}/webhooks", {"url": "https://example.com/hook"}, {}),
    ("get", TASK_DELIVERIES, None, {}),
    ("post", f"{TASK_DELIVERIES}/{{delivery_id}}/redeliver", None, {}),
    ("post", "/a2a/{agent_id}", _PUSH_CONFIGS, {}),
    ("delete", f"{TASK}/webhooks/{{webhook_id}}", None, {}),
    ("delete", f"{HOOKS}/{{id}}", None, {}),
    ("delete", "/api/events/{id}", None, {"id": "api-docs-1"}),
    ("delete", "/api/apps/{client_id}/keys/{id}", None, {"id": 2}),
    ("delete", "/api/apps/{client_id}/portal-links", None, {}),
    ("delete", "/api/apps/{client_id}", None, {}),
    ("delete", "/api/event-types/{code}", None, {}),
]
PARAMETERS = {
    "code": TYPE,
    "client_id": APP,
    "id": 1,
    "job_id": 1,
    "event_id": "api-docs-1",
    "agent_id": "api-docs-agent",
    "task_id": "api-docs-task",
    "A2A-Version": "1.0",
}
FROM_AN_ANSWER = ("webhook_id", "delivery_id")


def add_examples(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    steps = {(method, path): step for method, path, *step in TOUR}
    for path, methods in result["paths"].items():
        for method, operation in methods.items():
            body, own = steps.get((method, path), (None, {}))
            if body is not None:
                for content in operation["requestBody"]["content"].values():
                    content["example"] = body
            for parameter in operation.get("parameters", []):
                if parameter["name"] in FROM_AN_ANSWER:
                    parameter["description"] = COPY_IT
                elif parameter["name"] in PARAMETERS:
                    parameter["example"] = (PARAMETERS | own)[parameter["name"]]
    return result


def safe_to_try(document: dict[str, Any]) -> dict[str, Any]:
    """Once there is any other subscription, the examples' numbers may be those of real rows."""
    if not Subscription.objects.exclude(app__client_id=APP).exists():
        return document
    paths = deepcopy(document["paths"])
    for methods in paths.values():
        for operation in methods.values():
            for parameter in operation.get("parameters", []):
                if isinstance(parameter.get("example"), int):
                    del parameter["example"]
                    parameter["description"] = COPY_IT
            for content in operation.get("requestBody", {}).get("content", {}).values():
                if "ids" in content.get("example", {}):
                    content["example"] = {"ids": [NO_ROW]}
    return document | {"paths": paths}


def in_touring_order(document: dict[str, Any]) -> dict[str, Any]:
    """For the browser alone, which sorts each tag's calls by `x-order`. Those that only read come last."""
    places = {(method, path): place for place, (method, path, *_) in enumerate(TOUR)}
    paths = deepcopy(document["paths"])
    operations = []
    for path, methods in paths.items():
        for method, operation in methods.items():
            operation["x-order"] = places.get((method, path), len(TOUR))
            operation["tags"] = [DELETING] if method == "delete" else operation["tags"]
            operations.append(operation)
    operations.sort(key=lambda operation: (DELETING in operation["tags"], operation["x-order"]))
    tags = dict.fromkeys(operation["tags"][0] for operation in operations)
    return document | {"paths": paths, "tags": [{"name": name} for name in tags]}
