"""The standalone service's admin: it opens on the dashboard, and groups its pages by an operator's needs."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest

from webhooks.pages.admin_frame import framed

SECTIONS = {
    "Delivery": ("Dashboard", "Delivery", "Event", "Notice"),
    "App webhooks": ("Subscription", "EventType"),
    "Task webhooks": ("Task", "TaskWebhook"),
    "Access": ("App", "ApiKey", "User", "Group", "AccessAttempt"),
}


class OperatorSite(admin.AdminSite):
    site_header = site_title = "Hooklane"
    site_url = None

    def register(self, model_or_iterable: Any, *args: Any, **options: Any) -> None:
        # Hooklane keeps beat's one entry itself, and a page for it could only be used to stop the sweep.
        models: Any = [model_or_iterable] if isinstance(model_or_iterable, type) else model_or_iterable
        wanted = [model for model in models if model._meta.app_label != "django_celery_beat"]
        super().register(wanted, *args, **options)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return super().each_context(request) | {"has_our_frame": True}

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        return super().admin_view(framed(self, view), cacheable)

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        dashboard = self.get_model_admin(apps.get_model("webhooks", "Dashboard"))
        if dashboard.has_view_permission(request):
            return dashboard.changelist_view(request)
        return super().index(request, extra_context)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        listed = super().get_app_list(request, app_label)
        if app_label:
            return listed
        # A list has its own button to add a row. Whoever may only add one is led straight to the form.
        pages = {
            page["object_name"]: page | {"admin_url": url, "add_url": None}
            for app in listed
            for page in app["models"]
            if (url := page["admin_url"] or page["add_url"])
        }
        sections = {title: [pages[n] for n in names if n in pages] for title, names in SECTIONS.items()}
        return [
            {"name": title, "app_label": number, "app_url": found[0]["admin_url"], "models": found}
            for number, (title, found) in enumerate(sections.items())
            if found
        ]
