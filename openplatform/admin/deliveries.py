"""The deliveries of both contracts, each with its timeline of attempts."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join

from openplatform.admin.shared import by_app
from openplatform.models import PLATFORM_ID, EventType, Subscription
from openplatform.subscriptions import deliveries
from webhooks import explanations
from webhooks.admin import display, filters
from webhooks.admin.display import Tone
from webhooks.admin.operations import Done, operation
from webhooks.admin.payloads import PayloadPages
from webhooks.engine import sent_requests
from webhooks.errors import Invalid
from webhooks.models import Attempt, Delivery, Event, TaskWebhook
from webhooks.taskhooks import deliveries as task_deliveries
from webhooks.taskhooks import registrations, renderers
from webhooks.transport.reply import Fault

State = Delivery.State
TONES: dict[str, Tone] = {
    State.PENDING: "plain",
    State.RETRYING: "warning",
    State.SUCCEEDED: "good",
    State.FAILED: "bad",
}


def is_of_task(delivery: Delivery) -> bool:
    return delivery.profile == TaskWebhook.PROFILE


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
                **{state.value: (state.label, Q(state=state)) for state in State},
                "unfinished": ("Unfinished", Q(state__in=Delivery.UNFINISHED)),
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
        filters.by_row(
            "endpoint",
            "endpoint",
            Subscription.objects.values_list("name", flat=True),
            lambda pk: Q(endpoint_id=pk),
        ),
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
        return display.badge(delivery.state, TONES[delivery.state])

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
        last = delivery.last_attempt
        return display.clipped(delivery.unsent_reason or (_result(last) if last else display.NOTHING))

    def heading(self, delivery: Delivery) -> str:
        return str(delivery)

    def facts(self, delivery: Delivery) -> dict[str, object]:
        event = Event.objects.only("uuid", "own_id").get(pk=delivery.event_id)
        shown_as = {"Task API id": display.code(task_deliveries.public_id(event.uuid, delivery.pk))}
        return {
            "Recipient": self.recipient(delivery),
            "URL": display.masked_url(delivery.endpoint.masked_url),
            "App": self.app(delivery),
            "Event": event,
            "Event type": display.code(delivery.event_type),
            **(shown_as if is_of_task(delivery) else {}),
            **({"Repeats": Delivery(pk=delivery.resend_of)} if delivery.resend_of else {}),
            **({"Repeated as": repeats} if (repeats := _repeats(delivery)) else {}),
            "Created": delivery.created_at,
            "Next attempt": delivery.next_attempt_at,
            "Finished": delivery.finished_at,
        }

    def details(self, request: HttpRequest, delivery: Delivery) -> dict[str, Any]:
        return super().details(request, delivery) | {
            "badge": self.standing(delivery),
            "summary": explanations.of_delivery(delivery).in_full(),
            "tone": TONES[delivery.state],
            "request_headers": _lines(sent_requests.last_of(delivery)[0]),
            "timeline": [_entry(attempt) for attempt in delivery.attempts.all()],
        }

    def payload_of(self, delivery: Delivery) -> bytes:
        return sent_requests.last_of(delivery)[1] or bytes(delivery.event.body)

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

    @operation("Send now", offered=lambda row: row.state == State.RETRYING and not is_of_task(row))
    def send_now(self, request: HttpRequest, delivery: Delivery) -> Done:
        if delivery.state != State.RETRYING:
            raise Invalid("", "it no longer waits for a retry")
        return Done("Its next attempt is made now.", made=Delivery(pk=deliveries.resend(delivery)))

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


def _repeats(delivery: Delivery) -> str:
    same = Delivery.objects.filter(event_id=delivery.event_id, endpoint_id=delivery.endpoint_id)
    links = map(display.link_to, same.filter(resend_of=delivery.pk).order_by("pk"))
    return format_html_join(", ", "{}", ((link,) for link in links))


def _lines(headers: dict[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in headers.items())


def _result(attempt: Attempt) -> str:
    return attempt.error or (f"HTTP {attempt.response_status}" if attempt.response_status else "Acknowledged")


def _entry(attempt: Attempt) -> dict[str, object]:
    return {
        "attempt": attempt,
        "tone": "plain" if attempt.fault == Fault.LOCAL else "bad" if attempt.error else "good",
        "result": _result(attempt),
        "headers": _lines(json.loads(attempt.response_headers or "{}")),
        "cause": explanations.of_attempt(attempt).in_full(),
        "time": display.full_time(attempt.created_at),
    }
