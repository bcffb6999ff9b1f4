"""Operators and their groups. Nobody grants more than they hold, or changes an account that holds more."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, Permission
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Concat
from django.http import HttpRequest

from webhooks.admin.rights import rights_that_matter

VERBS = ("view", "add", "change", "delete")
ACCOUNT_RIGHTS = {f"auth.{verb}_{model}" for verb in VERBS for model in ("user", "group")} | {
    "axes.view_accessattempt",
    "axes.delete_accessattempt",
}
ON_CALL_RIGHTS = {"webhooks.change_dashboard", "webhooks.change_delivery", "openplatform.change_subscription"}


def add_groups(using: str, **_: Any) -> None:
    """Each is filled when it is made, and is then the installation's to change."""
    ours = rights_that_matter(admin.site)
    viewing = {right for right in ours if ".view_" in right}
    wanted = {
        "Viewers": viewing,
        "On call": viewing | ON_CALL_RIGHTS,
        "Administrators": ours | ACCOUNT_RIGHTS,
    }
    if using == "default" and _permissions(_that_matter()).count() == len(_that_matter()):
        for name, rights in wanted.items():
            group, is_new = Group.objects.get_or_create(name=name)
            if is_new:
                group.permissions.set(_permissions(rights))


def _permissions(rights: Iterable[str]) -> QuerySet[Permission]:
    named = Permission.objects.alias(right=Concat("content_type__app_label", Value("."), "codename"))
    return named.filter(right__in=rights).select_related("content_type")


def _held(request: HttpRequest) -> set[str]:
    return _that_matter() & request.user.get_all_permissions()


def _that_matter() -> set[str]:
    return rights_that_matter(admin.site) | ACCOUNT_RIGHTS


def _beyond(request: HttpRequest) -> QuerySet[Permission]:
    return _permissions(_that_matter() - _held(request))


class WithinOwnRights(admin.ModelAdmin):
    def holds_more(self, request: HttpRequest, row: Any) -> bool:
        raise NotImplementedError

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request, obj) and not (obj and self.holds_more(request, obj))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and self.holds_more(request, obj))

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.related_model is Group:
            options["queryset"] = Group.objects.exclude(permissions__in=_beyond(request))
        else:
            options["queryset"] = _permissions(_held(request))
        return super().formfield_for_manytomany(db_field, request, **options)


class Operators(WithinOwnRights, auth_admin.UserAdmin):
    list_display = ("username", "email", "is_active", "is_superuser")
    list_filter = ("is_active", "groups")

    def holds_more(self, request: HttpRequest, row: Any) -> bool:
        if request.user.is_superuser:
            return False
        # By its rows, as an account that is switched off has no rights until it is switched on.
        beyond = _beyond(request)
        return row.is_superuser or beyond.filter(Q(user=row) | Q(group__user=row)).exists()

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("last_login", "date_joined", *([] if request.user.is_superuser else ["is_superuser"]))

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        # An account has no other use here.
        obj.is_staff = obj.is_staff or not change
        super().save_model(request, obj, form, change)


class Groups(WithinOwnRights, auth_admin.GroupAdmin):  # type: ignore[misc]
    def holds_more(self, request: HttpRequest, row: Any) -> bool:
        return _beyond(request).filter(group=row).exists()
