"""The deliveries of both contracts, each with its timeline of attempts."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join

from openplatform.access import portal_history
from openplatform.admin.shared import by_app
from openplatform.models import PLATFORM_ID, EventType, Subscription
from openplatform.subscriptions import deliveries
from webhooks import explanations
from webhooks.admin import filters
from webhooks.admin.operations import Done, operation
from webhooks.admin.payloads import PayloadPages
from webhooks.engine import sent_requests, transitions
from webhooks.errors import Invalid
from webhooks.models import Delivery, Event, TaskWebhook
from webhooks.pages import deliveries as shown
from webhooks.pages import display
from webhooks.pages.deliveries import is_of_task
from webhooks.taskhooks import deliveries as task_deliveries
from webhooks.taskhooks import registrations, renderers

State = Delivery.State


@admin.register(Delivery)
class DeliveryPages(PayloadPages):
    detail_template = "hooklane/delivery.html"
    list_display = (
        "id",
        "standing",
        "event_type",
        "recipient",
        "app",
        "attempt_count",
        "last_result",
        display.time_column("created_at", "Created"),
    )
    list_filter = (
        filters.one_of(
            "status",
            "status",
            {
                **{state.value: (state.label, Delivery.in_state(state)) for state in State},
                "failed": ("Failed, or dead letter", Delivery.in_state(State.FAILED)),
                "unfinished": ("Unfinished", Q(entry__isnull=False)),
            },
        ),
        filters.one_of(
            "contract",
            "contract",
            {
                Subscription.PROFILE: ("App webhooks", Q(profile=Subscription.PROFILE)),
                TaskWebhook.PROFILE: ("Task webhooks", Q(event_type=renderers.EVENT_TYPE)),
            },
        ),
        filters.by_value(
            "event_type", "event type", lambda: EventType.objects.order_by("code").values_list("code", "code")
        ),
        by_app(lambda pk: Q(tenant_id=pk)),
        filters.typed(filters.SpanForm),
        filters.since("ended_since", "ended since", "finished_at"),
        filters.by_row(
            "endpoint",
            "endpoint",
            Subscription.objects.values_list("name", flat=True),
            lambda pk: Q(endpoint_id=pk),
        ),
        filters.by_row("task", "task", None, lambda pk: Q(endpoint__taskwebhook__task_id=pk)),
        filters.by_row("queue", "receiver", None, lambda pk: Q(endpoint__queue_id=pk)),
        filters.by_row(
            "event", "event", Event.objects.values_list("uuid", flat=True), lambda pk: Q(event_id=pk)
        ),
    )

    def with_related(self, rows: QuerySet[Delivery]) -> QuerySet[Delivery]:
        owners = ("endpoint__subscription__app", "endpoint__taskwebhook__task")
        return rows.select_related(*owners).prefetch_related("attempts")

    @admin.display(description="Status")
    def standing(self, delivery: Delivery) -> str:
        return shown.standing(delivery)

    def recipient(self, delivery: Delivery) -> str:
        if is_of_task(delivery):
            webhook = delivery.endpoint.taskwebhook
            return display.link(display.url_of(webhook), display.clipped(f"Task {webhook.task}"))
        subscription = delivery.endpoint.subscription
        return display.link(display.url_of(subscription), display.clipped(subscription))

    def app(self, delivery: Delivery) -> str:
        endpoint = delivery.endpoint
        if delivery.tenant_id == PLATFORM_ID:
            return "All apps"
        owner = endpoint.taskwebhook.task if is_of_task(delivery) else endpoint.subscription.app
        return display.link(display.page_url("openplatform_app", delivery.tenant_id), owner.client_id)

    def last_result(self, delivery: Delivery) -> str:
        return display.clipped(shown.last_result(delivery, for_operator=True))

    def heading(self, delivery: Delivery) -> str:
        return str(delivery)

    def facts(self, delivery: Delivery) -> dict[str, object]:
        event = Event.objects.only("uuid", "own_id").get(pk=delivery.event_id)
        repeats = format_html_join(
            ", ", "{}", ((display.link_to(one),) for one in shown.repeats_of(delivery))
        )
        shown_as = {"Task API id": display.code(task_deliveries.public_id(event.uuid, delivery.pk))}
        return {
            "Recipient": self.recipient(delivery),
            "URL": display.masked_url(delivery.endpoint.masked_url),
            "App": self.app(delivery),
            "Event": event,
            "Event type": display.code(delivery.event_type),
            **(shown_as if is_of_task(delivery) else {}),
            **({"Repeats": Delivery(pk=delivery.resend_of)} if delivery.resend_of else {}),
            **({"Repeated as": repeats} if repeats else {}),
            "Created": delivery.created_at,
            "Next attempt": delivery.next_attempt_at,
            "Finished": delivery.finished_at,
        }

    def details(self, request: HttpRequest, delivery: Delivery) -> dict[str, Any]:
        return super().details(request, delivery) | {
            "badge": self.standing(delivery),
            "summary": explanations.of_delivery(delivery).in_full(),
            "tone": shown.TONES[delivery.state],
            "request_headers": shown.header_lines(sent_requests.last_of(delivery)[0]),
            "timeline": shown.timeline(delivery, for_operator=True),
            "is_live": delivery.state in Delivery.UNFINISHED,
        }

    def payload_of(self, delivery: Delivery) -> bytes:
        return sent_requests.last_of(delivery)[1] or bytes(delivery.event.body)

    def other_history(self, delivery: Delivery) -> Iterable[tuple[datetime, str, str]]:
        return portal_history.of(delivery_id=delivery.pk)

    @operation("Retry", offered=lambda row: row.state == State.FAILED and not is_of_task(row), in_bulk=True)
    def retry(self, request: HttpRequest, delivery: Delivery) -> Done:
        if is_of_task(delivery):
            raise Invalid("", "a task's delivery is redelivered, not retried")
        deliveries.retry(delivery)
        return Done("Queued for another attempt.")

    @operation(
        "Resend", offered=lambda row: row.state == State.SUCCEEDED and not is_of_task(row), in_bulk=True
    )
    def resend(self, request: HttpRequest, delivery: Delivery) -> Done:
        new = Delivery(pk=deliveries.resend(delivery))
        return Done(f"Queued as delivery {new.pk}.", made=new)

    @operation("Send now", offered=lambda row: row.state == State.RETRYING, in_bulk=True)
    def send_now(self, request: HttpRequest, delivery: Delivery) -> Done:
        if not transitions.send_now(delivery.pk):
            raise Invalid("", "it does not wait for a retry")
        return Done("Its next attempt is made now.")

    @operation(
        "Redeliver",
        offered=lambda row: row.state in (State.FAILED, State.RETRYING) and is_of_task(row),
        in_bulk=True,
    )
    def redeliver(self, request: HttpRequest, delivery: Delivery) -> Done:
        if not is_of_task(delivery):
            raise Invalid("", "a subscription's delivery is retried, not redelivered")
        clone = registrations.redeliver(delivery)
        return Done(f"Redelivered as delivery {clone.pk}.", made=clone)
