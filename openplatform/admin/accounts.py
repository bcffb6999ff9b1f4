"""Apps and API keys."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from openplatform.access import accounts, keys, quotas
from openplatform.admin.shared import by_app
from openplatform.models import ApiKey, App
from webhooks.access import PLATFORM
from webhooks.admin import display, filters
from webhooks.admin.forms import EditForm, OperationForm, TimeField, WordsField, changes
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import Pages
from webhooks.models import Delivery


def _quota(label: str) -> forms.IntegerField:
    return forms.IntegerField(label=label, initial=0, help_text="0 is unlimited.")


class AppFields(OperationForm):
    name = forms.CharField()
    owner_email = forms.CharField(label="Owner's mail", required=False, help_text="Told of final failures.")
    site_ids = WordsField(forms.IntegerField(), label="Sites", help_text="Whose events the app may get.")
    quota_qps = _quota("Calls a second")
    quota_daily = _quota("Calls a day")
    quota_monthly = _quota("Calls a month")


def _with_quota(fields: dict[str, Any]) -> dict[str, Any]:
    caps = {name.removeprefix("quota_"): cap for name, cap in fields.items() if name.startswith("quota_")}
    return {name: value for name, value in fields.items() if not name.startswith("quota_")} | {"quota": caps}


class NewAppForm(AppFields):
    client_id = forms.CharField(required=False, empty_value=None, help_text="Left empty, one is made up.")
    field_order = ("name", "client_id")


class EditAppForm(EditForm, AppFields):
    pass


class KeyForm(OperationForm):
    app = forms.CharField(
        required=False, empty_value=None, help_text="Its client id. Left empty, the key is a platform key."
    )
    name = forms.CharField(required=False)
    scopes = WordsField(
        forms.CharField(),
        help_text=f"Left empty, an app's key gets {' and '.join(keys.APP_SCOPES)}, "
        "and a platform key every scope.",
    )
    expires_at = TimeField(label="Expires", required=False)


@admin.register(App)
class AppPages(Pages):
    list_display = ("client_id", "name", "owner_email", display.time_column("created_at", "Created"))
    search_fields = ("client_id", "name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[App]:
        return accounts.visible_to(PLATFORM)

    def facts(self, app: App) -> dict[str, object]:
        caps = {"second": app.quota_qps, "day": app.quota_daily, "month": app.quota_monthly}
        return {
            "Name": app.name,
            "Owner's mail": app.owner_email,
            "Sites": display.codes(app.site_ids),
            "Quota": ", ".join(f"{cap:,} a {period}" for period, cap in caps.items() if cap) or "Unlimited",
            "Calls": "{daily[used]:,} today, {monthly[used]:,} this month".format_map(quotas.usage_of(app)),
            "Created": app.created_at,
        }

    def details(self, request: HttpRequest, app: App) -> dict[str, Any]:
        def links(model: str, adding: str, app_field: str) -> dict[str, str]:
            return {
                adding: self.adding_url(request, model, **{app_field: app.client_id}),
                "All": display.page_url(model, app=app.pk),
            }

        logs = {
            text: display.page_url(model, app=app.pk)
            for text, model in {
                "Events": "webhooks_event",
                "Tasks": "webhooks_task",
                "Notices": "openplatform_notice",
                "All deliveries": "webhooks_delivery",
            }.items()
        }
        subscribe = links("openplatform_subscription", "Add a subscription", "client_id")
        return {
            "tables": [
                self.table(request, "Subscriptions", app.subscriptions.all(), omit="of_app", links=subscribe),
                self.table(
                    request,
                    "Keys",
                    app.keys.all(),
                    omit="of_app",
                    links=links("openplatform_apikey", "Issue a key", "app"),
                ),
                self.table(
                    request,
                    "Latest deliveries",
                    Delivery.objects.filter(tenant_id=app.pk),
                    omit="app",
                    links=logs,
                ),
            ]
        }

    @operation("Add an app", form=NewAppForm, for_list=True)
    def add(self, request: HttpRequest, **fields: Any) -> Done:
        app = accounts.create_app(**_with_quota(fields))
        return Done(f"Added the app {app}.", made=app)

    @operation("Edit", form=EditAppForm)
    def edit(self, request: HttpRequest, app: App, **fields: Any) -> Done:
        accounts.update_app(app, **_with_quota(fields))
        return Done(changes(fields))

    @operation(
        "Delete",
        note="Its keys and deliveries stop at once. Its subscriptions, tasks and logs are removed for good.",
        dangerous=True,
    )
    def delete(self, request: HttpRequest, app: App) -> Done:
        accounts.delete_app(app)
        return Done(f"Deleted the app {app}.")


@admin.register(ApiKey)
class KeyPages(Pages):
    list_display = ("__str__", "name", "of_app", "held", "state", display.time_column("created_at", "Issued"))
    list_filter = (
        filters.one_of(
            "kind", "kind", {"platform": ("Platform", Q(app=None)), "app": ("App", Q(app__isnull=False))}
        ),
        by_app(lambda pk: Q(app_id=pk)),
    )
    search_fields = ("name", "prefix", "app__client_id")

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApiKey]:
        return ApiKey.objects.select_related("app")

    @admin.display(description="App")
    def of_app(self, key: ApiKey) -> str:
        return display.link_to(key.app) if key.app else "The platform"

    @admin.display(description="Scopes")
    def held(self, key: ApiKey) -> str:
        return "Every scope" if keys.EVERY_SCOPE in key.scopes else display.codes(key.scopes)

    @admin.display(description="Status")
    def state(self, key: ApiKey) -> str:
        if key.revoked_at:
            return display.badge("revoked", "plain")
        if key.expires_at and key.expires_at <= timezone.now():
            return display.badge("expired", "plain")
        return display.badge("active", "good")

    def facts(self, key: ApiKey) -> dict[str, object]:
        return {
            "Status": self.state(key),
            "Name": key.name,
            "App": self.of_app(key),
            "Scopes": self.held(key),
            "Issued": key.created_at,
            "Expires": key.expires_at,
            "Revoked": key.revoked_at,
        }

    @operation("Issue a key", form=KeyForm, for_list=True)
    def add(self, request: HttpRequest, scopes: list[str], **fields: Any) -> Done:
        issued = keys.create_key(scopes=scopes or None, **fields)
        row = ApiKey.objects.get(pk=issued.id)
        return Done(f"Issued the key {row}", made=row, secret=issued.key)

    @operation(
        "Revoke",
        note="It stops working within a second, for good.",
        offered=lambda key: not key.revoked_at,
        dangerous=True,
    )
    def revoke(self, request: HttpRequest, key: ApiKey) -> Done:
        keys.delete_key(key)
        return Done("Revoked the key.")
