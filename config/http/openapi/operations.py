"""What each action of the API takes and gives. The schema cannot be made while an action lacks its row."""

from typing import Any, NamedTuple

from openplatform.api import accounts, deliveries, event_types, events, notifications, subscriptions
from openplatform.api.base import PageQuery
from webhooks.taskhooks.api import a2a, rest
from webhooks.taskhooks.api import serializers as task

from ..metrics import MetricsViewSet
from . import shapes


class Operation(NamedTuple):
    summary: str
    # The envelope's `data`. A list of the app API, which has a `query`, gives a page of these.
    gives: Any = None
    takes: Any = None
    query: Any = None
    status: int = 200


_Subscription, _Span = subscriptions.SubscriptionSerializer, subscriptions.SpanSerializer
_App, _Type = accounts.AppSerializer, event_types.EventTypeSerializer

# By view: its tag, and its operations by action.
OPERATIONS: dict[type, tuple[str, dict[str, Operation]]] = {
    events.EventViewSet: (
        "Events",
        {
            "create": Operation("Publish an event", shapes.Receipt, shapes.NewEvent, status=202),
            "batch": Operation("Publish a batch, all or none", shapes.Receipts, shapes.NewEvents, status=202),
            "retrieve": Operation("Show an event and its deliveries", shapes.Event),
        },
    ),
    subscriptions.SubscriptionViewSet: (
        "Subscriptions",
        {
            "list": Operation("List subscriptions", _Subscription, query=subscriptions.SubscriptionQuery),
            "create": Operation(
                "Subscribe, and get the secret once",
                shapes.CreatedSubscription,
                subscriptions.NewSubscriptionSerializer,
            ),
            "retrieve": Operation("Show a subscription", _Subscription),
            "update": Operation("Change the fields given", _Subscription, _Subscription(partial=True)),
            "destroy": Operation("Delete a subscription"),
            "events": Operation("List the event types", _Type(many=True)),
            "regenerate_secret": Operation(
                "Replace the secret", shapes.Secret, subscriptions.NewSecretSerializer
            ),
            "test": Operation("Send a test delivery", shapes.DeliveryId),
            "recover": Operation("Retry the final failures of a span", shapes.JobId, _Span),
            "replay_missed": Operation("Deliver the events missed in a span", shapes.JobId, _Span),
            "job": Operation("Show a job", subscriptions.JobSerializer),
        },
    ),
    deliveries.DeliveryViewSet: (
        "Deliveries",
        {
            "list": Operation(
                "List deliveries", deliveries.DeliverySerializer, query=deliveries.DeliveryQuery
            ),
            "retrieve": Operation("Show a delivery and its attempts", deliveries.DeliveryDetailSerializer),
            "retry": Operation("Retry a final failure", shapes.DeliveryId),
            "batch_retry": Operation(
                "Retry up to 100 final failures", shapes.Scheduled, deliveries.BatchRetrySerializer
            ),
        },
    ),
    notifications.NoticeViewSet: (
        "Notices",
        {"list": Operation("List notices", notifications.NoticeSerializer, query=notifications.NoticeQuery)},
    ),
    accounts.AppViewSet: (
        "Apps",
        {
            "list": Operation("List apps", _App, query=PageQuery),
            "create": Operation("Add an app", _App, _App),
            "retrieve": Operation("Show an app", _App),
            "update": Operation("Change the fields given", _App, _App(partial=True)),
            "destroy": Operation("Delete an app"),
        },
    ),
    accounts.KeyViewSet: (
        "Keys",
        {
            "list": Operation("List an app's keys", accounts.KeySerializer, query=PageQuery),
            "create": Operation("Issue a key, shown once", shapes.CreatedKey, accounts.KeySerializer),
            "destroy": Operation("Revoke a key"),
        },
    ),
    event_types.EventTypeViewSet: (
        "Event types",
        {
            "list": Operation("List event types", _Type, query=PageQuery),
            "retrieve": Operation("Show an event type", _Type),
            "update": Operation("Add or change an event type", _Type, _Type),
        },
    ),
    rest.TaskViewSet: (
        "Tasks",
        {
            "create": Operation("Record a task", task.TaskSerializer, task.NewTaskSerializer, status=201),
            "retrieve": Operation("Show a task", task.TaskSerializer),
            "status": Operation("Report a status", task.TaskSerializer, task.StatusReportSerializer),
        },
    ),
    rest.TaskWebhookViewSet: (
        "Task webhooks",
        {
            "list": Operation("List a task's webhooks", task.TaskWebhookListSerializer),
            "create": Operation(
                "Register a URL, or set it again",
                task.TaskWebhookSerializer,
                task.SetWebhookSerializer,
                status=201,
            ),
            "destroy": Operation("Delete a webhook", status=204),
        },
    ),
    rest.TaskDeliveryViewSet: (
        "Task deliveries",
        {
            "list": Operation("List the latest", task.TaskDeliveryListSerializer, query=task.LimitQuery),
            "redeliver": Operation("Send the same bytes again", task.TaskDeliverySerializer, status=202),
        },
    ),
    a2a.A2AView: (
        "A2A",
        {"post": Operation("Manage push configs over JSON-RPC", shapes.RpcAnswer, shapes.RpcCall)},
    ),
    MetricsViewSet: ("Service", {"list": Operation("Prometheus metrics")}),
}
