"""The deliveries of both contracts, each with its timeline of attempts."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from openplatform.admin.shared import by_app
from openplatform.models import EventType, Subscription
from openplatform.subscriptions import deliveries
from webhooks.admin import causes, display, filters
from webhooks.admin.display import Tone
from webhooks.admin.operations import Done, operation
from webhooks.admin.payloads import PayloadPages
from webhooks.engine.monitoring import status
from webhooks.errors import Invalid
from webhooks.models import Attempt, Delivery, Endpoint, Event, QueueEntry, TaskWebhook
from webhooks.taskhooks import deliveries as task_deliveries
from webhooks.taskhooks import registrations, renderers
from webhooks.transport.reply import Fault
from webhooks.wording import counted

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
        owner = endpoint.taskwebhook.task if is_of_task(delivery) else endpoint.subscription.app
        return display.link(display.page_url("openplatform_app", delivery.tenant_id), owner.client_id)

    def last_result(self, delivery: Delivery) -> str:
        last = delivery.last_attempt
        return display.clipped(delivery.unsent_reason or (_result(last) if last else display.NOTHING))

    def heading(self, delivery: Delivery) -> str:
        return str(delivery)

    def facts(self, delivery: Delivery) -> dict[str, object]:
        event = Event.objects.only("uuid").get(pk=delivery.event_id)
        shown_as = {"Task API id": display.code(task_deliveries.public_id(event.uuid, delivery.pk))}
        return {
            "Recipient": self.recipient(delivery),
            "URL": display.masked_url(delivery.endpoint.masked_url),
            "App": self.app(delivery),
            "Event": event,
            "Event type": display.code(delivery.event_type),
            **(shown_as if is_of_task(delivery) else {}),
            "Created": delivery.created_at,
            "Next attempt": delivery.next_attempt_at,
            "Finished": delivery.finished_at,
        }

    def details(self, request: HttpRequest, delivery: Delivery) -> dict[str, Any]:
        return super().details(request, delivery) | {
            "badge": self.standing(delivery),
            "summary": _summary(delivery),
            "tone": TONES[delivery.state],
            "timeline": [_entry(attempt) for attempt in delivery.attempts.all()],
        }

    def payload_of(self, delivery: Delivery) -> bytes:
        body = delivery.event.body
        if is_of_task(delivery):
            return bytes(renderers.read_event_body(body).payloads[delivery.endpoint.style])
        return bytes(body)

    @operation("Retry", offered=lambda row: row.state == State.FAILED and not is_of_task(row), in_bulk=True)
    def retry(self, request: HttpRequest, delivery: Delivery) -> Done:
        if is_of_task(delivery):
            raise Invalid("", "a task's delivery is redelivered, not retried")
        deliveries.retry(delivery)
        return Done("Queued for another attempt.")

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


def _result(attempt: Attempt) -> str:
    return attempt.error or f"HTTP {attempt.response_status}"


def _cause(attempt: Attempt) -> str:
    return causes.explain(attempt.response_status, attempt.fault)


def _entry(attempt: Attempt) -> dict[str, object]:
    return {
        "attempt": attempt,
        "tone": "plain" if attempt.fault == Fault.LOCAL else "bad" if attempt.error else "good",
        "result": _result(attempt),
        "cause": _cause(attempt),
        "time": display.full_time(attempt.created_at),
    }


def _summary(delivery: Delivery) -> str:
    last, tries = delivery.last_attempt, counted(delivery.attempt_count, "attempt")
    cause = _cause(last) if last else ""
    if delivery.state == State.SUCCEEDED:
        return f"Delivered, in {tries}."
    if delivery.unsent_reason:
        return f"{delivery.unsent_reason}."
    if delivery.state == State.FAILED:
        return f"Failed for good, after {tries}. {cause}"
    return f"{cause} {_what_it_waits_for(delivery)}".strip()


def _what_it_waits_for(delivery: Delivery) -> str:
    entry = QueueEntry.objects.filter(delivery=delivery).select_related("queue").first()
    if entry is None or entry.state == QueueEntry.State.LEASED:
        return "It is being sent now."
    if status.paused():
        return "It waits, because all delivery is paused."
    if not status.live_workers():
        return "It waits, because no worker is running."
    if delivery.endpoint.status == Endpoint.Status.DELETED or entry.queue.closed_at:
        return "Its recipient was deleted, so it will not be sent."
    if entry.state == QueueEntry.State.WAITING and delivery.next_attempt_at:
        return f"The next attempt is due {display.relative_time(delivery.next_attempt_at)}."
    if entry.queue.ordered:
        return "It waits its turn: the subscription is ordered, and an earlier delivery may hold it back."
    if entry.queue.rate_limit:
        return f"It waits its turn, under a limit of {entry.queue.rate_limit:,} requests a second."
    return "It waits its turn among this receiver's deliveries."
