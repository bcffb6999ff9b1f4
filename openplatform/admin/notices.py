"""What apps' owners were told."""

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from openplatform.admin.shared import by_app
from openplatform.models import Notice
from openplatform.notices import notices
from webhooks.access import PLATFORM
from webhooks.admin import filters
from webhooks.admin.logs import LogPages
from webhooks.pages import display


@admin.register(Notice)
class NoticePages(LogPages):
    list_display = ("id", "of_app", "delivery", "outcome", "cause", display.time_column("created_at", "Sent"))
    list_filter = (
        filters.one_of("kind", "kind", {"disabled": ("Auto-disables", Q(auto_disabled=True))}),
        by_app(lambda pk: Q(app_id=pk)),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notice]:
        return notices.visible_to(PLATFORM)

    def with_related(self, rows: QuerySet[Notice]) -> QuerySet[Notice]:
        return rows.select_related("app")

    @admin.display(description="App")
    def of_app(self, notice: Notice) -> str:
        return display.link_to(notice.app)

    def delivery(self, notice: Notice) -> str:
        return display.link(display.page_url("webhooks_delivery", notice.delivery_id), notice.delivery_id)

    def outcome(self, notice: Notice) -> str:
        return (
            display.badge("auto-disabled", "bad")
            if notice.auto_disabled
            else display.badge("failed", "warning")
        )

    def cause(self, notice: Notice) -> str:
        return display.clipped(notice.detail)

    def heading(self, notice: Notice) -> str:
        return str(notice)

    def facts(self, notice: Notice) -> dict[str, object]:
        subscription = display.page_url("openplatform_subscription", notice.subscription_id)
        return {
            "Outcome": self.outcome(notice),
            "Cause": notice.detail,
            "App": notice.app,
            "Subscription": display.link(subscription, notice.subscription_id),
            "Delivery": self.delivery(notice),
            "Waiting to be mailed": notice.mail_pending,
            "Created": notice.created_at,
        }
