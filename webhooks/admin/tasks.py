"""Tasks and their webhooks."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from webhooks.admin import filters
from webhooks.admin.logs import LogPages
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import Table
from webhooks.admin.rights import check_may_route_events
from webhooks.models import Delivery, Task, TaskWebhook
from webhooks.pages import display
from webhooks.pages.forms import OperationForm, SecretField
from webhooks.taskhooks import registrations, tasks
from webhooks.transport.urls import mask_url

MOST_TRANSITIONS = 200


class WebhookForm(OperationForm):
    url = forms.CharField(label="URL")
    renderer = forms.ChoiceField(choices=TaskWebhook.Renderer, initial="generic")  # type: ignore[assignment]
    secret = SecretField(help_text="Signs each request. 16 to 256 characters.")
    token = SecretField(help_text="Sent with each request.")


@admin.register(Task)
class TaskPages(LogPages):
    list_display = (
        "task_id",
        "agent_id",
        "app",
        "state",
        display.time_column("changed_at", "Last change"),
    )
    list_filter = (
        filters.by_value("status", "status", lambda: Task.Status.choices),
        filters.by_row("app", "app", None, lambda pk: Q(tenant_id=pk)),
    )

    def app(self, task: Task) -> str:
        return display.link(display.page_url("openplatform_app", task.tenant_id), task.client_id)

    @admin.display(description="Status")
    def state(self, task: Task) -> str:
        return display.task_status(task)

    def facts(self, task: Task) -> dict[str, object]:
        return {
            "Status": self.state(task),
            "App": self.app(task),
            "Agent": display.code(task.agent_id),
            "Context": display.code(task.context_id),
            "Created": task.created_at,
            "Last change": task.changed_at,
        }

    def details(self, request: HttpRequest, task: Task) -> dict[str, Any]:
        webhooks = display.page_url("webhooks_taskwebhook", task=task.pk)
        deliveries = Delivery.objects.filter(endpoint__in=task.webhooks.alive().values("pk"))
        transitions = tasks.transitions_of(task, most=MOST_TRANSITIONS)
        return {
            "tables": [
                Table(
                    "Transitions",
                    ["Status", "When"],
                    [[status, display.full_time(at)] for status, at in transitions],
                ),
                self.table(request, "Webhooks", task.webhooks.alive(), omit="of_task", all_url=webhooks),
                self.table(
                    request,
                    "Latest deliveries",
                    deliveries,
                    omit="app",
                    all_url=display.page_url("webhooks_delivery", task=task.pk),
                ),
            ]
        }

    @operation("Set a webhook", form=WebhookForm)
    def set_webhook(self, request: HttpRequest, task: Task, **fields: Any) -> Done:
        check_may_route_events(request.user)
        webhook = registrations.set_webhook(task, **fields)
        return Done(f"Set the {webhook.style} webhook for {mask_url(webhook.masked_url)}.", made=webhook)


@admin.register(TaskWebhook)
class TaskWebhookPages(LogPages):
    list_display = (
        "uuid",
        "of_task",
        "address",
        "renderer",
        display.time_column("last_delivery_at", "Last delivery"),
    )
    list_filter = (
        filters.by_row(
            "task", "task", Task.objects.values_list("task_id", flat=True), lambda pk: Q(task_id=pk)
        ),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[TaskWebhook]:
        return TaskWebhook.objects.alive()

    def with_related(self, rows: QuerySet[TaskWebhook]) -> QuerySet[TaskWebhook]:
        return rows.select_related("task", "health")

    @admin.display(description="Task")
    def of_task(self, webhook: TaskWebhook) -> str:
        return display.link_to(webhook.task)

    @admin.display(description="URL")
    def address(self, webhook: TaskWebhook) -> str:
        return display.masked_url(webhook.masked_url)

    def renderer(self, webhook: TaskWebhook) -> str:
        return webhook.style

    def facts(self, webhook: TaskWebhook) -> dict[str, object]:
        return {
            "URL": self.address(webhook),
            "Task": webhook.task,
            "Renderer": webhook.style,
            "Last delivery": webhook.last_delivery_at,
            "Created": webhook.created_at,
        }

    def details(self, request: HttpRequest, webhook: TaskWebhook) -> dict[str, Any]:
        return {"tables": [self.deliveries_table(request, webhook)]}

    @operation("Delete", note="It gets no further attempt, and its log is removed.", dangerous=True)
    def delete(self, request: HttpRequest, webhook: TaskWebhook) -> Done:
        registrations.delete_webhook(webhook)
        return Done("Deleted the webhook.")
