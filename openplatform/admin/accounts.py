"""Apps and API keys."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from openplatform.access import accounts, keys, portal_history, quotas
from openplatform.admin.shared import by_app
from openplatform.models import ApiKey, App
from webhooks.access import MANAGE_WEBHOOKS, PLATFORM, VIEW_WEBHOOKS
from webhooks.admin import filters
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import Pages, Table
from webhooks.admin.rights import check_may_route_events, rights_that_matter
from webhooks.errors import Invalid
from webhooks.models import Delivery
from webhooks.pages import display
from webhooks.pages.forms import EditForm, OperationForm, TimeField, WordsField, changes

PERIODS = {"daily": "Calls today (UTC)", "monthly": "Calls this month (UTC)"}
_VIEWING = [
    *(f"openplatform.view_{model}" for model in ("subscription", "notice")),
    *(f"webhooks.view_{model}" for model in ("delivery", "event", "task", "taskwebhook")),
]
# The rights that an operator needs to issue a key with each scope. Any other scope is the app's to hold.
RIGHTS = {
    VIEW_WEBHOOKS: _VIEWING,
    # It can make a link to the portal, which shows all that too.
    MANAGE_WEBHOOKS: [
        *_VIEWING,
        *(f"openplatform.{verb}_subscription" for verb in ("add", "change", "delete")),
        *("webhooks.change_delivery", "webhooks.change_task", "webhooks.delete_taskwebhook"),
    ],
    keys.VIEW_METRICS: ["webhooks.view_dashboard"],
}
APPS_OWN_SCOPES = ["openplatform.change_app"]


def _use(used: int, limit: int) -> str:
    return f"{used:,} of {limit:,}" if limit else f"{used:,}, with no limit"


def _check_may_grant(user: Any, scopes: list[str], *, for_app: bool) -> None:
    """A platform's scopes go beyond all that the admin can do, so they take every right that it has."""
    for scope in scopes or (keys.APP_SCOPES if for_app else [keys.EVERY_SCOPE]):
        needed = RIGHTS.get(scope) or (APPS_OWN_SCOPES if for_app else sorted(rights_that_matter(admin.site)))
        if lacking := [right for right in needed if not user.has_perm(right)]:
            raise Invalid("scopes", f"{scope} would grant more than you hold: you lack {lacking[0]}")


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
            **{label: _use(**quotas.usage_of(app)[period]) for period, label in PERIODS.items()},
            "Created": app.created_at,
        }

    def details(self, request: HttpRequest, app: App) -> dict[str, Any]:
        def table(
            title: str, rows: QuerySet[Any], model: str, omit: str, links: dict[str, str]
        ) -> Table | None:
            return self.table(
                request, title, rows, omit=omit, all_url=display.page_url(model, app=app.pk), links=links
            )

        logs = {"Events": "webhooks_event", "Tasks": "webhooks_task", "Notices": "openplatform_notice"}
        subscribe = self.adding_url(request, "openplatform_subscription", client_id=app.client_id)
        issue = self.adding_url(request, "openplatform_apikey", app=app.client_id)
        return {
            "tables": [
                table(
                    "Subscriptions",
                    app.subscriptions.all(),
                    "openplatform_subscription",
                    "of_app",
                    {"Add a subscription": subscribe},
                ),
                table("Keys", app.keys.all(), "openplatform_apikey", "of_app", {"Issue a key": issue}),
                table(
                    "Latest deliveries",
                    Delivery.objects.filter(tenant_id=app.pk),
                    "webhooks_delivery",
                    "app",
                    {text: display.page_url(model, app=app.pk) for text, model in logs.items()},
                ),
            ]
        }

    def other_history(self, app: App) -> Iterable[tuple[datetime, str, str]]:
        return portal_history.of(app_id=app.pk)

    @operation("Add an app", form=NewAppForm, for_list=True)
    def add(self, request: HttpRequest, **fields: Any) -> Done:
        if fields["site_ids"]:
            check_may_route_events(request.user)
        app = accounts.create_app(**_with_quota(fields))
        return Done(f"Added the app {app}.", made=app)

    @operation("Edit", form=EditAppForm)
    def edit(self, request: HttpRequest, app: App, **fields: Any) -> Done:
        if set(fields.get("site_ids", [])) - set(app.site_ids):
            check_may_route_events(request.user)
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
        _check_may_grant(request.user, scopes, for_app=bool(fields["app"]))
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
