"""The dashboard, the search, and what an operator does in an incident on our own side."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.text import capfirst

from openplatform.admin import health, search
from openplatform.events import catalogue
from openplatform.models import App, EventType, Subscription
from openplatform.pages.subscription_forms import so_many
from openplatform.subscriptions import incidents
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import Pages, Table
from webhooks.db.times import for_orm
from webhooks.engine import endpoints
from webhooks.engine.monitoring import status
from webhooks.models import Dashboard, Event
from webhooks.pages import chart, display
from webhooks.pages.forms import OperationForm, TimeField
from webhooks.wording import counted

# The history needs a row to be about.
ALL_DELIVERY = Dashboard(pk=1)


class RestoreForm(OperationForm):
    since = TimeField(required=False, help_text="Empty means all that is kept.")
    until = TimeField(required=False, help_text="Empty means now.")

    def forecast(self) -> str:
        count, events, is_exact = incidents.forecast()
        to_whom = f" to the first {incidents.MOST_FORECAST} alone" if count > incidents.MOST_FORECAST else ""
        return (
            f"With no span given, this restores {counted(count, 'subscription')}, "
            f"and sends {so_many(events, is_exact)}{to_whom}."
        )

    def preview(self) -> Table:
        since = timezone.now() - timedelta(days=30)
        latest = incidents.auto_disabled(since).select_related("app").order_by("-auto_disabled_at")[:50]
        rows = [
            [display.link_to(one), one.app or "All apps", display.shown(one.auto_disabled_at)]
            for one in latest
        ]
        return Table("Latest auto-disables", ["Subscription", "App", "When"], rows, empty="None in 30 days.")


@admin.register(Dashboard)
class DashboardPages(Pages):
    def more_urls(self) -> list[URLPattern]:
        return [path("search/", self.admin_site.admin_view(self.search_view), name=self.url_name("search"))]

    def get_object(self, request: HttpRequest, *_: Any, **__: Any) -> Dashboard:
        return ALL_DELIVERY

    def change_view(self, request: HttpRequest, *_: Any, **__: Any) -> HttpResponse:
        return HttpResponseRedirect(self.operation_url("changelist"))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        span = chart.SPANS.get(request.GET.get("span", ""), chart.SPANS["hour"])
        drawn = chart.of_the_service(span)
        since = for_orm(span.start())
        return self.render(
            request,
            "hooklane/dashboard.html",
            title="Dashboard",
            buttons=self.buttons(request),
            history_url=self.operation_url("history", ALL_DELIVERY),
            alarms=list(health.alarms()),
            first_steps=None if Event.objects.exists() else self._first_steps(request),
            tiles=health.tiles(drawn, since),
            chart=drawn,
            span=span,
            spans=chart.SPANS,
            table=self.pages_of(request, Subscription) and health.worst_receivers(since),
        )

    def search_view(self, request: HttpRequest) -> HttpResponse:
        searched = request.GET.get("q", "")[:300]
        every = search.find(searched)
        found = [row for row in every if self.pages_of(request, type(row))]
        if len(found) == len(every) == 1:
            return HttpResponseRedirect(display.url_of(found[0]))
        lines = [[capfirst(row._meta.verbose_name), display.link_to(row)] for row in found]
        for kind in dict.fromkeys(row._meta.verbose_name for row in every if row not in found):
            lines.append([capfirst(kind), f"One matches, but you lack the right “Can view {kind}”."])
        table = Table(
            f"Results for {searched}",
            ["Kind", "Found"],
            lines,
            {"All subscriptions at this host": display.page_url("openplatform_subscription", q=searched)}
            if len(every) >= search.MOST
            else {},
            empty="Nothing has this id or host. It may have been pruned, or its publish refused or undone.",
        )
        return self.render(request, "hooklane/search.html", title="Search", table=table, searched=searched)

    @operation(
        "Pause all delivery",
        note="Requests in flight finish. Events are still accepted, and waiting uses up no attempt.",
        offered=lambda _: not status.paused(),
        for_list=True,
        dangerous=True,
    )
    def pause(self, request: HttpRequest) -> Done:
        endpoints.pause_delivery()
        return self._noted(request, "Paused all delivery.")

    @operation("Resume delivery", offered=lambda _: status.paused(), for_list=True)
    def resume(self, request: HttpRequest) -> Done:
        endpoints.resume_delivery()
        return self._noted(request, "Resumed delivery.")

    @operation(
        "Restore auto-disabled",
        form=RestoreForm,
        note="For each subscription that was auto-disabled in this span, or had a final failure: enables it, "
        "retries what has failed since then, and delivers the events that it missed while disabled.",
        for_list=True,
    )
    def restore(self, request: HttpRequest, **span: Any) -> Done:
        if not self.admin_site.get_model_admin(Subscription).has_change_permission(request):
            raise PermissionDenied
        restored = incidents.restore(**span)
        LogEntry.objects.log_actions(request.user.pk, restored, CHANGE, "Restored after an incident.")  # type: ignore[arg-type]
        since = display.exact_time(span["since"]) if span["since"] else "all that is kept"
        return self._noted(request, f"Restored {counted(len(restored), 'subscription')}, from {since}.")

    def _noted(self, request: HttpRequest, message: str) -> Done:
        self.log_change(request, ALL_DELIVERY, message)
        return Done(message)

    def _first_steps(self, request: HttpRequest) -> dict[str, Any]:
        app = App.objects.first()
        own_type = EventType.objects.exclude(code__in=catalogue.BUILT_IN).first()
        steps = (
            ("Add an app", "openplatform_app", "for a developer who is to get webhooks", app),
            ("Add an event type", "openplatform_eventtype", "or use a built-in one", own_type),
            (
                "Add a subscription",
                "openplatform_subscription",
                "with the URL of the app's receiver, and send it a test",
                Subscription.objects.exists(),
            ),
        )
        return {
            "steps": [
                (display.link(self.adding_url(request, model), text), why, done)
                for text, model, why, done in steps
            ],
            "url": request.build_absolute_uri("/api/events"),
            "type": own_type or "cms.content.published",
            "client_id": app or "CLIENT_ID",
        }
