"""Subscriptions, and all that an operator can do to one."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

from openplatform.access import portal_history
from openplatform.admin.shared import by_app
from openplatform.models import ReplayJob, Subscription
from openplatform.pages.subscription_forms import (
    CatchUpForm,
    EditSubscriptionForm,
    ExampleForm,
    NewSecretForm,
    NewSubscriptionForm,
    RecoverForm,
    ReplayForm,
    settings_shown,
)
from openplatform.subscriptions import jobs, rules, subscriptions
from webhooks.access import PLATFORM
from webhooks.admin import filters
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import PANEL_ROWS, Pages, Table
from webhooks.admin.rights import check_may_route_events
from webhooks.credentials import Undecryptable
from webhooks.models import Delivery
from webhooks.pages import display
from webhooks.pages.forms import changes

ENABLED, DISABLED = rules.STATUSES
# They decide who gets to read what.
ROUTING_FIELDS = {"url", "transport", "events", "filter", "body_template"}


def is_enabled(subscription: Subscription) -> bool:
    return subscription.status == ENABLED


@admin.register(Subscription)
class SubscriptionPages(Pages):
    list_display = (
        "name",
        "of_app",
        "address",
        "state",
        "failures",
        display.time_column("last_delivery_at", "Last delivery", ordering="health__last_delivery_at"),
    )
    list_filter = (
        filters.one_of(
            "status",
            "status",
            {
                "enabled": ("Enabled", Q(status=ENABLED)),
                "failing": (
                    "Failing",
                    Q(status=ENABLED, health__failures__gt=0, health__times_enabled=F("times_enabled")),
                ),
                "disabled": ("Disabled", Q(status=DISABLED)),
                "auto-disabled": ("Auto-disabled", Q(auto_disabled_at__isnull=False)),
            },
        ),
        by_app(lambda pk: Q(app_id=pk)),
    )
    search_fields = ("name", "app__client_id", "=external_id", "masked_url")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Subscription]:
        return subscriptions.visible_to(PLATFORM)

    @admin.display(description="App")
    def of_app(self, subscription: Subscription) -> str:
        return display.link_to(subscription.app) if subscription.app else "All apps"

    @admin.display(description="URL")
    def address(self, subscription: Subscription) -> str:
        return display.masked_url(subscription.masked_url)

    @admin.display(description="Status")
    def state(self, subscription: Subscription) -> str:
        if subscription.auto_disabled_at:
            return display.badge("auto-disabled", "bad")
        return display.badge(subscription.status, "good" if is_enabled(subscription) else "plain")

    @admin.display(description="Failures in a row", ordering="health__failures")
    def failures(self, subscription: Subscription) -> int:
        return subscription.consecutive_failures

    def facts(self, subscription: Subscription) -> dict[str, object]:
        return {
            "Status": self.state(subscription),
            "URL": self.address(subscription),
            "App": self.of_app(subscription),
            **settings_shown(subscription, but=("name", "url")),
            **({"The old secret ends": ends} if (ends := subscription.overlap_ends_at) else {}),
            "Failures in a row": subscription.consecutive_failures,
            "Last delivery": subscription.last_delivery_at,
            "Created": subscription.created_at,
        }

    def details(self, request: HttpRequest, subscription: Subscription) -> dict[str, Any]:
        latest = {job: jobs.progress_of(job) for job in subscription.jobs.order_by("-pk")[:PANEL_ROWS]}
        return {
            "is_live": any(progress.status == ReplayJob.Status.RUNNING for progress in latest.values()),
            "summary": _trouble(subscription),
            "tone": "bad",
            "tables": [_jobs(latest), self.deliveries_table(request, subscription)],
        }

    def other_history(self, subscription: Subscription) -> Iterable[tuple[datetime, str, str]]:
        return portal_history.of(subscription_id=subscription.pk)

    @operation("Add a subscription", form=NewSubscriptionForm, for_list=True)
    def add(self, request: HttpRequest, **fields: Any) -> Done:
        check_may_route_events(request.user)
        return _with_its_key(subscriptions.create_subscription(**fields), "Added the subscription.")

    @operation("Enable", offered=lambda row: not is_enabled(row), in_bulk=True)
    def enable(self, request: HttpRequest, subscription: Subscription) -> Done:
        subscriptions.update_subscription(subscription, status=ENABLED)
        return Done("Enabled. What it has missed is sent only by Catch up.")

    @operation(
        "Catch up",
        form=CatchUpForm,
        note="Enables it, retries what has failed, and delivers the events that it missed.",
        in_bulk=True,
    )
    def catch_up(self, request: HttpRequest, subscription: Subscription, **fields: Any) -> Done:
        return _started(jobs.catch_up(subscription, **fields))

    @operation("Send an example", form=ExampleForm)
    def example(self, request: HttpRequest, subscription: Subscription, type: str) -> Done:
        delivery = Delivery(pk=subscriptions.send_test(subscription, type=type))
        return Done(f"Queued the example as delivery {delivery.pk}.", made=delivery)

    @operation("Send a test")
    def test(self, request: HttpRequest, subscription: Subscription) -> Done:
        delivery = Delivery(pk=subscriptions.send_test(subscription))
        return Done(f"Queued the test as delivery {delivery.pk}.", made=delivery)

    @operation("Edit", form=EditSubscriptionForm)
    def edit(self, request: HttpRequest, subscription: Subscription, **fields: Any) -> Done:
        if fields.keys() & ROUTING_FIELDS:
            check_may_route_events(request.user)
        subscriptions.update_subscription(subscription, **fields)
        return Done(changes(fields))

    @operation(
        "Recover",
        form=RecoverForm,
        note="Retries every final failure among the events that were accepted in this span.",
        offered=is_enabled,
    )
    def recover(self, request: HttpRequest, subscription: Subscription, **span: Any) -> Done:
        return _started(jobs.start_job(subscription, ReplayJob.Kind.RECOVER, **span))

    @operation(
        "Replay missed",
        form=ReplayForm,
        note="Delivers the matching events of this span that never had a delivery to this subscription.",
        offered=is_enabled,
    )
    def replay_missed(self, request: HttpRequest, subscription: Subscription, **span: Any) -> Done:
        return _started(jobs.start_job(subscription, ReplayJob.Kind.REPLAY_MISSED, **span))

    @operation("Rotate the secret", form=NewSecretForm, note="Without an overlap, the old one stops at once.")
    def rotate_secret(self, request: HttpRequest, subscription: Subscription, **fields: Any) -> Done:
        subscriptions.regenerate_secret(subscription, **fields)
        subscription.refresh_from_db()
        return _with_its_key(subscription, "Rotated the secret.")

    @operation(
        "Disable",
        note="Deliveries that are still queued fail unsent. They and later events can be sent afterwards.",
        offered=is_enabled,
        in_bulk=True,
    )
    def disable(self, request: HttpRequest, subscription: Subscription) -> Done:
        subscriptions.update_subscription(subscription, status=DISABLED)
        return Done("Disabled.")

    @operation("Delete", note="It gets no further attempt, and its log is removed for good.", dangerous=True)
    def delete(self, request: HttpRequest, subscription: Subscription) -> Done:
        subscriptions.delete_subscription(subscription)
        return Done("Deleted the subscription.")


def _with_its_key(subscription: Subscription, message: str) -> Done:
    if subscription.sign_mode == Subscription.SignMode.NONE:
        return Done(f"{message} Its requests are not signed.", subscription)
    if subscription.public_key:
        return Done(f"{message} Its requests are verified with its public key.", subscription)
    return Done(f"{message} Its requests are signed with this secret.", subscription, subscription.secret)


def _trouble(subscription: Subscription) -> str:
    if subscription.auto_disabled_at:
        return (
            f"Failures disabled it {display.relative_time(subscription.auto_disabled_at)}. Once its receiver "
            "is mended, Catch up enables it and sends all that it has missed."
        )
    try:
        _ = subscription.credentials.whole(), subscription.url
    except Undecryptable as error:
        return f"Nothing is sent. {error}."
    return ""


def _started(job: ReplayJob) -> Done:
    late = " The span begins before the history that is kept." if job.began_before_history else ""
    return Done(f"Started job {job.pk}: {job.kind} since {display.exact_time(job.since)}.{late}")


def _jobs(latest: dict[ReplayJob, jobs.Progress]) -> Table | None:
    rows = [
        [
            job.pk,
            job.kind,
            f"{progress.status} {job.error}",
            *(f"{count:,}" for count in progress[1:]),
            *map(display.exact_time, (job.since, job.until)),
        ]
        for job, progress in latest.items()
    ]
    return (
        Table("Jobs", ["Job", "Kind", "Status", "Queued", "Succeeded", "Failed", "Since", "Until"], rows)
        if rows
        else None
    )
